"""A server that acts as if the process were its own, and needs a database that may be down."""

import argparse
import contextlib
import logging.config
import multiprocessing
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from mcp.server import MCPServer

argparse.ArgumentParser().parse_args()
logging.config.dictConfig({"version": 1})
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
socket.setdefaulttimeout(30)
os.chdir(Path(__file__).parent)
if "LINGERING_THREAD" in os.environ:
    threading.Thread(target=threading.Event().wait).start()


@contextlib.asynccontextmanager
async def lifespan(_):
    if Path(os.environ.get("OUTAGE", "/absent")).exists():
        sys.exit("the database is down")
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
def leave_a_fork() -> int:
    context = multiprocessing.get_context("fork")
    started = context.Event()
    fork = context.Process(target=lambda: (started.set(), signal.pause()))
    fork.start()
    started.wait()
    return fork.pid or 0


@server.tool()
def talk_to_a_fork() -> str:
    context = multiprocessing.get_context("fork")
    (reading, writing), (ours, theirs) = context.Pipe(duplex=False), context.Pipe()

    def echo_after_the_end():
        writing.close()
        theirs.send("started")
        with contextlib.suppress(EOFError):
            reading.recv()
        theirs.send("saw the end")

    context.Process(target=echo_after_the_end).start()
    ours.recv()
    writing.close()
    return ours.recv() if ours.poll(10) and os.get_blocking(ours.fileno()) else "broken"


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")
