"""One HTTP request and its response.

A request is served in steps. A step is a plain function, which returns what is left to wait for, if anything. So a
request that needs no waiting but for its answer needs no task, which would be a large part of its cost.
"""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from moorage.access.policy import Grant
from moorage.config.settings import Settings
from moorage.protocol import ids, wire
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError, our_fault
from moorage.protocol.wire import RequestId
from moorage.telemetry.metrics import Traffic

log = logging.getLogger(__name__)

Header = tuple[bytes, bytes]
Rest = Awaitable[None] | None  # What a step leaves to wait for.

JSON: Header = (b"content-type", b"application/json")
_HOST = re.compile(rb"[\w.:\[\]-]+")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")


class Gone(Exception):
    """The request has nobody left to answer here."""


async def finish(rest: Rest) -> None:
    if rest is not None:
        await rest


class Exchange:
    __slots__ = (
        "_request_id", "body", "caller", "forwarded", "grant", "headers", "in_task", "is_uploaded", "message_id",
        "on_pending", "path", "receive", "responded", "scope", "send", "started", "trace", "trace_id",
        "traffic", "wind_down",
    )  # fmt: skip
    traffic: Traffic  # Set once the server and front are known.
    receive: Receive  # These two are set once it has a task.
    send: Send

    def __init__(self, scope: Scope, body: bytes | None = None) -> None:
        self.scope = scope
        self.in_task = False
        self.is_uploaded = body is not None
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.path: str = scope["path"]  # Without the public URL's prefix, once it has been routed.
        self.started = time.monotonic()
        self.body = body or b""
        self.caller = LOCAL
        self.message_id: RequestId | None = None
        self.responded = False
        self.grant: Grant | None = None
        self.trace = ""  # The `traceparent` of our span, if the request is sampled.
        self.trace_id = wire.trace_id_in(self.header(b"traceparent")) if b"traceparent" in self.headers else ""
        self.forwarded = False  # Another worker has the client.
        self.on_pending: Callable[[RequestId, bool], None] | None = None  # Tells it which calls the stream owes.
        self.wind_down: Callable[[], None] | None = None  # Ends a standing stream, if no call depends on it.
        self._request_id = ""

    def connect(self, receive: Receive, send: Send) -> None:
        self.receive, self.send, self.in_task = receive, send, True

    def go_on(self, rest: Awaitable[None]) -> None:
        """For an exchange that began without a task: connects it, and runs `rest` in one."""
        raise NotImplementedError

    def take_step(self, step: Callable[[Any], Rest], subject: object) -> None:
        """For an exchange that has no task."""
        try:
            rest = step(subject)
        except Exception as error:
            rest = self._fail(error)
        if rest is not None:
            self.go_on(self.see_through(lambda: rest))

    async def see_through(self, step: Callable[[], Rest]) -> None:
        try:
            await finish(step())
        except Exception as error:
            await self._fail(error)

    async def _fail(self, error: Exception) -> None:
        if isinstance(error, HostError):
            await self.refuse(error)
        elif not isinstance(error, Gone):
            log.error("A request failed inside Moorage", exc_info=error, extra={"fields": {"call": self.request_id}})
            if not self.responded:
                await self.refuse(our_fault())

    @property
    def request_id(self) -> str:
        """The proxy's id for the request where it gave one, so that its log and ours can be joined."""
        if not self._request_id:
            given = self.headers.get(b"x-request-id", b"")
            self._request_id = given.decode() if given and _REQUEST_ID.fullmatch(given) else ids.mint()
        return self._request_id

    @property
    def is_sse_post(self) -> bool:
        return self.path.endswith("/messages")

    def join_trace(self, traceparent: str) -> None:
        if traceparent:
            self.trace, self.trace_id = traceparent, wire.trace_id_in(traceparent)

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def base_url(self, settings: Settings) -> str:
        """Where this client finds us. A Host header that is more than a name and a port is not repeated."""
        host = self.headers.get(b"host", b"")
        return settings.base_url if settings.public_url or not _HOST.fullmatch(host) else f"http://{host.decode()}"

    def own_url(self, settings: Settings) -> str:
        return self.base_url(settings) + quote(self.path)

    def names(self, media_type: bytes) -> bool:
        return media_type in self.headers.get(b"accept", b"").lower()

    def accepts(self, media_type: bytes) -> bool:
        accept = self.headers.get(b"accept", b"*/*").lower()
        return media_type in accept or b"*/*" in accept or media_type.partition(b"/")[0] + b"/*" in accept

    async def until_disconnect(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def begin(self, status: int, headers: list[Header]) -> None:
        self.responded = True
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def respond(self, status: int, body: bytes = b"", headers: Iterable[Header] = (JSON,)) -> None:
        self.responded = True
        all_headers = [*headers, (b"content-length", b"%d" % len(body))]
        await self.send({"type": "http.response.start", "status": status, "headers": all_headers})
        await self.send({"type": "http.response.body", "body": body})

    def reply(self, body: bytes, headers: Sequence[Header] = ()) -> Rest:
        """The usual response: JSON, or else nothing. `headers` hold no text of a client's."""
        return self.respond(200, body, [JSON, *headers]) if body else self.respond(self.empty_status, headers=())

    @property
    def empty_status(self) -> int:
        return 202 if self.scope["method"] == "POST" else 200

    def acknowledge(self) -> Rest:
        return self.reply(b"")

    async def refuse(self, refusal: HostError) -> None:
        error = refusal.render(self.request_id, self.started, self.trace_id)
        body = wire.encode(wire.error_reply(self.message_id, error))
        log.debug("Refused with %d: %s", refusal.status, refusal, extra={"fields": {"call": self.request_id}})
        await self.respond(refusal.status, body, [JSON, *headers_of(refusal)])


def headers_of(refusal: HostError) -> list[Header]:
    return [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
