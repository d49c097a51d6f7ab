"""Streams: events on their way to an HTTP client, and those kept so that a cut stream can be resumed.

A stream's events are numbered from 1. A resumed reader gets exactly those after its last one, or an error.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec

from moorage.protocol.call import Call, Outlet
from moorage.protocol.session import Session

if TYPE_CHECKING:
    from moorage.core.replay import Replay

CONGESTED_BYTES = 256 * 1024
KEPT_BYTES = 4 * 1024 * 1024  # For one stream, so that a chatty one does not push out the results of others.
EVENT_OVERHEAD = 48
STANDALONE = "-get"  # Marks the id of a session's own stream.


class Stream(Outlet, msgspec.Struct, eq=False):
    """Ends when `calls` calls have ended, or when it is closed."""

    limit: int
    calls: int = 0
    wants_events: bool = True
    unsent: list[bytes] = []
    unsent_bytes: int = 0
    position: int = 0
    eventful: bool = False
    closed: bool = False
    answered: bool = False
    wants_pause: bool = False
    reader: object = None
    id: str = ""
    session: Session | None = None
    replay: Replay | None = None
    kept_bytes: int = 0
    on_wake: Callable[[], None] | None = None  # Called once, for a reader that has no task to wait in.
    _kept: deque[bytes] | None = None
    _waiter: asyncio.Future[None] | None = None
    _drained: asyncio.Event | None = None

    @classmethod
    def finished(cls, stream_id: str, skipped: int, events: list[bytes]) -> Stream:
        """A stream from the `contents` of another worker's."""
        stream = cls(0)
        stream.id, stream.closed, stream.position, stream._kept = stream_id, True, skipped + len(events), deque(events)
        stream.answered = True
        return stream

    def contents(self) -> tuple[int, list[bytes]]:
        """How many events have been forgotten, and those that follow."""
        kept = self._kept or ()
        return self.position - len(kept), [*kept, *self.unsent]

    def is_resumable(self) -> bool:
        return self.session is not None and (self.session.handed_over or not self.session.ended)

    def send(self, message: bytes) -> bool:
        if self.unsent_bytes > self.limit:
            return False
        if self.wants_events and not self.closed:
            self.eventful = True
            self._queue(message)
            self.wake()
        return True

    def end(self, call: Call, reply: bytes) -> None:
        self._queue(reply)
        self.calls -= 1
        if not self.calls:
            self.answered = True
            self.close()
        elif self.reader:
            self.wake()

    def close(self) -> None:
        self.closed = True
        self.wake()
        if self.replay:
            self.replay.account(self)

    def _queue(self, message: bytes) -> None:
        self.unsent.append(message)
        self.unsent_bytes += len(message) + EVENT_OVERHEAD

    def carries_events(self) -> bool:
        return self.wants_events

    def congestion(self) -> Awaitable[None] | None:
        if self.unsent_bytes < min(CONGESTED_BYTES, self.limit // 2):
            return None
        if self.reader is None:
            return asyncio.sleep(0)  # Lets a reader that is about to attach do so; an absent one holds nothing up.
        return self._until_drained()

    async def _until_drained(self) -> None:
        self._drained = self._drained or asyncio.Event()
        await self._drained.wait()

    def slow(self) -> None:
        self.wake()

    def hang_up(self) -> None:
        self.wants_pause = True
        self.wake()

    def wake(self) -> None:
        if on_wake := self.on_wake:
            self.on_wake = None
            on_wake()
        elif self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def wait(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def attach(self) -> object:
        """A new reader displaces the old, which is nearly always a connection whose client has gone."""
        self.reader = reader = object()
        self.wake()
        return reader

    def detach(self, reader: object) -> None:
        if self.reader is reader:
            self.reader = None
            self.wake()
            self._unblock_senders()
            if self.replay:
                self.replay.account(self)

    def take(self) -> list[bytes]:
        """The unsent events. `position` becomes the number of the last."""
        events, size = self.unsent, self.unsent_bytes
        self.unsent, self.unsent_bytes = [], 0
        self.position += len(events)
        self._unblock_senders()
        if events and self.replay:
            self._kept = kept = self._kept or deque()
            kept.extend(events)
            self.kept_bytes += size
            while self.kept_bytes > KEPT_BYTES and len(kept) > 1:
                self.kept_bytes -= len(kept.popleft()) + EVENT_OVERHEAD
            self.replay.account(self)
        return events

    def _unblock_senders(self) -> None:
        if self._drained:
            self._drained.set()
            self._drained = None

    def rewind(self, last_seen: int) -> bool:
        """Makes the events after `last_seen` unsent again, if all of them are still here."""
        kept = self._kept or deque()
        if not 0 <= self.position - last_seen <= len(kept):
            return False
        again = [kept.pop() for _ in range(self.position - last_seen)]
        size = sum(map(len, again)) + EVENT_OVERHEAD * len(again)
        self.unsent[:0] = reversed(again)
        self.unsent_bytes += size
        self.kept_bytes -= size
        self.position = last_seen
        return True

    def forget_sent(self) -> None:
        self._kept, self.kept_bytes = None, 0


class Standalone(Outlet):
    """A session's GET stream. Most clients never open one, so it is made when first needed."""

    __slots__ = ("_elsewhere", "_limit", "stream")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._elsewhere: Callable[[bytes], None] | None = None
        self.stream: Stream | None = None

    def open(self) -> Stream:
        if self.stream is None:
            self.stream = Stream(self._limit)
        return self.stream

    def redirect(self, elsewhere: Callable[[bytes], None] | None) -> None:
        """For when the client's stream is on another worker."""
        self._elsewhere = elsewhere
        if elsewhere and self.stream:
            for message in self.stream.take():
                elsewhere(message)
            self.close()

    def send(self, message: bytes) -> bool:
        if self._elsewhere is None:
            return self.send_here(message)
        self._elsewhere(message)
        return True

    def send_here(self, message: bytes) -> bool:
        stream = self.open()
        if stream.unsent_bytes > (self._limit if stream.reader else CONGESTED_BYTES):
            # Nobody is reading. Whoever resumes the old stream is told that events were lost.
            self.close()
            stream = self.open()
        return stream.send(message)

    def hang_up(self) -> None:
        if self.stream and self.stream.reader:
            self.stream.hang_up()

    def close(self) -> None:
        if stream := self.stream:
            self.stream = None
            if stream.replay:
                stream.replay.discard(stream)
            stream.close()
