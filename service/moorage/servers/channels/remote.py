"""A remote server as a channel. A message is sent again only where the remote has said that it did not run."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine
from typing import Any

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH

from moorage.config.targets import ServerSpec
from moorage.protocol import wire
from moorage.protocol.errors import METHOD_NOT_FOUND, HostError, failed
from moorage.protocol.paging import all_tools
from moorage.protocol.wire import Json
from moorage.servers.channels.base import Channel, Receiver
from moorage.servers.channels.http import NETWORK_ERRORS, Remote
from moorage.servers.channels.links import (
    MAX_RETRY_SECONDS,
    NOT_SPOKEN_HERE,
    Forgotten,
    Rejected,
    SseLink,
    StreamableLink,
)

MAX_SETUP = 10_000
_FAILURES = (HostError, Rejected, Forgotten, ValueError, *NETWORK_ERRORS)


class RemoteChannel(Channel):
    def __init__(self, remote: Remote, spec: ServerSpec) -> None:
        super().__init__(spec)
        self._remote = remote
        self._headers = {name.lower(): value for name, value in spec.headers.items()}
        self._link: StreamableLink | SseLink | None = None
        self._listener: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[int, tuple[asyncio.Task[None], bool]] = {}
        self._setup: dict[str, Json] = {}  # What a new session must be told again, the handshake first.
        self._mirrors: dict[str, dict[tuple[str, ...], str]] = {}
        self._turn = asyncio.Lock()  # Held by a handshake, which nothing may overtake.
        self._running = asyncio.Event()
        self._closed = asyncio.Event()

    async def run(self, receiver: Receiver) -> str:
        self._receiver = receiver
        self._running.set()
        await self._closed.wait()
        return "was stopped"

    def close(self) -> None:
        self._closed.set()

    async def clean_up(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._link:
            await self._link.close()

    def send(self, message: Json) -> None:
        method = message.get("method")
        if method == wire.CANCELLED and (request := self._requests.get(message["params"]["requestId"])):
            task, modern = request
            task.cancel()
            if modern:
                return  # Closing the response is the cancellation.
        task = self._spawn(self._carry(message))
        if method and "id" in message:
            self._requests[message["id"]] = task, _is_modern(message)
            task.add_done_callback(lambda _: self._requests.pop(message["id"]))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _carry(self, message: Json) -> None:
        await self._running.wait()
        try:
            if _is_modern(message):
                answer = await self._exchange_modern(message)
            else:
                answer = await self._exchange_in_session(message)
        except _FAILURES as error:
            failure = self._explain(error)
            if wire.is_request(message):
                self._receiver.fail_request(message["id"], failure)
            else:
                self.chatter.log(logging.WARNING, "A message was not delivered: %s", failure)
        else:
            if answer:
                self._receiver.receive(answer)

    def _explain(self, error: Exception) -> HostError:
        if isinstance(error, HostError):
            return error
        if isinstance(error, Rejected):
            return error.failure
        if isinstance(error, Forgotten):
            return failed(502, f'Server "{self._remote.name}" keeps forgetting its session. Has it several workers?')
        if isinstance(error, NETWORK_ERRORS):
            return self._remote.broke(error)
        return failed(400, "The call's method or name cannot be sent in an HTTP header.")

    def _new_link(self) -> StreamableLink | SseLink:
        if self._remote.sse:
            return SseLink(self._remote, self._headers, self._receiver.receive, self._spawn)
        return StreamableLink(self._remote, self._headers, self._receiver.receive, self._turned_away)

    def _turned_away(self) -> None:
        if self.on_turned_away:
            self.on_turned_away()

    async def _exchange_in_session(self, message: Json) -> Json | None:
        method = message.get("method")
        if method is None and self._link:
            return await self._link.exchange(message, {})  # An answer that a handshake may be waiting for.
        async with self._turn:
            if method in ("initialize", "notifications/initialized"):
                self._setup[method] = message
                return await self._shake_hands(message)
            link = self._link or await self._renew()
        try:
            answer = await link.exchange(message, {})
        except Forgotten:
            async with self._turn:
                link = self._link if self._link and self._link is not link else await self._renew()
            answer = await link.exchange(message, {})
        if answer and "result" in answer:
            self._remember(message)
        return answer

    def _remember(self, message: Json) -> None:
        uri = str(wire.member(message, "params").get("uri"))
        if message["method"] == "logging/setLevel":
            self._setup[message["method"]] = message
        elif message["method"] == "resources/subscribe" and len(self._setup) < MAX_SETUP:
            self._setup[f"uri {uri}"] = message
        elif message["method"] == "resources/unsubscribe":
            self._setup.pop(f"uri {uri}", None)

    async def _shake_hands(self, message: Json) -> Json | None:
        if message["method"] != "initialize":
            if self._link:
                await self._link.exchange(message, {})
                self._listener = self._listener or self._spawn(self._listen(self._link))
            return None
        try:
            return await self._open(self._new_link(), message)
        except Rejected as rejection:
            if rejection.status not in NOT_SPOKEN_HERE:
                raise
            # The specification's way to recognise a server that has only HTTP+SSE.
            link = SseLink(self._remote, self._headers, self._receiver.receive, self._spawn)
            try:
                answer = await self._open(link, message)
            except HostError:
                raise rejection from None
            self._remote.sse = True
            return answer

    async def _open(self, link: StreamableLink | SseLink, handshake: Json) -> Json | None:
        try:
            answer = await link.exchange(handshake, {})
        except _FAILURES:
            await link.close()
            raise
        self._link = link
        return answer

    async def _listen(self, link: StreamableLink | SseLink) -> None:
        """A subscriber may never send another message, so a session that is lost is opened again for it."""
        if not await link.listen():
            return
        self._listener, pause = None, 0.5
        while any(key.startswith("uri ") for key in self._setup):
            await asyncio.sleep(pause := min(2 * pause, MAX_RETRY_SECONDS))
            async with self._turn:
                if self._link in (None, link):
                    with contextlib.suppress(*_FAILURES):
                        await self._renew()
                if self._link:
                    return

    async def _renew(self) -> StreamableLink | SseLink:
        self.chatter.log(logging.WARNING, "It forgot its session, so we open another")
        await self._drop_link()
        try:
            for method, message in list(self._setup.items()):
                if method in ("initialize", "notifications/initialized"):
                    await self._shake_hands(message)
                elif self._link:
                    await self._link.exchange(message, {})
        except BaseException:
            await self._drop_link()  # A session that is half set up is of no use. The next message begins again.
            raise
        if self._link is None:
            raise Forgotten
        return self._link

    async def _drop_link(self) -> None:
        if self._listener:
            self._listener.cancel()
        if isinstance(self._link, SseLink):
            await self._link.close()
        self._link = self._listener = None

    async def _exchange_modern(self, message: Json) -> Json | None:
        unknown = wire.error_reply(message["id"], {"code": METHOD_NOT_FOUND, "message": "Method not found"})
        if self._remote.sse:
            self._turned_away()
            return unknown
        link = self._new_link()
        try:
            answer = await link.exchange(message, self._mirror(message))
        except Rejected as rejection:
            # Servers of the sessions era turn this away with all sorts of statuses, which mean no more than that.
            if message["method"] == "server/discover" and rejection.status not in (401, 403, 429):
                return unknown
            raise
        if message["method"] == "tools/call" and wire.member(answer, "error").get("code") == HEADER_MISMATCH:
            with contextlib.suppress(Rejected):
                await self._learn_mirrors(link, message)
            answer = await link.exchange(message, self._mirror(message))
        return answer

    def _mirror(self, message: Json) -> dict[str, str]:
        """The headers that repeat parts of a 2026-07-28 request."""
        method, params = message["method"], message["params"]
        headers = {"mcp-protocol-version": wire.MODERN_VERSION, "mcp-method": method}
        name = params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId"))
        if isinstance(name, str):
            headers["mcp-name"] = inbound.encode_header_value(name)
            if method == "tools/call" and name in self._mirrors:
                headers |= inbound.mcp_param_headers(self._mirrors[name], wire.member(params, "arguments"))
        return headers

    async def _learn_mirrors(self, link: StreamableLink | SseLink, cause: Json) -> None:
        async def page_for(params: Json) -> Json:
            request = wire.request(cause["id"], "tools/list", params)
            return wire.member(await link.exchange(request, self._mirror(request)), "result")

        tools = await all_tools(cause["params"]["_meta"], page_for) or {}
        self._mirrors |= {name: inbound.x_mcp_header_map(tool.get("inputSchema")) for name, tool in tools.items()}


def _is_modern(message: Json) -> bool:
    meta = wire.member(wire.member(message, "params"), "_meta")
    return "id" in message and wire.VERSION_KEY in meta and message.get("method") != "initialize"
