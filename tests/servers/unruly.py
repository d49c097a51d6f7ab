"""A server whose code forks, leaves threads running, and needs a database that may be down."""

import contextlib
import multiprocessing
import os
import signal
import threading
from pathlib import Path

from mcp.server import MCPServer

if "LINGERING_THREAD" in os.environ:
    threading.Thread(target=threading.Event().wait).start()


@contextlib.asynccontextmanager
async def lifespan(_):
    if Path(os.environ.get("OUTAGE", "/absent")).exists():
        raise ConnectionError("the database is down")
    yield


server = MCPServer("unruly", lifespan=lifespan)


@server.tool()
def terminate_a_fork() -> int:
    fork = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
    fork.start()
    fork.terminate()
    fork.join(10)
    fork.kill()
    return fork.exitcode or 0


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")
