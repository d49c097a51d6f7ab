"""The other workers, as this one knows them, and the frames between them.

Frames to a peer arrive in order. When some may have been lost, both sides hear of a break, and drop what depended
on them.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Coroutine
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from moorage.cluster import frames
from moorage.cluster.frames import Bye, Frame, Hello, Standing
from moorage.protocol import ids
from moorage.store.base import Store, Unreachable

log = logging.getLogger(__name__)

POLL_SECONDS = 0.4
MAX_TURNS = 4
MAX_QUEUED_FRAMES = 100_000
SECRET_SECONDS = 30 * 24 * 3600

# It said goodbye; it vanished; or it may be well, but frames were lost.
Break = Literal["left", "died", "cut"]


@dataclass
class _Peer:
    standing: Standing = "starting"
    epoch: int = -1
    outbox: list[Frame] = field(default_factory=list)
    sender: asyncio.Task[None] | None = None
    nudge: asyncio.Future[None] | None = None  # Set while its sender waits for more.
    seen: float = field(default_factory=time.monotonic)

    def wake_sender(self) -> None:
        if self.nudge and not self.nudge.done():
            self.nudge.set_result(None)
        self.nudge = None


async def _let_grow(batch: list[Frame]) -> None:
    """Under load, the next turns of the loop bring more frames, and a message costs more than several of those."""
    size = 1
    for _ in range(MAX_TURNS):
        if len(batch) <= size:
            return
        size = len(batch)
        await asyncio.sleep(0)


class Peers:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.standing: Standing = "starting"
        self.is_connected = False
        self.known: dict[str, _Peer] = {}
        self.handlers: dict[type[Frame], Callable[[str, Any], None]] = {Hello: self._greeted, Bye: self._left}
        self.on_connect: list[Callable[[], None]] = []
        self.on_join: list[Callable[[str], None]] = []
        self.on_break: list[Callable[[str, Break], None]] = []
        self.on_undelivered: list[Callable[[Frame], None]] = []
        self._epoch = 0
        self._settled_at = 0.0
        self._registered: dict[str, bool] = {}
        self._departed: set[str] = set()
        self._looking: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._gone = False
        self._loop = asyncio.get_running_loop()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = self._loop.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        # Work in the background that an outage interrupts is done again on `connected`.
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Unreachable):
            log.error("Work between workers failed", exc_info=error)

    def start(self) -> None:
        self._standing_tasks = [self.spawn(self.store.run(self)), self.spawn(self._poll())]

    async def leave(self, seconds: float) -> None:
        self.broadcast(Bye())
        self._gone = True
        for peer in self.known.values():
            peer.wake_sender()
        if unfinished := self._tasks - set(self._standing_tasks):
            await asyncio.wait(unfinished, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def connected(self) -> None:
        self._epoch += 1
        self._settled_at = time.monotonic() + self.store.settle_seconds
        self.spawn(self._join(self._epoch))

    async def _join(self, epoch: int) -> None:
        while epoch == self._epoch:
            with contextlib.suppress(Unreachable):
                ids.secret = await self.store.keep("secret", ids.secret, SECRET_SECONDS)
                await self._look()
                break
            await asyncio.sleep(POLL_SECONDS)
        if epoch == self._epoch:
            if epoch > 1:
                log.info("The store is back")
            self.is_connected = True
            self.announce(self.standing)
            for callback in self.on_connect:
                callback()

    def disconnected(self) -> None:
        self.is_connected = False
        self._epoch += 1
        for worker in list(self.known):
            self._break(worker, "cut")

    def announce(self, standing: Standing) -> None:
        self.standing = standing
        self.broadcast(Hello(standing, self._epoch))

    async def settled(self) -> None:
        """Waits until a worker's absence from the store means that it is dead."""
        while self.is_connected and (remaining := self._settled_at - time.monotonic()) > 0:
            await asyncio.sleep(remaining + 0.001)
        if not self.is_connected:
            raise Unreachable

    async def is_alive(self, worker: str) -> bool:
        if worker == ids.worker or worker in self.known:
            return True
        await self.settled()
        await self._look()
        return worker in self._registered and worker not in self._departed

    def successor(self) -> str | None:
        """A worker that takes new work."""
        ready = [worker for worker, peer in self.known.items() if peer.standing == "ready"]
        return random.choice(ready) if ready and self.is_connected else None

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self.is_connected:
                with contextlib.suppress(Unreachable):
                    await self._look()

    async def _look(self) -> None:
        if self._looking is None or self._looking.done():
            self._looking = self.spawn(self._read_roster())
        await asyncio.shield(self._looking)

    async def _read_roster(self) -> None:
        asked = time.monotonic()
        self._registered = roster = await self.store.workers()
        self._departed &= roster.keys()
        for worker, reachable in roster.items():
            if reachable and worker != ids.worker and worker not in self._departed:
                self._meet(worker)
        for worker, peer in list(self.known.items()):
            if not roster.get(worker) and peer.seen < asked:
                self._break(worker, "died")

    def _meet(self, worker: str) -> _Peer:
        if (peer := self.known.get(worker)) is None:
            peer = self.known[worker] = _Peer()
            self.send(worker, Hello(self.standing, self._epoch))
            for callback in self.on_join:
                callback(worker)
        return peer

    def _break(self, worker: str, how: Break) -> None:
        if peer := self.known.pop(worker, None):
            self._undelivered(peer.outbox)
            peer.outbox = []
            peer.wake_sender()
            for callback in self.on_break:
                callback(worker, how)

    def _undelivered(self, batch: list[Frame]) -> None:
        for frame in batch:
            for callback in self.on_undelivered:
                callback(frame)

    def _greeted(self, worker: str, hello: Hello) -> None:
        peer = self.known[worker]
        if peer.epoch not in (-1, hello.epoch):
            self._break(worker, "cut")
            peer = self._meet(worker)
        peer.standing, peer.epoch = hello.standing, hello.epoch

    def _left(self, worker: str, bye: Bye) -> None:
        self._departed.add(worker)
        self._break(worker, "left")

    def received(self, data: bytes) -> None:
        try:
            worker, batch = frames.decode_batch(data)
        except msgspec.DecodeError:
            log.exception("Another worker sent something that this one cannot read")
            with contextlib.suppress(msgspec.DecodeError):
                self._lose_frames(msgspec.msgpack.decode(data, type=tuple[str, msgspec.Raw])[0])
            return
        if self._gone or worker in self._departed:
            return
        self._meet(worker)
        for frame in batch:
            try:
                Context().run(self.handlers[type(frame)], worker, frame)
            except Exception:
                log.exception("A %s from another worker failed", type(frame).__name__)

    def broadcast(self, frame: Frame) -> None:
        for worker in list(self.known):
            self.send(worker, frame)

    def send(self, worker: str, frame: Frame) -> None:
        peer = self.known.get(worker)
        if peer is None or self._gone:
            self._undelivered([frame])
            return
        peer.outbox.append(frame)
        if peer.nudge:
            peer.wake_sender()
        elif peer.sender is None:
            peer.sender = self.spawn(self._send_batches(worker, peer))
        elif len(peer.outbox) > MAX_QUEUED_FRAMES:
            self._lose_frames(worker)

    async def _send_batches(self, worker: str, peer: _Peer) -> None:
        """Everything that has been queued goes as one message."""
        try:
            while peer.outbox or (self.known.get(worker) is peer and not self._gone):
                if not (batch := peer.outbox):
                    peer.nudge = self._loop.create_future()
                    await peer.nudge
                    await _let_grow(peer.outbox)
                    continue
                peer.outbox = []
                if not await self.store.send(worker, frames.encode((ids.worker, batch))):
                    self._undelivered(batch)
                    self._break(worker, "died" if self.is_connected else "cut")
        except Unreachable:
            self._lose_frames(worker)
        finally:
            peer.sender = peer.nudge = None

    def _lose_frames(self, worker: str) -> None:
        self._break(worker, "cut")
        if self.is_connected:
            self._epoch += 1
            # Every worker that sees the new epoch breaks with us, so we do the same.
            for other in list(self.known):
                self._break(other, "cut")
                self._meet(other)
