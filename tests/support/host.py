"""Starts real Moorage processes for tests."""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
MOORAGE = [str(Path(sys.executable).with_name("moorage"))]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=20, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds}s for {what}"
        time.sleep(0.02)
    return value


def environment(state_dir, extra=None):
    """This process's environment, without the developer's own Moorage settings and make's variables."""
    ours = ("MOORAGE_", "MCP_", "OTEL_", "PORT", "WORK_DIR", "CONFIG", "ARGS", "MAKE", "MFLAGS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    scratch = {"MOORAGE_STATE_DIR": state_dir, "MOORAGE_ENV_FILE": os.devnull, "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return inherited | {name: str(value) for name, value in (scratch | (extra or {})).items()}


def keys_of(*callers):
    """The setting that gives each caller the key that `key_of` sends."""
    entries = (f"{name}:{hashlib.sha256(key_of(name)['x-api-key'].encode()).hexdigest()}" for name in callers)
    return {"MOORAGE_KEYS": ",".join(entries)}


def key_of(caller):
    return {"x-api-key": f"the-key-of-{caller}"}


def run(*args, env=None, cwd=ROOT, **streams):
    """Runs `moorage ARGS` to its end."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    if "input" not in streams:
        streams.setdefault("stdin", subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as state:
        command = [*MOORAGE, *map(str, args)]
        return subprocess.run(command, env=environment(state, env), cwd=cwd, text=True, timeout=90, **streams)


@dataclass
class Host:
    process: subprocess.Popen
    port: int
    state_dir: Path

    @property
    def pid(self):
        return self.process.pid

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def mcp(self):
        return f"{self.url}/mcp"

    @property
    def sse(self):
        return f"{self.url}/sse"

    def log(self):
        return (self.state_dir / "log").read_text()

    def records(self):
        """The log's JSON lines, without one that is still being written."""
        return [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]

    def logged(self, text):
        """Waits for a record whose message has `text`, and returns it."""

        def find():
            return next((record for record in self.records() if text in record["message"]), None)

        return wait_for(find, what=f"{text!r} in the log")

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=10) as response:
            return json.load(response)

    def answers(self, path):
        assert self.process.poll() is None, f"Moorage exited with {self.process.returncode}:\n{self.log()}"
        try:
            return self.get(path)
        except OSError:
            return None


@contextlib.contextmanager
def serve(*args, env=None, cwd=ROOT, wait="/ready"):
    """Runs `moorage serve ARGS` on a free loopback port, from when `wait` answers."""
    with tempfile.TemporaryDirectory(prefix="moorage-") as state, open(Path(state, "log"), "wb") as log:
        port = free_port()
        command = [*MOORAGE, "serve", "--port", str(port), *map(str, args)]
        variables = environment(state, {"MOORAGE_DRAIN_SECONDS": 2} | (env or {}))
        process = subprocess.Popen(command, env=variables, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        host = Host(process, port, Path(state))
        try:
            wait_for(lambda: host.answers(wait), 90, wait)
            yield host
        except BaseException:
            print(host.log()[-20_000:], file=sys.stderr)
            raise
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
