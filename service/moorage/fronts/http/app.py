"""The ASGI application: finds the server and the front that a request is for."""

import logging

from starlette.types import Receive, Scope, Send

from moorage.access.gate import Caller
from moorage.cluster.node import Node
from moorage.fronts.http import cors, probe, sse
from moorage.fronts.http.door import Door
from moorage.fronts.http.events import EVENT_STREAM
from moorage.fronts.http.exchange import Exchange
from moorage.fronts.http.forwarding import Elsewhere, Forwarding
from moorage.fronts.http.pages import Page, Pages
from moorage.fronts.http.placement import Placement
from moorage.fronts.http.stateless import Stateless, is_modern
from moorage.fronts.http.streamable import SESSION_HEADER, Streamable
from moorage.fronts.http.uploads import Gone, Uploads
from moorage.protocol import wire
from moorage.protocol.errors import HostError, our_fault
from moorage.servers.base import Server
from moorage.telemetry import metrics
from moorage.telemetry.setup import Telemetry

log = logging.getLogger(__name__)

_ENDPOINTS = {"mcp": ("POST", "GET", "DELETE"), "sse": ("GET",), "messages": ("POST",), "probe": ("GET",)}


def _cost_of(value: object) -> int:
    """Against the caller's rate. What a call under way needs in order to end is free."""
    if type(value) is list and 0 < len(value) <= wire.MAX_BATCH:
        return sum(_cost_of(item) if type(item) is dict else 1 for item in value)
    if type(value) is not dict or not value:
        return 1
    return "method" in value and ("id" in value or value["method"] != wire.CANCELLED)


