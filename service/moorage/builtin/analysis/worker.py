"""The main loop of a parser process. Standard input is a socket to the server."""

import contextlib
import gc
import os
import pickle
import resource
import select
import socket
import threading

from moorage.builtin.analysis import jobs
from moorage.builtin.analysis.model import HEADER
from moorage.builtin.errors import Refusal

MAX_MEMORY_BYTES = 2 << 30


def main() -> None:
    with contextlib.suppress(ValueError, OSError):  # A lower limit is in force, or the system has none.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # Jobs make many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    server = socket.socket(fileno=0)
    threading.Thread(target=_exit_with, args=(server,), daemon=True).start()
    with contextlib.suppress(ConnectionError), server.makefile("rb") as requests:
        while header := requests.read(HEADER.size):
            job, arguments = pickle.loads(requests.read(HEADER.unpack(header)[0]))
            try:
                result = getattr(jobs, job)(*arguments)
            except Refusal as refusal:
                result = refusal
            answer = pickle.dumps(result)
            server.sendall(HEADER.pack(len(answer)) + answer)


def _exit_with(server: socket.socket) -> None:
    """Ends this process, even in the middle of a job, when the server goes, even by SIGKILL."""
    hangup = select.poll()
    hangup.register(server, select.POLLHUP)
    hangup.poll()
    os._exit(0)
