"""HTTP requests to the endpoint's origin, and to no other, with every outcome returned as a value."""

import contextlib
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import cast

import aiohttp
from yarl import URL

from moorage import __version__
from moorage.config.settings import Settings
from moorage.doctor.replies import Reply
from moorage.doctor.visit import Visit
from moorage.protocol import wire
from moorage.protocol.errors import HostError
from moorage.protocol.wire import Json
from moorage.servers.channels.http import KEEPALIVE_SECONDS, Event, decoded, events_in
from moorage.servers.channels.links import EVENT_STREAM

Headers = dict[str, str]
POST_HEADERS = {"accept": f"application/json, {EVENT_STREAM}", "content-type": "application/json"}
MAX_BYTES: int = Settings.model_fields["max_result_bytes"].default


def object_in(text: bytes) -> Json:
    """Empty, unless `text` is a JSON object."""
    value = decoded(text)
    return value if isinstance(value, dict) else {}


def answer_in(value: object) -> Json | None:
    is_answer = isinstance(value, dict) and "jsonrpc" in value and "method" not in value
    return cast(Json, value) if is_answer else None


def carries_answer(event: Event) -> bool:
    return answer_in(decoded(event.data)) is not None


class Web:
    def __init__(self, visit: Visit, url: URL, tls: ssl.SSLContext) -> None:
        self.visit = visit
        self.url = url
        self._kept = _session(aiohttp.TCPConnector(ssl=tls, keepalive_timeout=KEEPALIVE_SECONDS / 4))
        self._fresh = _session(aiohttp.TCPConnector(ssl=tls, force_close=True))

    async def aclose(self) -> None:
        for pool in (self._kept, self._fresh):
            await pool.close()

    def is_ours(self, url: URL) -> bool:
        return (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port)

    def resolve(self, reference: str) -> URL | None:
        """An address that the server gave, if it is one."""
        with contextlib.suppress(ValueError):
            url = self.url.join(URL(reference))
            if url.scheme in ("http", "https") and url.host and url.port:
                return url.with_user(None)
        return None

    def at(self, path: str) -> URL:
        return self.url.with_path(path, keep_query=True)

    async def post(
        self,
        message: Json,
        headers: Headers | None = None,
        *,
        url: URL | None = None,
        anonymous: bool = False,
        fresh: bool = False,
    ) -> Reply:
        headers = POST_HEADERS | (headers or {})
        return await self.fetch("POST", url, headers, message=message, anonymous=anonymous, fresh=fresh)

    async def fetch(
        self,
        method: str,
        url: URL | None = None,
        headers: Headers | None = None,
        *,
        message: Json | None = None,
        anonymous: bool = False,
        fresh: bool = False,
        until: Callable[[Event], bool] = carries_answer,
        what: str | None = None,
        seconds: float | None = None,
    ) -> Reply:
        """Reads a stream up to the first event that `until` accepts. One that ends before then is "cut"."""
        reply, started = Reply(), time.perf_counter()
        what = what or f"the answer to {(message or {}).get('method', method)}"
        try:
            async with (
                self.visit.waiting(what, seconds),
                self.open(method, url, headers, message, anonymous=anonymous, fresh=fresh) as response,
            ):
                reply.status, reply.headers = response.status, response.headers
                reply.content_type = response.content_type
                if response.content_type == EVENT_STREAM and response.status == 200:
                    await self._read_stream(response, reply, until, started)
                else:
                    await self._read_body(response, reply)
        except TimeoutError:
            reply.trouble = "silence"
        except (aiohttp.ClientResponseError, HostError, ValueError) as error:
            # aiohttp's own text for these holds the URL, with any secret in its query.
            reply.trouble, reply.detail = "unreadable", getattr(error, "message", str(error))
        except (aiohttp.ClientError, OSError) as error:
            reply.trouble, reply.detail = "cut", type(error).__name__
        reply.seconds = time.perf_counter() - started
        return reply

    @asynccontextmanager
    async def open(
        self,
        method: str,
        url: URL | None,
        headers: Headers | None,
        message: Json | None = None,
        *,
        anonymous: bool = False,
        fresh: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = url or self.url
        if not self.is_ours(url):
            raise ValueError("it is at another origin")
        headers = ({} if anonymous else self.visit.options.headers) | (headers or {})
        session, body = self._fresh if fresh else self._kept, wire.encode(message) if message else None
        async with session.request(method, url, headers=headers, data=body, allow_redirects=False) as response:
            yield response

    def events(self, response: aiohttp.ClientResponse) -> contextlib.aclosing[AsyncGenerator[Event, None]]:
        return contextlib.aclosing(events_in(response, MAX_BYTES))

    async def _read_stream(
        self, response: aiohttp.ClientResponse, reply: Reply, until: Callable[[Event], bool], started: float
    ) -> None:
        async with self.events(response) as events:
            async for event in events:
                if event.data:
                    reply.arrivals.append(time.perf_counter() - started)
                if until(event):
                    reply.answer = answer_in(decoded(event.data))
                    return
        reply.trouble = "cut"

    async def _read_body(self, response: aiohttp.ClientResponse, reply: Reply) -> None:
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES} bytes")
        reply.text, reply.answer = body.decode(errors="replace"), answer_in(decoded(bytes(body)))


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(),
        # Most MCP clients keep no cookies, so a balancer that sticks by cookie must not pass for one that works.
        cookie_jar=aiohttp.DummyCookieJar(),
        # They do accept gzip, and a proxy that compresses a stream holds its events back.
        headers={"user-agent": f"moorage-doctor/{__version__}", "accept-encoding": "gzip"},
    )
