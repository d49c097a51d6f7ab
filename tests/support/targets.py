"""The servers that tests host."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.client import Response
from tests.support.host import ROOT, free_port, serve, wait_for

SAMPLE = "tests/servers/sample.py:server"
PLAIN = str(ROOT / "tests/servers/plain.py")


def plain(era="old", *quirks):
    return [sys.executable, "-I", "-S", PLAIN, era, *quirks]


def entry(command, **keys):
    return {"command": command[0], "args": command[1:], **keys}


def write_config(path, servers, **rest):
    path.write_text(json.dumps({"mcpServers": servers, **rest}))
    return path


def statuses(host, headers=None):
    """What /ready says of each server, whether or not the host is ready."""
    return Response("GET", f"{host.url}/ready", headers=headers).json()["servers"]


@contextlib.contextmanager
def serve_all(servers, env=None, headers=None):
    """Hosts `servers` from the file `host.config`, from when each has started or failed to."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder, "mcp.json"), servers)
        with serve("--config", config, env=env, wait="/health") as host:
            host.config = config
            wait_for(lambda: all(s["state"] in ("ready", "failed") for s in statuses(host, headers).values()), 60)
            yield host


def children(host):
    """The running copies of plain.py under a host."""
    found = []
    for process in psutil.Process(host.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[:4] == plain()[:4]:
                found.append(process)
    return found


def workers(host):
    return [child for child in psutil.Process(host.pid).children() if is_running(child.pid)]


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def remote(kind="both", reference="tests.servers.sample:server", port=None):
    """Runs a server under its own framework's transport, and gives its base URL."""
    port = port or free_port()
    command = [sys.executable, "-m", "tests.servers.remote", reference, str(port), kind]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port), 60, "the remote server")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
