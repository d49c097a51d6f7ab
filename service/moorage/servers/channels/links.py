"""One session with a remote server, over either of its two transports."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

import aiohttp
from yarl import URL

from moorage.protocol import wire
from moorage.protocol.errors import METHOD_NOT_FOUND, HostError, failed
from moorage.protocol.wire import Json
from moorage.servers.channels.http import NETWORK_ERRORS, Remote, decoded, events_in

EVENT_STREAM = "text/event-stream"
NOT_SPOKEN_HERE = (400, 404, 405)
RESUME_ATTEMPTS = 5
RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 30

Deliver = Callable[[Json, int | None], None]
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Forgotten(Exception):
    """The remote no longer knows our session. The message that found this out did not run."""


class Rejected(Exception):
    """An HTTP error with no JSON-RPC answer in it."""

    def __init__(self, status: int, failure: HostError) -> None:
        self.status = status
        self.failure = failure


def _is_answer(message: Json, request_id: object) -> bool:
    return "method" not in message and message.get("id") == request_id


class _Cursor:
    """How far an event stream has been read."""

    last_id: str | None = None
    retry_seconds = RETRY_SECONDS


def _may_mean_forgotten(status: int, error: Json) -> bool:
    """Many servers answer 400 where the specification says 404."""
    about_session = "session" in str(error.get("message", "")).lower()
    if status == 404:
        return about_session or error.get("code") != METHOD_NOT_FOUND
    return status == 400 and about_session


class _Link:
    def __init__(self, remote: Remote, headers: dict[str, str], deliver: Deliver) -> None:
        self._remote = remote
        self._headers = headers
        self._deliver = deliver
        self._forgotten = False

    async def _check_session(self, status: int, body: Any, request_id: object, url: URL | None = None) -> None:
        """Raises Forgotten if that is what a refusal means. A call that ran can fail alike, so a ping decides."""
        error = wire.member(body, "error")
        if not _may_mean_forgotten(status, error):
            return
        if request_id is None:
            raise Forgotten
        ping = wire.encode(wire.request(f"ping-{request_id}", "ping"))
        headers = self._headers | {"content-type": "application/json"}
        try:
            async with await self._remote.send("POST", headers, ping, url) as response:
                echo = wire.member(await self._remote.body(response), "error") if response.status >= 300 else {}
        except (HostError, *NETWORK_ERRORS):
            return
        if _may_mean_forgotten(response.status, echo):
            self._forgotten = True
            # An answer that differs from the ping's is the call's own: the session ended after it ran.
            if not error or body.get("id") != request_id or error.get("message") == echo.get("message"):
                raise Forgotten


class StreamableLink(_Link):
    def __init__(
        self, remote: Remote, headers: dict[str, str], deliver: Deliver, turned_away: Callable[[], None]
    ) -> None:
        super().__init__(remote, headers | {"accept": f"application/json, {EVENT_STREAM}"}, deliver)
        self._turned_away = turned_away

    async def exchange(self, message: Json, headers: dict[str, str]) -> Json | None:
        """Sends a message. For a request, delivers its events and returns its answer."""
        if self._forgotten:
            raise Forgotten
        remote = self._remote
        request_id = message.get("id") if "method" in message else None
        cursor = _Cursor()
        headers = self._headers | headers | {"content-type": "application/json"}
        async with await remote.send("POST", headers, wire.encode(message)) as response:
            if response.status >= 300:
                return await self._error_in(response, request_id)
            if message.get("method") == "initialize" and "mcp-session-id" in response.headers:
                self._headers["mcp-session-id"] = response.headers["mcp-session-id"]
            if request_id is None:
                return None
            if response.content_type == EVENT_STREAM:
                answer = await self._read(response, request_id, cursor)
            elif not isinstance(answer := await remote.body(response), dict) or not _is_answer(answer, request_id):
                raise failed(502, f'Server "{remote.name}" answered with something other than MCP. Check its URL.')
        answer = answer or await self._resume(request_id, cursor)
        if message["method"] == "initialize" and (version := wire.member(answer, "result").get("protocolVersion")):
            self._headers["mcp-protocol-version"] = str(version)
        return answer

    async def _error_in(self, response: aiohttp.ClientResponse, request_id: object) -> Json:
        body = await self._remote.body(response)
        error = wire.member(body, "error")
        if "mcp-session-id" in self._headers:
            await self._check_session(response.status, body, request_id)
        if response.status in NOT_SPOKEN_HERE:
            self._turned_away()
        if error and request_id is not None and body.get("id") == request_id and response.status in (400, 404):
            return dict(body)
        raise Rejected(response.status, self._remote.refused(response))

    async def _read(self, response: aiohttp.ClientResponse, request_id: int | None, cursor: _Cursor) -> Json | None:
        """Returns None if the stream ends or breaks before the answer."""
        with contextlib.suppress(*NETWORK_ERRORS):
            async with contextlib.aclosing(events_in(response, self._remote.limit)) as events:
                async for event in events:
                    cursor.last_id = event.id or cursor.last_id
                    cursor.retry_seconds = min(event.retry_seconds or cursor.retry_seconds, MAX_RETRY_SECONDS)
                    if event.kind == b"message" and isinstance(message := decoded(event.data), dict):
                        if request_id is not None and _is_answer(message, request_id):
                            await _finish(response)
                            return message
                        self._deliver(message, request_id)
        return None

    async def _get(self, cursor: _Cursor) -> aiohttp.ClientResponse:
        resume = {"last-event-id": cursor.last_id} if cursor.last_id else {}
        return await self._remote.send("GET", self._headers | {"accept": EVENT_STREAM} | resume)

    async def _resume(self, request_id: int, cursor: _Cursor) -> Json:
        failures = 0
        while cursor.last_id and failures < RESUME_ATTEMPTS:
            await asyncio.sleep(cursor.retry_seconds * 2**failures)
            failures += 1
            with contextlib.suppress(*NETWORK_ERRORS):
                async with await self._get(cursor) as response:
                    if 400 <= response.status < 500:
                        break
                    if response.status == 200:
                        failures = 0
                        if answer := await self._read(response, request_id, cursor):
                            return answer
        raise self._remote.broke(ConnectionError())

    async def listen(self) -> bool:
        """Reads the session's own stream for as long as the remote offers one. Returns whether it was lost."""
        cursor, failures, worked = _Cursor(), 0, False
        while True:
            failures += 1
            with contextlib.suppress(*NETWORK_ERRORS, HostError):
                async with await self._get(cursor) as response:
                    if response.status == 200 and response.content_type == EVENT_STREAM:
                        failures, worked = 0, True
                        await self._read(response, None, cursor)
                    elif response.status < 500 and response.status not in (409, 429):
                        if cursor.last_id is None:
                            return worked and response.status in (400, 404)
                        cursor.last_id = None
            await asyncio.sleep(min(cursor.retry_seconds * 2 ** min(failures, 10), MAX_RETRY_SECONDS))

    async def close(self) -> None:
        if "mcp-session-id" in self._headers:
            with contextlib.suppress(*NETWORK_ERRORS, HostError):
                async with asyncio.timeout(2), await self._remote.send("DELETE", self._headers):
                    pass


