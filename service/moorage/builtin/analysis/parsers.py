"""A pool of parser processes.

Parsing happens outside the server for three reasons: it cannot hold the event loop's interpreter lock, a grammar that
crashes or stalls on some file costs one process and no call but its own, and a cancelled call stops at once.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from moorage.builtin import deadline
from moorage.builtin.analysis.model import HEADER
from moorage.builtin.errors import Refusal

_START = "import sys; sys.path[:] = sys.argv[1:]; from moorage.builtin.analysis.worker import main; main()"


class ParserFailed(Refusal):
    """The process crashed, or ran out of time."""


def _import_path() -> list[str]:
    """Ours, without the working directory: that may be a workspace, with a `pickle.py` of its own."""
    home = str(Path(__file__).resolve().parents[3])
    return [*(entry for entry in sys.path if os.path.realpath(entry) != os.getcwd()), home]


class _Process:
    def __init__(self, niceness: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        command = [sys.executable, "-I", "-c", _START, *_import_path()]
        # In a group of its own, so that Ctrl-C at a terminal leaves it to finish the calls that the server drains.
        with theirs:
            self.popen = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0)
        os.setpriority(os.PRIO_PROCESS, self.popen.pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)

    async def call(self, job: str, arguments: tuple[object, ...]) -> Any:
        request = pickle.dumps((job, arguments))
        await asyncio.get_running_loop().sock_sendall(self._socket, HEADER.pack(len(request)) + request)
        message = bytearray()
        while len(message) < HEADER.size or len(message) < HEADER.size + HEADER.unpack_from(message)[0]:
            if not (data := await asyncio.get_running_loop().sock_recv(self._socket, 1 << 16)):
                raise ConnectionError
            message += data
        return pickle.loads(message[HEADER.size :])

    def stop(self) -> None:
        self.popen.kill()
        self._socket.close()
        # On a busy machine a low-priority process can take long to die.
        threading.Thread(target=self.popen.wait).start()


class Parsers:
    """Processes start when first needed. Each ends by itself when the server's end of its socket closes."""

    def __init__(self, size: int, niceness: int = 0) -> None:
        self.size = size
        self._niceness = niceness
        self._places = asyncio.Semaphore(size)
        self._idle: list[_Process] = []
        self._all: set[_Process] = set()

    async def run(self, job: str, *arguments: object) -> Any:
        """Calls the function `job` of jobs.py. It is named, not passed, so that the server never imports a parser."""
        async with self._places:
            process = self._take()
            try:
                async with asyncio.timeout(deadline.SECONDS):
                    result = await process.call(job, arguments)
            except BaseException as error:
                self._discard(process)
                if isinstance(error, OSError):
                    fate = f"was stopped after {deadline.SECONDS:g}s" if isinstance(error, TimeoutError) else "crashed"
                    raise ParserFailed(f"The parser {fate}. Use read_summary or search_code instead.") from None
                raise
            self._idle.append(process)
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        """Ends every process. Later calls start new ones."""
        self._idle.clear()
        for process in list(self._all):
            self._discard(process)

    def _take(self) -> _Process:
        while self._idle:
            if (process := self._idle.pop()).popen.poll() is None:
                return process
            self._discard(process)
        self._all.add(process := _Process(self._niceness))
        return process

    def _discard(self, process: _Process) -> None:
        self._all.discard(process)
        process.stop()
