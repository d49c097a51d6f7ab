"""The stdio front: one server, one client, a message a line."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import select
import shutil
import signal
import stat
import sys
import termios
import threading
import time
from collections.abc import Awaitable, Callable
from typing import BinaryIO

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.host import Host
from moorage.lifetime import exit_soon, handle_signals
from moorage.protocol import ids, wire
from moorage.protocol.call import LOCAL, Outlet
from moorage.protocol.errors import HostError
from moorage.protocol.lines import Lines, Oversized, id_at_edges
from moorage.telemetry.metrics import Traffic
from moorage.telemetry.setup import Telemetry

log = logging.getLogger(__name__)

# After its input ends, how long calls may go on. `echo REQUEST | moorage stdio` gets its answer, and a client that
# has left is not outlived for long.
LAST_CALLS_SECONDS = 3


def claim_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Takes stdin and stdout for the protocol alone. What a tool or its subprocess prints goes to stderr."""
    reading, writing = open(os.dup(0), "rb", 0), open(os.dup(1), "wb", 0)  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reading, writing


def _is_pipe(file: BinaryIO) -> bool:
    mode = os.fstat(file.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _is_spent(pipe: BinaryIO) -> bool:
    """Whether a pipe has been closed with nothing in it. Nothing is read."""
    return bool(select.select([pipe], [], [], 0)[0]) and not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))


def _copy_in_background(source: BinaryIO, sink: BinaryIO) -> threading.Thread:
    """An event loop cannot watch a file, and must not make a terminal non-blocking, so those go through a pipe."""

    def copy() -> None:
        with source, sink, contextlib.suppress(BrokenPipeError):
            shutil.copyfileobj(source, sink)

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return open(reading, "rb", 0), open(writing, "wb", 0)


class _Output(asyncio.BaseProtocol, Outlet):
    transport: asyncio.WriteTransport

    def __init__(self, limit: int, stop: asyncio.Event, traffic: Traffic) -> None:
        self.traffic = traffic
        self._limit = limit
        self._stop = stop
        self._flowing = asyncio.Event()
        self._flowing.set()
        self.gone = asyncio.Event()

    def send(self, message: bytes) -> bool:
        if self.transport.get_write_buffer_size() > self._limit:
            return False
        if not self.transport.is_closing():
            self.traffic.sent(1, len(message))
            self.transport.write(message + b"\n")
        return True

    def congestion(self) -> Awaitable[None] | None:
        return None if self._flowing.is_set() else self._until_flowing()

    async def _until_flowing(self) -> None:
        await self._flowing.wait()

    def pause_writing(self) -> None:
        self._flowing.clear()

    def resume_writing(self) -> None:
        self._flowing.set()

    def close(self) -> None:
        self._stop.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone.set()
        self._stop.set()


class _Input(asyncio.Protocol):
    def __init__(self, receive: Callable[[object], None], output: _Output, settings: Settings) -> None:
        self._receive = receive
        self._output = output
        self._limit, self._depth = settings.max_body_bytes, settings.max_json_depth
        self._lines = Lines(self._limit)
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        started = time.monotonic()
        for line in self._lines.feed(data):
            value = None
            try:
                if isinstance(line, Oversized):
                    raise wire.too_large(self._limit)
                if line and not line.isspace():
                    self._output.traffic.received(len(line))
                    self._receive(value := wire.parse(line, self._depth))
            except HostError as refusal:
                log.warning("Refused a message: %s", refusal)
                error = refusal.render(ids.mint(), started)
                request_id = id_at_edges(*line) if isinstance(line, Oversized) else wire.id_of(value)
                self._output.send(wire.encode(wire.error_reply(request_id, error)))

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"\n")  # A last line may have no ending.
        self.ended.set()


async def serve(spec: ServerSpec, settings: Settings, stdin: BinaryIO, stdout: BinaryIO) -> int:
    """Returns the exit status."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    signalled = asyncio.Event()

    def on_signal(number: int) -> None:
        signalled.set()
        stop.set()

    handle_signals(on_signal, signal.SIGINT, signal.SIGTERM)

    copier = None
    if not _is_pipe(stdout):
        pipe_out, pipe_in = _pipe()
        copier, stdout = _copy_in_background(pipe_out, stdout), pipe_in
    output = _Output(settings.max_backlog_bytes, stop, Traffic(spec.name, "stdio"))
    output.transport, _ = await loop.connect_write_pipe(lambda: output, stdout)

    host = Host(settings)
    host.start([spec])
    host.chores.append(lambda: stop.set() if host.catalog.servers[spec.name].fatal else None)
    telemetry = Telemetry(host)
    conversation = asyncio.create_task(_converse(host, stdin, output))
    conversation.add_done_callback(lambda _: stop.set())
    await stop.wait()
    orderly = signalled.is_set() or output.gone.is_set() or (conversation.done() and conversation.result())
    conversation.cancel()
    await host.stop()
    await telemetry.stop()

    output.transport.close()
    await asyncio.wait([asyncio.create_task(output.gone.wait())], timeout=LAST_CALLS_SECONDS)
    if copier:
        copier.join(LAST_CALLS_SECONDS)
    status = 0 if orderly else 1
    exit_soon(status)
    return status


async def _converse(host: Host, stdin: BinaryIO, output: _Output) -> bool:
    """Serves until the input ends, which is the orderly way to stop."""
    from moorage.fronts.duplex import Duplex  # Imports the SDK, which is better done while a child is starting.

    if not _is_pipe(stdin):
        pipe_out, pipe_in = _pipe()
        _copy_in_background(stdin, pipe_in)
        stdin = pipe_out
    settled = asyncio.create_task(host.catalog.settled())
    while not (await asyncio.wait([settled], timeout=LAST_CALLS_SECONDS))[0]:
        if _is_spent(stdin):
            return True
    gc.freeze()
    gc.enable()
    server = host.catalog.default
    if server is None or server.state == "failed":
        return False
    duplex = Duplex(host, server, output, front="stdio", caller=LOCAL)
    reader = _Input(duplex.receive, output, host.settings)
    await asyncio.get_running_loop().connect_read_pipe(lambda: reader, stdin)
    await reader.ended.wait()

    deadline = time.monotonic() + LAST_CALLS_SECONDS
    while (host.calls or duplex.held is not None) and time.monotonic() < deadline:
        duplex.session.drop_questions()
        await asyncio.sleep(0.01)
        if duplex.held is not None:
            deadline = time.monotonic() + LAST_CALLS_SECONDS  # The handshake has a deadline of its own.
    return True
