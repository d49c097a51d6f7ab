"""Conversations over Streamable HTTP, in either era, and over HTTP+SSE."""

import asyncio
import contextlib
from typing import Literal

import aiohttp
from yarl import URL

from moorage.doctor.replies import Reply
from moorage.doctor.talk import DISCOVER, Duplex, Talk
from moorage.doctor.web import Headers, Web
from moorage.protocol import wire
from moorage.protocol.errors import HostError
from moorage.protocol.wire import Json
from moorage.servers.channels.http import decoded
from moorage.servers.channels.links import EVENT_STREAM

Front = Literal["sessions", "stateless", "sse"]

SESSION_HEADER = "mcp-session-id"
STREAM_HEADERS = {"accept": EVENT_STREAM}
FAREWELL_SECONDS = 2


class Streamable(Talk):
    def __init__(self, web: Web, url: URL | None = None, extra: Headers | None = None, anonymous: bool = False) -> None:
        super().__init__(web.visit)
        self.web = web
        self.session: str | None = None
        self._url = url
        self._extra = extra or {}
        self._anonymous = anonymous

    def headers(self, method: object = None) -> Headers:
        if self.is_modern or method == DISCOVER:
            return self._extra | {"mcp-protocol-version": wire.MODERN_VERSION, "mcp-method": str(method)}
        known = {"mcp-protocol-version": self.version, SESSION_HEADER: self.session}
        return self._extra | {name: value for name, value in known.items() if value}

    async def exchange(self, message: Json, headers: Headers, *, fresh: bool) -> Reply:
        headers = self.headers(message["method"]) | headers
        reply = await self.web.post(message, headers, url=self._url, anonymous=self._anonymous, fresh=fresh)
        if message["method"] == "initialize":
            self.session = reply.headers.get(SESSION_HEADER)
        return reply

    async def aclose(self) -> None:
        if self.session:
            headers, self.session = self.headers(), None
            await self.web.fetch("DELETE", self._url, headers, anonymous=self._anonymous, seconds=FAREWELL_SECONDS)


async def knock(
    web: Web, front: Front, *, url: URL | None = None, extra: Headers | None = None, anonymous: bool = False
) -> Reply:
    """Sends a front's first request, and ends the session if that opened one."""
    if front == "sse":
        headers = STREAM_HEADERS | (extra or {})
        return await web.fetch("GET", url, headers, anonymous=anonymous, until=lambda event: True)
    async with contextlib.aclosing(Streamable(web, url, extra, anonymous)) as talk:
        return await (talk.discover() if front == "stateless" else talk.initialize())


def let_in(reply: Reply) -> bool:
    """Whether a knock was served."""
    return reply.result is not None or (bool(reply.arrivals) and reply.answer is None and not reply.trouble)


class Sse(Duplex):
    def __init__(self, web: Web, url: URL | None = None) -> None:
        super().__init__(web.visit)
        self.web = web
        self.status = 0
        self.is_stream = False
        self.endpoint: URL | None = None
        self._opened = asyncio.Event()
        self.reader = asyncio.create_task(self._read(url))

    async def open(self, seconds: float | None = None) -> bool:
        """Returns whether the server named the endpoint for messages."""
        with contextlib.suppress(TimeoutError):
            async with self.visit.waiting("the first event of an HTTP+SSE stream", seconds):
                await self._opened.wait()
        return self.endpoint is not None

    async def _read(self, url: URL | None) -> None:
        try:
            async with self.web.open("GET", url, STREAM_HEADERS, fresh=True) as response:
                self.status = response.status
                self.is_stream = response.status == 200 and response.content_type == EVENT_STREAM
                if self.is_stream:
                    await self._sort(response)
        except (aiohttp.ClientError, OSError, HostError, ValueError):
            pass
        finally:
            self.ended("the event stream ended")
            self._opened.set()

    async def _sort(self, response: aiohttp.ClientResponse) -> None:
        async with self.web.events(response) as events:
            async for event in events:
                if event.kind == b"endpoint":
                    self.endpoint = self.web.resolve(event.data.decode(errors="replace"))
                    self._opened.set()
                elif isinstance(message := decoded(event.data), dict):
                    self.receive(message)

    async def deliver(self, message: Json, *, fresh: bool = False) -> Reply | None:
        reply = await self.web.post(message, url=self.endpoint, fresh=fresh)
        return reply if reply.trouble or reply.status >= 300 else None

    async def aclose(self) -> None:
        self.reader.cancel()
        await asyncio.wait([self.reader])
