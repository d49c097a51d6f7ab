"""The owner's end of forwarding: requests whose clients are connected to another worker.

The owner sends only a window ahead of what the client has read, so a slow client costs neither worker more than that.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from starlette.types import Message

from moorage.cluster.frames import Left, Moved, Pending, Reply, Request, Response, Taken, WindDown
from moorage.cluster.peers import Break, Peers
from moorage.fronts.http.exchange import Exchange, Header, Rest
from moorage.protocol import wire
from moorage.protocol.wire import RequestId

WINDOW_BYTES = 256 * 1024
_SCOPE: dict[str, object] = {
    "type": "http", "asgi": {"version": "3.0"}, "http_version": "1.1", "scheme": "http", "root_path": "",
    **dict.fromkeys(("server", "method", "path", "query_string", "headers", "client", "state")),
}  # fmt: skip


class Visit(Exchange):
    __slots__ = ("_changed", "_head", "_id", "_is_received", "_peers", "_unread", "_visits", "_worker", "gone")

    def __init__(self, visits: "Visits", worker: str, request: Request) -> None:
        scope = _SCOPE.copy()
        scope["method"], scope["path"], scope["query_string"] = request.method, request.path, request.query
        scope["headers"], scope["client"], scope["state"] = request.headers, request.client, {}
        Exchange.__init__(self, scope, request.body)
        self.forwarded = True
        if request.trace:
            self.join_trace(request.trace)
        self._visits, self._peers, self._worker, self._id = visits.open, visits.peers, worker, request.id
        self._changed: asyncio.Event | None = None
        self._unread = 0
        self.gone = False

    def reply(self, body: bytes, headers: Sequence[Header] = ()) -> Rest:
        if self.in_task or headers or len(body) > WINDOW_BYTES:
            return super().reply(body, headers)
        self.responded = True
        del self._visits[self._worker, self._id]
        self._peers.send(self._worker, Reply(self._id, body))
        return None

    def send_back(self) -> None:
        self._peers.send(self._worker, Moved(self._id))

    def go_on(self, rest: Awaitable[None]) -> None:
        self._head: Message = {}
        self._is_received = False
        self.connect(self._receive, self._send)
        self.on_pending = partial(_note_pending, self._peers, self._worker, self._id)
        self._peers.spawn(self._stay(rest))

    async def _stay(self, rest: Awaitable[None]) -> None:
        try:
            await rest
        finally:
            del self._visits[self._worker, self._id]
            del self.receive, self.send  # They make a cycle.
            self.update(gone=True)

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
        if not self._is_received:
            self._is_received = True
            return {"type": "http.request", "body": self.body}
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


def _note_pending(peers: Peers, worker: str, number: int, call_id: RequestId, owed: bool) -> None:
    peers.send(worker, Pending(number, wire.encode(call_id), owed))


class Visits:
    def __init__(self, peers: Peers, route: Callable[[Exchange], Rest]) -> None:
        self.peers = peers
        self._route = route
        self.open: dict[tuple[str, int], Visit] = {}
        peers.handlers |= {Request: self._visited, Taken: self._told, Left: self._told, WindDown: self._told}
        peers.on_break.append(self._broke)

    def _visited(self, worker: str, request: Request) -> None:
        visit = self.open[worker, request.id] = Visit(self, worker, request)
        visit.take_step(self._route, visit)

    def _told(self, worker: str, frame: Taken | Left | WindDown) -> None:
        if visit := self.open.get((worker, frame.id)):
            if isinstance(frame, Taken):
                visit.update(frame.size)
            elif isinstance(frame, Left):
                visit.update(gone=True)
            elif visit.wind_down:
                visit.wind_down()

    def _broke(self, worker: str, how: Break) -> None:
        for (carrier, _), visit in self.open.items():
            if carrier == worker:
                visit.update(gone=True)
