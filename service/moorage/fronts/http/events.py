"""Writes a stream to an HTTP response, with a heartbeat whenever it is quiet."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from moorage.core.streams import EVENT_OVERHEAD, Stream
from moorage.fronts.http.exchange import JSON, Exchange, Header
from moorage.telemetry import metrics

EVENT_STREAM = b"text/event-stream"
RETRY_MS = 1000

_UNBUFFERED = [(b"cache-control", b"no-cache, no-transform"), (b"x-accel-buffering", b"no")]


class Reader:
    """An HTTP response's hold on a stream. It ends when the client leaves, or a newer response takes over."""

    __slots__ = ("_exchange", "_heartbeat", "_timer", "_token", "stream")

    def __init__(self, exchange: Exchange, stream: Stream, heartbeat: float) -> None:
        self._exchange = exchange
        self._heartbeat = heartbeat
        self.stream = stream
        self._token = stream.attach()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def attached(self) -> bool:
        return self.stream.reader is self._token

    async def wait(self, seconds: float) -> None:
        """Until there is something to do, or for `seconds`."""
        stream, deadline = self.stream, time.monotonic() + seconds
        while self.attached and not (stream.closed or stream.wants_pause or (stream.unsent and stream.wants_events)):
            if (remaining := deadline - time.monotonic()) < 0.002:
                return
            # One that is still running from an earlier wait only wakes us early.
            self._timer = self._timer or asyncio.get_running_loop().call_later(remaining, self._ring)
            await stream.wait()

    def _ring(self) -> None:
        self._timer = None
        self.stream.wake()

    async def send_events(self, headers: Iterable[Header] = (), opening: bytes = b"", kind: bytes = b"message") -> None:
        labels = self._exchange.traffic.labels
        await self._exchange.begin(200, [(b"content-type", EVENT_STREAM), *_UNBUFFERED, *headers])
        metrics.streams.add(labels)
        try:
            metrics.streams_ended.add((*labels, await self._send_until_end(opening, kind)))
        finally:
            metrics.streams.add(labels, -1)

    async def _send_until_end(self, opening: bytes, kind: bytes) -> str:
        """Returns why it ended."""
        stream, exchange = self.stream, self._exchange
        while self.attached:
            last = stream.closed or stream.wants_pause
            stream.wants_pause = False
            exchange.traffic.sent(len(stream.unsent), stream.unsent_bytes - EVENT_OVERHEAD * len(stream.unsent))
            chunk = opening + _frame(stream, kind)
            opening = b""
            if last:
                await exchange.send({"type": "http.response.body", "body": chunk})
                return "completed" if stream.answered else "closed"
            await exchange.send({"type": "http.response.body", "body": chunk or b": ping\n\n", "more_body": True})
            del chunk
            await self.wait(self._heartbeat)
        await exchange.send({"type": "http.response.body"})
        return "replaced" if stream.reader else "client_left"

    async def send_padded_json(self, headers: Iterable[Header], *, batch: bool) -> None:
        """For a client that takes only JSON. White space before the value does a heartbeat's job."""
        stream, exchange = self.stream, self._exchange
        await exchange.begin(200, [JSON, *_UNBUFFERED, *headers])
        while self.attached and not stream.closed:
            stream.wants_pause = False
            await exchange.send({"type": "http.response.body", "body": b"\n", "more_body": True})
            await self.wait(self._heartbeat)
        await exchange.send({"type": "http.response.body", "body": as_json(exchange, stream, batch)})

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.stream.detach(self._token)


@contextmanager
def reading(exchange: Exchange, stream: Stream, heartbeat: float) -> Iterator[Reader]:
    reader = Reader(exchange, stream, heartbeat)
    watcher = asyncio.create_task(exchange.until_disconnect())
    watcher.add_done_callback(lambda _: reader.release())
    try:
        yield reader
    finally:
        watcher.cancel()
        reader.release()


def as_json(exchange: Exchange, stream: Stream, batch: bool) -> bytes:
    body = b"[%b]" % b",".join(stream.unsent) if batch else b"".join(stream.unsent)
    exchange.traffic.sent(len(stream.unsent), len(body))
    return body


def event(message: bytes, kind: bytes = b"message") -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind, message)


def _frame(stream: Stream, kind: bytes) -> bytes:
    first = stream.position + 1
    events = stream.take()
    if not stream.id:
        return b"".join([event(message, kind) for message in events])
    name = stream.id.encode()
    return b"".join([b"id: %b_%d\nevent: message\ndata: %b\n\n" % (name, *item) for item in enumerate(events, first)])


def priming_event(stream: Stream) -> bytes:
    """Gives the client an id to resume from before there is any message (2025-11-25)."""
    return b"id: %b_%d\nretry: %d\ndata: \n\n" % (stream.id.encode(), stream.position, RETRY_MS)
