"""Keeps an answer from overtaking what the other workers must know of it.

A client's next request may reach any worker, and sooner than our frames or our writes to the store do.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Coroutine
from typing import Any

from moorage.cluster.frames import Sync, Synced
from moorage.cluster.peers import Break, Peers
from moorage.protocol.call import Call, Outlet

PATIENCE_SECONDS = 2  # A worker that a tool has blocked holds nobody up for longer.


class Barrier:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._unfinished: set[asyncio.Future[Any]] = set()
        self._numbers = itertools.count()
        self._replies: dict[tuple[str, int], asyncio.Future[None]] = {}
        peers.handlers |= {Sync: self._asked, Synced: self._answered}
        peers.on_break.append(self._lost)

    def begin(self, work: Coroutine[Any, Any, Any]) -> None:
        """Runs work in the background that `wait`, on any worker, includes."""
        task = self._peers.spawn(work)
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)

    def expect(self, event: asyncio.Event) -> None:
        async def briefly() -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), PATIENCE_SECONDS)

        self.begin(briefly())

    async def wait(self) -> None:
        """Until every worker has handled the frames that we have sent, and finished what it has begun."""
        number, loop = next(self._numbers), asyncio.get_running_loop()
        replies = {(worker, number): loop.create_future() for worker in self._peers.known}
        self._replies |= replies
        try:
            self._peers.broadcast(Sync(number))
            if awaited := [*replies.values(), *self._unfinished]:
                await asyncio.wait(awaited, timeout=PATIENCE_SECONDS)
        finally:
            for key in replies:
                self._replies.pop(key, None)

    def then(self, action: Callable[[], None]) -> None:
        self._peers.spawn(self.wait()).add_done_callback(lambda _: action())

    def _asked(self, worker: str, frame: Sync) -> None:
        async def reply(unfinished: list[asyncio.Future[Any]]) -> None:
            if unfinished:
                await asyncio.wait(unfinished, timeout=PATIENCE_SECONDS)
            self._peers.send(worker, Synced(frame.number))

        self._peers.spawn(reply(list(self._unfinished)))

    def _answered(self, worker: str, frame: Synced) -> None:
        if reply := self._replies.pop((worker, frame.number), None):
            reply.set_result(None)

    def _lost(self, worker: str, how: Break) -> None:
        for key in [key for key in self._replies if key[0] == worker]:
            self._replies.pop(key).set_result(None)


class Held(Outlet):
    """A call's outlet that passes its events on at once, and its answer when the barrier has been waited for."""

    def __init__(self, outlet: Outlet, barrier: Barrier) -> None:
        self._outlet = outlet
        self._barrier = barrier

    def send(self, message: bytes) -> bool:
        return self._outlet.send(message)

    def carries_events(self) -> bool:
        return self._outlet.carries_events()

    def slow(self) -> None:
        self._outlet.slow()

    def end(self, call: Call, reply: bytes) -> None:
        self._barrier.then(lambda: self._outlet.end(call, reply))
