"""Moorage and its peers, and how each is started.

Moorage has its defaults and an API key. The peers have no auth and no logs, and listen on loopback,
except for supergateway, which cannot: see network.py.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from tests.benchmarks.install import CACHE, NODE_PEERS, PEERS
from tests.benchmarks.load import CALLER, Caller
from tests.benchmarks.network import only_loopback
from tests.benchmarks.processes import Processes
from tests.benchmarks.scrape import OPERATOR
from tests.support.host import ROOT, Host, environment, free_port, keys_of, serve, wait_for
from tests.support.targets import write_config

KEYS = keys_of(CALLER, OPERATOR)
PYTHON_HTTP = ["-m", "tests.benchmarks.peers.python_http"]


@dataclass
class Running:
    port: int
    processes: Processes
    host: Host | None = None
    # Takes an era. For a server that must be called in a certain way.
    new_caller: Callable[[str], Caller] | None = None
    # Those of `processes` that are an nginx in front.
    edge: Processes | None = None

    def caller(self, era):
        return self.new_caller(era) if self.new_caller else Caller(self.port, era)


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    # Takes what to serve: a child's command for a bridge, a URL for a proxy, and otherwise whether to offer 200 tools.
    start: Callable[..., contextlib.AbstractContextManager[Running]]


@contextlib.contextmanager
def moorage(*target, env=KEYS):
    with serve(*target, env=env) as host:
        yield Running(host.port, Processes(host.pid), host)


def in_process(tools="tools.py:server", **keys):
    """A config file's entry for the benchmark's tools."""
    return {"python": f"{PEERS}/{tools}", **keys}


@contextlib.contextmanager
def configured(isolation="session", env=KEYS, tools="tools.py:server", others=None, **sections):
    """Moorage with the benchmark's tools in process, and any `others` beside them, from a config file."""
    servers = (others or {}) | {"bench": in_process(tools, isolation=isolation, default=True)}
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder, "mcp.json"), servers, **sections)
        with moorage("--config", config, env=env) as running:
            yield running


@contextlib.contextmanager
def peer(*command, port=None):
    """Runs `command`, with a free port in place of PORT, from when it listens."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        arguments = [str(port if part == "PORT" else part) for part in command]
        streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        with subprocess.Popen(arguments, env=environment(scratch), cwd=ROOT, process_group=0, **streams) as process:

            def listens():
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{shlex.join(arguments)} exited:\n{log.read()}")
                return any(socket.laddr.port == port for socket in psutil.Process(process.pid).net_connections())

            try:
                wait_for(listens, 60, shlex.join(arguments))
                yield Running(port, Processes(process.pid))
            finally:
                # A child in another group ends when its input does.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def flags(wide):
    return ["wide"] if wide else []


def python_peer(name, title, python=sys.executable):
    command = [python, *PYTHON_HTTP, name, "PORT"]
    return Contender(name, title, lambda wide: peer(*command, *flags(wide)))


def typescript_peer(name, title, replies):
    command = ["node", NODE_PEERS / "typescript_http.mjs", replies, "PORT"]
    return Contender(name, title, lambda wide: peer(*command, *flags(wide)))


def child_command(wide=False):
    return ["node", str(NODE_PEERS / "child.mjs"), *flags(wide)]


def supergateway(child):
    if not only_loopback():
        raise RuntimeError("supergateway listens on every interface, so it runs only where loopback is the only one.")
    options = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port", "PORT"]
    return peer("node", NODE_PEERS / "node_modules/.bin/supergateway", *options, "--stdio", f"exec {shlex.join(child)}")


def npm_proxy(child, front="stream"):
    options = ["--host", "127.0.0.1", "--port", "PORT", "--server", front, "--no-eventStore"]
    return peer("node", NODE_PEERS / "node_modules/.bin/mcp-proxy", *options, "--", *child)


def pypi_proxy(child):
    options = ["--host", "127.0.0.1", "--port", "PORT", "--log-level", "ERROR"]
    return peer(CACHE / "mcp-proxy/bin/mcp-proxy", *options, "--", *child)


def with_tools(count):
    return moorage(f"{PEERS}/tools.py:server_of_{count}")


MOORAGE = Contender("moorage", "Moorage", lambda wide: with_tools(200) if wide else moorage(f"{PEERS}/tools.py:server"))
SDK = python_peer("sdk", "mcp SDK, defaults")
SDK_JSON = python_peer("sdk-json", "mcp SDK, JSON replies")
SDK_SSE = python_peer("sdk-sse", "mcp SDK")
SDK_TRACED = python_peer("sdk-traced", "mcp SDK, JSON replies, traced", CACHE / "traced/bin/python")
FASTMCP = python_peer("fastmcp", "FastMCP, JSON replies")
TYPESCRIPT = typescript_peer("typescript", "TypeScript SDK, JSON replies", "json")
TYPESCRIPT_STREAMS = typescript_peer("typescript", "TypeScript SDK, streamed replies", "streams")

MOORAGE_BRIDGE = Contender("moorage", "Moorage", lambda child: moorage("--", *child))
SUPERGATEWAY = Contender("supergateway", "supergateway, stateful", supergateway)
NPM_PROXY = Contender("npm-proxy", "mcp-proxy (npm)", npm_proxy)
NPM_PROXY_SSE = replace(NPM_PROXY, start=lambda child: npm_proxy(child, "sse"))
PYPI_PROXY = Contender("pypi-proxy", "mcp-proxy (PyPI)", pypi_proxy)

MOORAGE_PROXY = Contender("moorage", "Moorage", moorage)
FASTMCP_PROXY = Contender(
    "fastmcp",
    "FastMCP proxy, default client, JSON replies",
    lambda url: peer(sys.executable, *PYTHON_HTTP, "fastmcp-proxy", "PORT", url),
)

NAMES = sorted({value.name for value in list(globals().values()) if isinstance(value, Contender)})
