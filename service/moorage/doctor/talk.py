"""A conversation with a server in one era, whatever carries it."""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod

from moorage import __version__
from moorage.doctor.replies import Reply
from moorage.doctor.visit import Visit
from moorage.protocol import wire
from moorage.protocol.errors import METHOD_NOT_FOUND
from moorage.protocol.wire import Json, RequestId

CLIENT = {"name": "moorage-doctor", "version": __version__}
ENVELOPE = {wire.VERSION_KEY: wire.MODERN_VERSION, wire.CAPABILITIES_KEY: {}, wire.CLIENT_KEY: CLIENT}
DISCOVER = "server/discover"


def handshake(version: str = wire.SESSION_VERSIONS[-1]) -> Json:
    return {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT}


class Talk(ABC):
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.version: str | None = None  # Set once the server has agreed to one.
        self.about: Json = {}  # The result of `initialize` or `server/discover`.
        self._ids = itertools.count(1)

    @abstractmethod
    async def exchange(self, message: Json, headers: dict[str, str], *, fresh: bool) -> Reply:
        """`fresh` asks for a new connection."""

    @property
    def is_modern(self) -> bool:
        return self.version == wire.MODERN_VERSION

    def request(self, method: str, params: Json | None = None, request_id: RequestId | None = None) -> Json:
        if self.is_modern or method == DISCOVER:
            params = (params or {}) | {"_meta": wire.member(params, "_meta") | ENVELOPE}
        return wire.request(next(self._ids) if request_id is None else request_id, method, params)

    async def ask(self, method: str, params: Json | None = None, headers: dict[str, str] | None = None) -> Reply:
        return await self.exchange(self.request(method, params), headers or {}, fresh=False)

    async def ping(self, request_id: RequestId | None = None, *, fresh: bool = False) -> Reply:
        """The cheapest request of this era."""
        request = self.request(DISCOVER if self.is_modern else "ping", None, request_id)
        return await self.exchange(request, {}, fresh=fresh)

    async def initialize(self, version: str = wire.SESSION_VERSIONS[-1]) -> Reply:
        reply = await self.ask("initialize", handshake(version))
        if reply.result is not None:
            self.about, self.version = reply.result, str(reply.result.get("protocolVersion"))
        return reply

    async def confirm(self) -> Reply:
        return await self.exchange(wire.notification("notifications/initialized"), {}, fresh=False)

    async def discover(self) -> Reply:
        reply = await self.ask(DISCOVER)
        versions = (reply.result or {}).get("supportedVersions")
        if reply.result and isinstance(versions, list) and wire.MODERN_VERSION in versions:
            self.about, self.version = reply.result, wire.MODERN_VERSION
        return reply


class Duplex(Talk):
    """All answers come back on one stream: stdio, and HTTP+SSE."""

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._waiting: dict[str, asyncio.Future[Json | None]] = {}  # By the id's repr, which tells 7 from "7".
        self._given_up: set[str] = set()
        self._replies: set[asyncio.Task[Reply | None]] = set()
        self.ending: str | None = None

    @abstractmethod
    async def deliver(self, message: Json, *, fresh: bool = False) -> Reply | None:
        """Returns the refusal, if the message was not taken."""

    async def exchange(self, message: Json, headers: dict[str, str], *, fresh: bool) -> Reply:
        if self.ending is not None:
            return Reply(trouble="cut", detail=self.ending)
        if "id" not in message:
            return await self.deliver(message) or Reply()
        key, started, reply = repr(message["id"]), time.perf_counter(), Reply()
        answer = self._waiting[key] = asyncio.get_running_loop().create_future()
        try:
            if refusal := await self.deliver(message, fresh=fresh):
                return refusal
            async with self.visit.waiting(f"the answer to {message['method']}"):
                reply.answer = await answer
            if reply.answer is None:
                reply.trouble, reply.detail = "cut", self.ending or ""
        except TimeoutError:
            self._given_up.add(key)
            reply.trouble = "silence"
        finally:
            del self._waiting[key]
        reply.seconds = time.perf_counter() - started
        return reply

    def receive(self, message: Json, cause: int | None = None) -> None:
        if "method" in message:
            if "id" in message and not self._replies:
                self._answer(message)
        elif (key := repr(message.get("id"))) not in self._given_up:
            # An answer under a wrong id goes to the oldest request, where the ids check sees it.
            unanswered = (waiter for waiter in self._waiting.values() if not waiter.done())
            if (waiter := self._waiting.get(key) or next(unanswered, None)) and not waiter.done():
                waiter.set_result(message)

    def _answer(self, question: Json) -> None:
        reply = wire.error_reply(question["id"], {"code": METHOD_NOT_FOUND, "message": "Method not found"})
        if question["method"] == "ping":
            reply = {"jsonrpc": "2.0", "id": question["id"], "result": {}}
        task = asyncio.create_task(self.deliver(reply))
        self._replies.add(task)
        task.add_done_callback(self._replies.discard)

    def ended(self, how: str) -> None:
        self.ending = how
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(None)