async def _finish(response: aiohttp.ClientResponse) -> None:
    """A connection goes back to the pool only once its response has been read to the end."""
    if not response.content.is_eof():
        with contextlib.suppress(*NETWORK_ERRORS):
            async with asyncio.timeout(0.02):
                await response.content.readany()


class SseLink(_Link):
    def __init__(self, remote: Remote, headers: dict[str, str], deliver: Deliver, spawn: Spawn) -> None:
        super().__init__(remote, headers, deliver)
        self._endpoint: asyncio.Future[URL | HostError] = asyncio.get_running_loop().create_future()
        self._waiting: dict[int, asyncio.Future[Json | HostError]] = {}
        self._reader = spawn(self._read())

    async def exchange(self, message: Json, headers: dict[str, str]) -> Json | None:
        endpoint = await asyncio.shield(self._endpoint)
        if isinstance(endpoint, HostError):
            raise endpoint
        if self._forgotten or self._reader.done():
            raise Forgotten
        request_id = message.get("id") if "method" in message else None
        answer: asyncio.Future[Json | HostError] = asyncio.get_running_loop().create_future()
        if request_id is not None:
            self._waiting[request_id] = answer
        try:
            headers = self._headers | {"content-type": "application/json"}
            async with await self._remote.send("POST", headers, wire.encode(message), endpoint) as response:
                body = await self._remote.body(response)
            if response.status == 404:
                await self._check_session(response.status, body, request_id, endpoint)
            if response.status >= 300:
                raise self._remote.refused(response)
            outcome = None if request_id is None else await answer
        finally:
            self._waiting.pop(request_id or 0, None)
        if isinstance(outcome, HostError):
            raise outcome
        return outcome

    async def _read(self) -> None:
        remote = self._remote
        failure = remote.broke(ConnectionError())
        try:
            async with await remote.send("GET", self._headers | {"accept": EVENT_STREAM}) as response:
                if response.status in NOT_SPOKEN_HERE:
                    remote.sse = remote.said_to_be_sse  # It may have moved on to Streamable HTTP.
                if response.status != 200 or response.content_type != EVENT_STREAM:
                    raise remote.refused(response)
                async for event in events_in(response, remote.limit):
                    if event.kind == b"endpoint" and not self._endpoint.done():
                        self._endpoint.set_result(remote.resolve(remote.url, event.data.decode(errors="replace")))
                    elif event.kind == b"message" and isinstance(message := decoded(event.data), dict):
                        self._sort(message)
        except HostError as error:
            failure = error
        except NETWORK_ERRORS as error:
            failure = remote.broke(error)
        finally:
            waiters: list[asyncio.Future[Any]] = [self._endpoint, *self._waiting.values()]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(failure)

    def _sort(self, message: Json) -> None:
        waiter = self._waiting.get(message["id"]) if wire.is_id(message.get("id")) else None
        if "method" in message or waiter is None or waiter.done():
            self._deliver(message, None)
        else:
            waiter.set_result(message)

    async def listen(self) -> bool:
        """Its one stream is already being read, and the session ends with it."""
        await asyncio.wait([self._reader])
        return True

    async def close(self) -> None:
        self._reader.cancel()
