"""One HTTP request and its response."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from moorage.config.settings import Settings
from moorage.protocol import ids, wire
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError, quoted
from moorage.protocol.wire import RequestId

Header = tuple[bytes, bytes]

JSON: Header = (b"content-type", b"application/json")
UPLOAD_SECONDS = 60
_HOST = re.compile(rb"[\w.:\[\]-]+")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")


class Gone(Exception):
    """The client left before it had sent its request."""


class Exchange:
    __slots__ = (
        "_request_id", "body", "caller", "forwarded", "headers", "message_id", "path", "receive", "responded", "scope",
        "send", "started", "wind_down",
    )  # fmt: skip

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
        self.forwarded = False  # Another worker has the client.
        self.wind_down: Callable[[], None] | None = None  # Ends a standing stream, if no call depends on it.
        self._request_id = ""

    @property
    def request_id(self) -> str:
        """The proxy's id for the request where it gave one, so that its log and ours can be joined."""
        if not self._request_id:
            given = self.headers.get(b"x-request-id", b"")
            self._request_id = given.decode() if _REQUEST_ID.fullmatch(given) else ids.mint()
        return self._request_id

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def base_url(self, settings: Settings) -> str:
        """Where this client finds us. The gate has checked the Host header, but not what follows the name in it."""
        host = self.headers.get(b"host", b"")
        return settings.base_url if settings.public_url or not _HOST.fullmatch(host) else f"http://{host.decode()}"

    def own_url(self, settings: Settings) -> str:
        return self.base_url(settings) + quote(self.path)

    def names(self, media_type: bytes) -> bool:
        return media_type in self.headers.get(b"accept", b"").lower()

    def accepts(self, media_type: bytes) -> bool:
        accept = self.headers.get(b"accept", b"*/*").lower()
        return media_type in accept or b"*/*" in accept or media_type.partition(b"/")[0] + b"/*" in accept

    async def read_json(self, limit: int) -> Any:
        # A web page can post any other type to us without asking first.
        content_type = self.headers.get(b"content-type", b"")
        if content_type != b"application/json" and content_type.partition(b";")[0].strip().lower() != JSON[1]:
            sent = quoted(content_type.decode("latin-1"))
            raise HostError(415, f"The Content-Type is {sent}. Send `Content-Type: application/json`.")
        length = self.headers.get(b"content-length")
        if length and int(length) > limit:
            raise wire.too_large(limit)
        message = await self.receive()
        self.body = message.get("body", b"")
        if message.get("more_body"):
            await self._read_rest(limit)
        elif message["type"] == "http.disconnect":
            raise Gone
        if len(self.body) > limit:
            raise wire.too_large(limit)
        value = wire.parse(self.body)
        self.message_id = wire.id_of(value)
        return value

    async def _read_rest(self, limit: int) -> None:
        pieces, size, more = [self.body], len(self.body), True
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while more and size <= limit:
                    message = await self.receive()
                    if message["type"] == "http.disconnect":
                        raise Gone
                    pieces.append(message["body"])
                    size, more = size + len(pieces[-1]), message["more_body"]
        except TimeoutError:
            problem = f"The request's body had not arrived after {UPLOAD_SECONDS}s. Send it again."
            raise HostError(408, problem, headers={"connection": "close"}) from None
        self.body = b"".join(pieces)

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
        error = refusal.render(self.request_id, self.started)
        body = wire.encode(wire.error_reply(self.message_id, error))
        await self.respond(refusal.status, body, [JSON, *headers_of(refusal)])


def headers_of(refusal: HostError) -> list[Header]:
    return [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
