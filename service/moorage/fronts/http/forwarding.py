"""Carries an HTTP request to the worker that must serve it, and the response back.

The whole request travels, so the owner runs the same code as for one of its own. The owner sends only a window
ahead of what the client has read, so a slow client costs neither worker more than that.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.types import Message

from moorage.cluster.frames import Frame, Left, Moved, Pending, Request, Response, Taken, WindDown
from moorage.cluster.peers import Break, Peers
from moorage.core.router import QUICK_SECONDS
from moorage.fronts.http.events import EVENT_STREAM, event
from moorage.fronts.http.exchange import Exchange
from moorage.protocol import wire
from moorage.protocol.errors import HostError, failed
from moorage.protocol.wire import RequestId

WINDOW_BYTES = 256 * 1024


class Elsewhere(Exception):
    """A forwarded request is not this worker's to serve."""


@dataclass(slots=True)
class _Carried:
    worker: str
    inbox: "deque[Response | Moved | Break | None]" = field(default_factory=deque)  # None: the client left.
    owed: list[RequestId] = field(default_factory=list)
    waiter: asyncio.Future[None] | None = None
    watcher: asyncio.Task[None] | None = None

    def put(self, item: Response | Moved | Break | None) -> None:
        self.inbox.append(item)
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)


class _Visit:
    """The owner's end: a forwarded request, dressed as an ASGI connection."""

    __slots__ = ("_body", "_changed", "_head", "_id", "_peers", "_unread", "_worker", "exchange", "gone")

    def __init__(self, peers: Peers, worker: str, request: Request) -> None:
        self._peers, self._worker, self._id = peers, worker, request.id
        self._body: bytes | None = request.body
        self._head: Message = {}
        self._unread = 0
        self._changed: asyncio.Event | None = None
        self.gone = False
        scope = {
            "type": "http", "asgi": {"version": "3.0"}, "http_version": "1.1", "scheme": "http", "root_path": "",
            "method": request.method, "path": request.path, "query_string": request.query, "state": {},
            "headers": request.headers, "client": request.client, "server": None,
        }  # fmt: skip
        self.exchange = Exchange(scope, self._receive, self._send)
        self.exchange.forwarded, self.exchange.trace = True, request.trace
        self.exchange.on_pending = lambda call_id, owed: peers.send(
            worker, Pending(request.id, wire.encode(call_id), owed)
        )

    def update(self, taken: int = 0, *, gone: bool = False) -> None:
        self._unread -= taken
        self.gone |= gone
        if self._changed:
            self._changed.set()
            self._changed = None

    async def _change(self) -> None:
        self._changed = self._changed or asyncio.Event()
        await self._changed.wait()

    async def _receive(self) -> Message:
        if (body := self._body) is not None:
            self._body = None
            return {"type": "http.request", "body": body}
        while not self.gone:
            await self._change()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._head = message
            return
        body, more = message.get("body", b""), message.get("more_body", False)
        for start in range(0, len(body) or 1, WINDOW_BYTES):
            while self._unread >= 2 * WINDOW_BYTES and not self.gone:
                await self._change()
            if self.gone:
                return
            piece = body[start : start + WINDOW_BYTES]
            head, self._head = self._head, {}
            self._unread += len(piece)
            unfinished = more or start + WINDOW_BYTES < len(body)
            frame = Response(self._id, head.get("status", 0), head.get("headers", []), piece, unfinished)
            self._peers.send(self._worker, frame)


class Forwarding:
    def __init__(self, peers: Peers, serve: Callable[[Exchange], Awaitable[None]]) -> None:
        self._peers = peers
        self._serve = serve
        self._ids = itertools.count()
        self._loop = asyncio.get_running_loop()
        self.carried: dict[int, _Carried] = {}
        self.visits: dict[tuple[str, int], _Visit] = {}
        peers.handlers |= {Request: self._visited, Response: self._answered, Moved: self._answered, Pending: self._owes}
        peers.handlers |= dict.fromkeys((Taken, Left, WindDown), self._told)
        peers.on_break.append(self._broke)
        peers.on_undelivered.append(self._undelivered)

    async def carry(self, exchange: Exchange, worker: str, trace: str = "") -> bool:
        """Returns False if the request certainly did not run there."""
        scope, number = exchange.scope, next(self._ids)
        carried = self.carried[number] = _Carried(worker)
        head = scope["method"], scope["path"], scope["query_string"], scope["headers"], scope["client"]
        self._peers.send(worker, Request(number, *head, exchange.body, trace))
        timer = self._loop.call_later(QUICK_SECONDS, self._watch, exchange, carried)
        try:
            return await self._pass_back(exchange, number, carried)
        finally:
            timer.cancel()
            del self.carried[number]
            if carried.watcher:
                carried.watcher.cancel()

    def _watch(self, exchange: Exchange, carried: _Carried) -> None:
        carried.watcher = self._loop.create_task(exchange.until_disconnect())
        carried.watcher.add_done_callback(lambda _: carried.put(None))

    async def _pass_back(self, exchange: Exchange, number: int, carried: _Carried) -> bool:
        taken, content_type = 0, None
        while True:
            if not carried.inbox:
                carried.waiter = self._loop.create_future()
                await carried.waiter
            item = carried.inbox.popleft()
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
        if item is None:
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
            carried.put(frame)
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
            carried.put(Moved(frame.id))

    def _broke(self, worker: str, how: Break) -> None:
        for carried in self.carried.values():
            if carried.worker == worker:
                carried.put(how)
        for (carrier, _), visit in self.visits.items():
            if carrier == worker:
                visit.update(gone=True)

    def wind_down(self) -> None:
        for number, carried in self.carried.items():
            self._peers.send(carried.worker, WindDown(number))

    def _visited(self, worker: str, request: Request) -> None:
        visit = self.visits[worker, request.id] = _Visit(self._peers, worker, request)
        self._peers.spawn(self._host_visit(worker, request.id, visit))

    async def _host_visit(self, worker: str, number: int, visit: _Visit) -> None:
        try:
            await self._serve(visit.exchange)
        except Elsewhere:
            self._peers.send(worker, Moved(number))
        finally:
            del self.visits[worker, number]
            del visit.exchange  # They refer to each other.
            visit.update(gone=True)

    def _told(self, worker: str, frame: Taken | Left | WindDown) -> None:
        if visit := self.visits.get((worker, frame.id)):
            if isinstance(frame, Taken):
                visit.update(frame.size)
            elif isinstance(frame, Left):
                visit.update(gone=True)
            elif visit.exchange.wind_down:
                visit.exchange.wind_down()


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