class App:
    def __init__(
        self, node: Node, telemetry: Telemetry, for_operators: dict[str, Page], *, opens_sessions: bool = True
    ) -> None:
        self._host = host = node.host
        self._traces = telemetry.traces
        self._prefix = host.settings.path_prefix
        self._door = Door(host)
        self._pages = Pages(host, self._door, node.unready, for_operators)
        self._uploads = Uploads(host)
        self.forwarding = Forwarding(node.peers, self._handle)
        self._placement = Placement(node, self.forwarding, telemetry)
        self._stateless = Stateless(host)
        self._streamable = Streamable(node, opens_sessions=opens_sessions)
        self._endpoints = _ENDPOINTS if opens_sessions else {"mcp": ("POST",), "probe": ("GET",)}
        self._sse = sse.Sse(host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(Exchange(scope, receive, send))

    async def _handle(self, exchange: Exchange) -> None:
        try:
            await self._route(exchange)
        except HostError as refusal:
            await exchange.refuse(refusal)
        except Gone:
            pass
        except Elsewhere:
            raise
        except Exception:
            log.exception("A request failed inside Moorage", extra={"fields": {"call": exchange.request_id}})
            if not exchange.responded:
                await exchange.refuse(our_fault())

    async def _route(self, exchange: Exchange) -> None:
        door, headers, path = self._door, exchange.headers, exchange.path
        # A proxy may strip the prefix, or not. One that is named like an endpoint is that endpoint when it is alone.
        if self._prefix and f"{path}/".startswith(f"{self._prefix}/") and path.strip("/") not in _ENDPOINTS:
            path = path.removeprefix(self._prefix)
        exchange.path = path = path.rstrip("/")
        if not exchange.forwarded:
            if path not in ("/health", "/ready"):
                door.network.check_address(exchange.scope)
            if (origin := headers.get(b"origin")) and door.network.shares_with(origin):
                cors.share(exchange, origin)
                if exchange.scope["method"] == "OPTIONS":
                    await cors.answer_preflight(exchange)
                    return
        folder, _, endpoint = path.rpartition("/")
        if not path and exchange.names(EVENT_STREAM) and exchange.scope["method"] == "GET":
            endpoint = "sse"
        if endpoint not in self._endpoints or "/.well-known/" in path:  # No server's name starts with a dot.
            await self._pages.serve(exchange)
            return
        door.network.check_names(headers)
        caller = door.gate.recognise(headers) or await door.identify(exchange)
        exchange.caller = caller.name
        server = door.server_for(exchange, caller, folder[1:])
        if server.auth is None:
            await self._receive(exchange, caller, server, endpoint)
        else:
            await self._receive_guarded(exchange, caller, server, endpoint)

    async def _receive_guarded(self, exchange: Exchange, caller: Caller, server: Server, endpoint: str) -> None:
        auth = server.auth
        assert auth

        async def proceed(scope: Scope, receive: Receive, send: Send) -> None:
            exchange.scope = scope
            exchange.caller += f"/{auth.principal(scope)}"
            await self._receive(exchange, caller, server, endpoint)

        await auth.guard(exchange.scope, exchange.receive, exchange.send, proceed)

    async def _receive(self, exchange: Exchange, caller: Caller, server: Server, endpoint: str) -> None:
        method = exchange.scope["method"]
        if method not in (allowed := self._endpoints[endpoint]):
            advice = " For Streamable HTTP, use /mcp." if endpoint == "sse" else ""
            methods = ", ".join(allowed)
            raise HostError(405, f"/{endpoint} takes only {methods}.{advice}", headers={"allow": methods})
        session_id = sse.session_id_of(exchange) if endpoint == "messages" else None
        keys = self._door.gate.keys.callers
        value = await self._uploads.read_json(exchange) if method == "POST" else None
        if self._door.gate.keys.callers is not keys and not caller.token:  # Its key may have been revoked since.
            await self._door.identify(exchange)
        message: wire.Json = value if type(value) is dict else {}
        front = "sse" if endpoint != "mcp" else "stateless" if is_modern(exchange, message) else "sessions"
        if front == "sessions" and message.get("method") != "initialize":
            session_id = exchange.header(SESSION_HEADER)
        exchange.traffic = metrics.traffic(server.name, front)

        if not exchange.forwarded and (cost := _cost_of(value)):
            self._host.rates.spend(exchange.caller, cost, exchange.started)
        if caller.token:
            self._door.ask_for_scope(exchange, caller, server, message)
        if endpoint == "probe":
            await probe.serve(self._host, exchange)
        elif self._traces and self._is_sampled(exchange, message):
            await self._serve_traced(exchange, server, front, session_id, value)
        else:
            await self._serve(exchange, server, front, session_id, value)

    def _is_sampled(self, exchange: Exchange, message: wire.Json) -> bool:
        assert self._traces
        if exchange.forwarded:
            if exchange.trace:
                self._traces.arrive(exchange.trace)
            return False
        return "id" in message and message.get("method", wire.LISTEN) != wire.LISTEN and self._traces.wants_another()

    async def _serve_traced(
        self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object
    ) -> None:
        assert self._traces

        async def proceed(send: Send) -> None:
            exchange.send, exchange.trace = send, self._traces.current() if self._traces else ""
            try:
                await self._serve(exchange, server, front, session_id, value)
            except HostError as refusal:
                await exchange.refuse(refusal)

        meta = wire.member(wire.member(value, "params"), "_meta")
        await self._traces.request(exchange.scope, exchange.path, exchange.receive, exchange.send, meta, proceed)

    async def _serve(
        self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object
    ) -> None:
        placement, method = self._placement, exchange.scope["method"]
        if not placement.is_plainly_here(server, session_id, value) and await placement.send_away(
            exchange, server, session_id, value, modern=front == "stateless"
        ):
            return
        if method == "POST":
            exchange.traffic.received(len(exchange.body))
            if front == "stateless":
                await self._stateless.post(exchange, server, wire.check(value))
            elif front == "sessions":
                await self._streamable.post(exchange, server, value)
            else:
                await self._sse.post(exchange, server, session_id or "", value)
        elif method == "DELETE":
            await self._streamable.delete(exchange, server)
        else:
            with self._host.router.stream_of(exchange.caller):
                await (self._sse if front == "sse" else self._streamable).get(exchange, server)
