"""The ASGI application: finds the server and the front that a request is for."""

from functools import partial

from starlette.types import Receive, Scope, Send

from moorage.access.gate import Caller
from moorage.cluster.node import Node
from moorage.fronts.http import cors, probe, sse
from moorage.fronts.http.door import Door
from moorage.fronts.http.events import EVENT_STREAM
from moorage.fronts.http.exchange import Exchange, Rest, finish
from moorage.fronts.http.forwarding import Forwarding
from moorage.fronts.http.pages import Page, Pages
from moorage.fronts.http.placement import Placement
from moorage.fronts.http.stateless import Stateless, is_modern
from moorage.fronts.http.streamable import SESSION_HEADER, Streamable
from moorage.fronts.http.uploads import Uploads
from moorage.fronts.http.visits import Visits
from moorage.protocol import ids, wire
from moorage.protocol.errors import HostError
from moorage.protocol.session import STREAMABLE
from moorage.servers.base import Server
from moorage.telemetry import metrics
from moorage.telemetry.setup import Telemetry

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
        self.forwarding = Forwarding(node)
        self.visits = Visits(node.peers, self.route)
        self._placement = Placement(node, self.forwarding, telemetry)
        self._stateless = Stateless(node)
        self._streamable = Streamable(node, opens_sessions=opens_sessions)
        self._endpoints = _ENDPOINTS if opens_sessions else {"mcp": ("POST",), "probe": ("GET",)}
        self._sse = sse.Sse(host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope)
        exchange.connect(receive, send)
        await exchange.see_through(lambda: self.route(exchange))

    def route(self, exchange: Exchange) -> Rest:
        path = exchange.path
        # A proxy may strip the prefix, or not. One that is named like an endpoint is that endpoint when it is alone.
        if self._prefix and f"{path}/".startswith(f"{self._prefix}/") and path.strip("/") not in _ENDPOINTS:
            path = path.removeprefix(self._prefix)
        exchange.path = path = path.rstrip("/")
        if not exchange.forwarded:
            network = self._door.network
            if path not in ("/health", "/ready"):
                network.check_address(exchange.scope)
            if (origin := exchange.headers.get(b"origin")) and network.shares_with(origin):
                return self._share(exchange, origin)
        return self._find_endpoint(exchange)

    async def _share(self, exchange: Exchange, origin: bytes) -> None:
        cors.share(exchange, origin)
        is_preflight = exchange.scope["method"] == "OPTIONS"
        await finish(cors.answer_preflight(exchange) if is_preflight else self._find_endpoint(exchange))

    def _find_endpoint(self, exchange: Exchange) -> Rest:
        door, path = self._door, exchange.path
        folder, _, endpoint = path.rpartition("/")
        if not path and exchange.names(EVENT_STREAM) and exchange.scope["method"] == "GET":
            endpoint = "sse"
        if endpoint not in self._endpoints or "/.well-known/" in path:  # No server's name starts with a dot.
            return self._pages.serve(exchange)
        door.network.check_names(exchange.headers)
        if caller := door.gate.recognise(exchange.headers):
            return self._admit(exchange, caller, folder[1:], endpoint)
        return self._identify(exchange, folder[1:], endpoint)

    async def _identify(self, exchange: Exchange, name: str, endpoint: str) -> None:
        await finish(self._admit(exchange, await self._door.identify(exchange), name, endpoint))

    def _admit(self, exchange: Exchange, caller: Caller, name: str, endpoint: str) -> Rest:
        exchange.caller = caller.name
        server = self._door.server_for(exchange, caller, name)
        if server.auth is None:
            return self._receive(exchange, caller, server, endpoint)
        return self._receive_guarded(exchange, caller, server, endpoint)

    async def _receive_guarded(self, exchange: Exchange, caller: Caller, server: Server, endpoint: str) -> None:
        auth = server.auth
        assert auth

        async def proceed(scope: Scope, receive: Receive, send: Send) -> None:
            exchange.scope = scope
            exchange.caller += f"/{auth.principal(scope)}"
            await finish(self._receive(exchange, caller, server, endpoint))

        await auth.guard(exchange.scope, exchange.receive, exchange.send, proceed)

    def _receive(self, exchange: Exchange, caller: Caller, server: Server, endpoint: str) -> Rest:
        method = exchange.scope["method"]
        if method not in (allowed := self._endpoints[endpoint]):
            advice = " For Streamable HTTP, use /mcp." if endpoint == "sse" else ""
            methods = ", ".join(allowed)
            raise HostError(405, f"/{endpoint} takes only {methods}.{advice}", headers={"allow": methods})
        session_id = sse.session_id_of(exchange) if endpoint == "messages" else None
        if method == "POST" and not exchange.is_uploaded:
            return self._upload(exchange, caller, server, endpoint)
        value = self._uploads.parse(exchange) if method == "POST" else None
        message: wire.Json = value if type(value) is dict else {}
        front = "sse" if endpoint != "mcp" else "stateless" if is_modern(exchange, message) else STREAMABLE
        if front == STREAMABLE and message.get("method") != "initialize":
            session_id = exchange.header(SESSION_HEADER)
        exchange.traffic = metrics.traffic(server.name, front)

        if not exchange.forwarded and (cost := _cost_of(value)):
            self._host.rates.spend(exchange.caller, cost, exchange.started)
        if caller.token:
            self._door.ask_for_scope(exchange, caller, server, message)
        if endpoint == "probe":
            return probe.serve(self._host, exchange)
        traces = self._traces
        if traces and (exchange.trace or exchange.started >= traces.next_due) and self._is_sampled(exchange, message):
            return self._place_traced(exchange, server, front, session_id, value)
        return self._place(exchange, server, front, session_id, value)

    async def _upload(self, exchange: Exchange, caller: Caller, server: Server, endpoint: str) -> None:
        keys = self._door.gate.keys.callers
        await self._uploads.read(exchange)
        if self._door.gate.keys.callers is not keys and not caller.token:  # Its key may have been revoked since.
            await self._door.identify(exchange)
        await finish(self._receive(exchange, caller, server, endpoint))

    def _is_sampled(self, exchange: Exchange, message: wire.Json) -> bool:
        assert self._traces
        if exchange.forwarded:
            return bool(exchange.trace)
        is_call = "id" in message and message.get("method", wire.LISTEN) != wire.LISTEN
        return is_call and self._traces.wants_another(exchange.started)

    async def _place_traced(
        self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object
    ) -> None:
        traces = self._traces
        assert traces

        async def proceed(send: Send) -> None:
            exchange.send = send
            exchange.join_trace(traces.current())
            await exchange.see_through(lambda: self._place(exchange, server, front, session_id, value))

        if exchange.forwarded:
            traces.arrive(exchange.trace)
            await finish(self._place(exchange, server, front, session_id, value))
        else:
            meta = wire.member(wire.member(value, "params"), "_meta")
            await traces.request(exchange.scope, exchange.path, exchange.receive, exchange.send, meta, proceed)

    def _place(self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object) -> Rest:
        message = value if type(value) is dict else {}
        worker = self._placement.plain_choice(exchange, server, session_id, message, front == "stateless")
        if worker == ids.worker:
            return self._serve(exchange, server, front, session_id, value)
        search = partial(self._search_and_serve, exchange, server, front, session_id, value)
        if worker is None or exchange.in_task or exchange.forwarded:
            return search()
        self.forwarding.send(exchange, worker, search)
        return None

    async def _search_and_serve(
        self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object
    ) -> None:
        message = value if type(value) is dict else {}
        if not await self._placement.send_away(exchange, server, session_id, message, front == "stateless"):
            await finish(self._serve(exchange, server, front, session_id, value))

    def _serve(self, exchange: Exchange, server: Server, front: str, session_id: str | None, value: object) -> Rest:
        if (method := exchange.scope["method"]) != "POST":
            return (
                self._streamable.delete(exchange, server) if method == "DELETE" else self._get(exchange, server, front)
            )
        exchange.traffic.received(len(exchange.body))
        if front == STREAMABLE:
            return self._streamable.post(exchange, server, session_id, value)
        if front == "stateless":
            return self._stateless.post(exchange, server, wire.check(value))
        return self._sse.post(exchange, server, session_id or "", value)

    async def _get(self, exchange: Exchange, server: Server, front: str) -> None:
        with self._host.router.stream_of(exchange.caller):
            await (self._sse if front == "sse" else self._streamable).get(exchange, server)
