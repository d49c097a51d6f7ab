"""Carries an HTTP request to the worker that must serve it, and the response back.

The whole request travels, so the owner runs the same code as for one of its own. visits.py is that end.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

import msgspec

from moorage.cluster.frames import Frame, Left, Moved, Pending, Reply, Request, Response, Taken, WindDown
from moorage.cluster.node import Node
from moorage.cluster.peers import Break
from moorage.core.router import QUICK_SECONDS
from moorage.fronts.http.events import EVENT_STREAM, event
from moorage.fronts.http.exchange import Exchange, Rest, finish
from moorage.fronts.http.visits import WINDOW_BYTES
from moorage.protocol import wire
from moorage.protocol.errors import HostError, failed
from moorage.protocol.wire import RequestId
from moorage.telemetry import metrics

News = Response | Reply | Moved | Break | None  # None: the client left.
Otherwise = Callable[[], Awaitable[None]]


class _Carried(msgspec.Struct):
    number: int
    exchange: Exchange
    worker: str
    otherwise: Otherwise | None  # Set while it has no task.
    inbox: list[News] = []
    owed: list[RequestId] = []
    waiter: asyncio.Future[None] | None = None
    watcher: asyncio.Task[None] | None = None


class Forwarding:
    def __init__(self, node: Node) -> None:
        self._peers = peers = node.peers
        self._owners = node.owners
        self._ids = itertools.count()
        self._loop = asyncio.get_running_loop()
        self.carried: dict[int, _Carried] = {}
        peers.handlers |= {Reply: self._replied, Response: self._answered, Moved: self._answered, Pending: self._owes}
        peers.on_break.append(self._broke)
        peers.on_undelivered.append(self._undelivered)
        node.host.chores.append(self._watch_the_slow)

    async def carry(self, exchange: Exchange, worker: str, trace: str = "") -> bool:
        """Returns False if the request certainly did not run there."""
        return await self._follow(self.send(exchange, worker, None, trace))

    def send(self, exchange: Exchange, worker: str, otherwise: Otherwise | None, trace: str = "") -> _Carried:
        """`otherwise` is for a request without a task, and serves it if it certainly did not run there."""
        scope, number = exchange.scope, next(self._ids)
        carried = self.carried[number] = _Carried(number, exchange, worker, otherwise)
        request = Request(
            number, scope["method"], scope["path"], scope["query_string"], scope["headers"], scope["client"],
            exchange.body, trace,
        )  # fmt: skip
        self._peers.send(worker, request)
        return carried

    def _replied(self, worker: str, frame: Reply) -> None:
        if (carried := self.carried.get(frame.id)) and carried.otherwise:
            del self.carried[frame.id]
            exchange = carried.exchange
            _count(exchange)
            exchange.take_step(exchange.reply, frame.body)
        elif carried:
            self._put(carried, frame)

    def _put(self, carried: _Carried, news: News) -> None:
        carried.inbox.append(news)
        if carried.otherwise:
            carried.exchange.take_step(self._give_task, carried)
        elif carried.waiter and not carried.waiter.done():
            carried.waiter.set_result(None)

    def _give_task(self, carried: _Carried) -> Rest:
        otherwise, carried.otherwise = carried.otherwise, None
        assert otherwise

        async def follow() -> None:
            if not await self._follow(carried):
                self._owners.doubt(carried.worker)
                await otherwise()

        return follow()

    def _watch_the_slow(self) -> None:
        """For their clients to leave."""
        since = time.monotonic() - QUICK_SECONDS
        for carried in self.carried.values():
            if carried.watcher is None and carried.exchange.started < since:
                self._watch(carried)

    def _watch(self, carried: _Carried) -> None:
        if carried.otherwise:
            carried.exchange.take_step(self._give_task, carried)
        carried.watcher = self._loop.create_task(carried.exchange.until_disconnect())
        carried.watcher.add_done_callback(lambda _: self._put(carried, None))

    async def _follow(self, carried: _Carried) -> bool:
        try:
            if ran := await self._pass_back(carried):
                _count(carried.exchange)
            return ran
        finally:
            del self.carried[carried.number]
            if carried.watcher:
                carried.watcher.cancel()

    async def _pass_back(self, carried: _Carried) -> bool:
        exchange, number, taken, content_type = carried.exchange, carried.number, 0, None
        while True:
            if not carried.inbox:
                carried.waiter = self._loop.create_future()
                await carried.waiter
            item = carried.inbox.pop(0)
            if not isinstance(item, Response):
                break
            if item.status:
                await exchange.begin(item.status, item.headers)
                content_type = dict(item.headers).get(b"content-type") if item.more else None
            await exchange.send({"type": "http.response.body", "body": item.body, "more_body": item.more})
            if not item.more:
                return True
            taken += len(item.body)
            if taken >= WINDOW_BYTES // 2:
                self._peers.send(carried.worker, Taken(number, taken))
                taken = 0
        if isinstance(item, Reply):
            await finish(exchange.reply(item.body))
        elif item is None:
            self._peers.send(carried.worker, Left(number))
        elif exchange.responded:
            await _end_early(exchange, item, carried.owed, is_stream=content_type == EVENT_STREAM)
        elif isinstance(item, Moved) or item == "left" or exchange.scope["method"] != "POST":
            return False
        else:
            raise _lost(item, status=200 if exchange.message_id is not None else 502)
        return True

    def _answered(self, worker: str, frame: Response | Moved) -> None:
        if carried := self.carried.get(frame.id):
            self._put(carried, frame)
        elif isinstance(frame, Response) and frame.more:
            self._peers.send(worker, Left(frame.id))

    def _owes(self, worker: str, frame: Pending) -> None:
        if carried := self.carried.get(frame.id):
            call_id = wire.decode(frame.request_id)
            if frame.owed:
                carried.owed.append(call_id)
            elif call_id in carried.owed:
                carried.owed.remove(call_id)

    def _undelivered(self, frame: Frame) -> None:
        if isinstance(frame, Request) and (carried := self.carried.get(frame.id)):
            self._put(carried, Moved(frame.id))

    def _broke(self, worker: str, how: Break) -> None:
        for carried in self.carried.values():
            if carried.worker == worker:
                self._put(carried, how)

    def wind_down(self) -> None:
        for number, carried in self.carried.items():
            self._peers.send(carried.worker, WindDown(number))


def _count(exchange: Exchange) -> None:
    metrics.forwarded.add(exchange.traffic.labels[:1])


def _lost(how: object, status: int = 200) -> HostError:
    cause = "The link to the worker that had the call broke" if how == "cut" else "The worker that had the call died"
    error = failed(502, f"{cause}. The call may have run, so it was not sent again.")
    error.status = status
    return error


async def _end_early(exchange: Exchange, how: object, owed: list[RequestId], *, is_stream: bool) -> None:
    # A session's call outlives a broken link. Its client resumes the stream, and must not be told that it failed.
    resumable = is_stream and how != "died" and b"mcp-session-id" in exchange.headers
    if exchange.message_id is not None and not resumable:
        owed = [exchange.message_id]
    error = _lost(how).render(exchange.request_id, exchange.started)
    replies = [wire.encode(wire.error_reply(request_id, error)) for request_id in owed]
    body = b"\n\n" + b"".join(map(event, replies)) if is_stream else b"".join(replies)
    await exchange.send({"type": "http.response.body", "body": body})
