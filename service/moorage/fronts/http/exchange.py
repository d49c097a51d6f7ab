"""One HTTP request and its response."""

import logging
import re
import time
from collections.abc import Callable, Iterable
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from moorage.access.policy import Grant
from moorage.config.settings import Settings
from moorage.protocol import ids, wire
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError
from moorage.protocol.wire import RequestId
from moorage.telemetry.metrics import Traffic

log = logging.getLogger(__name__)

Header = tuple[bytes, bytes]

JSON: Header = (b"content-type", b"application/json")
_HOST = re.compile(rb"[\w.:\[\]-]+")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")


class Exchange:
    __slots__ = (
        "_request_id", "body", "caller", "forwarded", "grant", "headers", "message_id", "on_pending", "path",
        "receive", "responded", "scope", "send", "started", "trace", "traffic", "wind_down",
    )  # fmt: skip
    traffic: Traffic  # Set once the server and front are known.

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.path: str = scope["path"]  # Without the public URL's prefix, once it has been routed.
        self.started = time.monotonic()
        self.body = b""
        self.caller = LOCAL
        self.message_id: RequestId | None = None
        self.responded = False
        self.grant: Grant | None = None
        self.trace = ""  # The `traceparent` of our span, if the request is sampled.
        self.forwarded = False  # Another worker has the client.
        self.on_pending: Callable[[RequestId, bool], None] | None = None  # Tells it which calls the stream owes.
        self.wind_down: Callable[[], None] | None = None  # Ends a standing stream, if no call depends on it.
        self._request_id = ""

    @property
    def request_id(self) -> str:
        """The proxy's id for the request where it gave one, so that its log and ours can be joined."""
        if not self._request_id:
            given = self.headers.get(b"x-request-id", b"")
            self._request_id = given.decode() if given and _REQUEST_ID.fullmatch(given) else ids.mint()
        return self._request_id

    @property
    def trace_id(self) -> str:
        is_traced = self.trace or b"traceparent" in self.headers
        return wire.trace_id_in(self.trace or self.header(b"traceparent")) if is_traced else ""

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

    async def acknowledge(self) -> None:
        await self.respond(202, headers=())

    async def refuse(self, refusal: HostError) -> None:
        error = refusal.render(self.request_id, self.started, self.trace_id)
        body = wire.encode(wire.error_reply(self.message_id, error))
        log.debug("Refused with %d: %s", refusal.status, refusal, extra={"fields": {"call": self.request_id}})
        await self.respond(refusal.status, body, [JSON, *headers_of(refusal)])


def headers_of(refusal: HostError) -> list[Header]:
    return [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
