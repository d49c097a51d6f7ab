"""The ASGI application: finds the server and the front that a request is for."""

import logging

from starlette.types import Receive, Scope, Send

from moorage.access.gate import Gate
from moorage.access.keys import Keys
from moorage.cluster.node import Node
from moorage.fronts.http import pages, sse
from moorage.fronts.http.events import EVENT_STREAM
from moorage.fronts.http.exchange import Exchange, Gone
from moorage.fronts.http.forwarding import Elsewhere, Forwarding
from moorage.fronts.http.placement import Placement
from moorage.fronts.http.stateless import Stateless
from moorage.fronts.http.streamable import SESSION_HEADER, Streamable, unsupported_version
from moorage.protocol import wire
from moorage.protocol.errors import INTERNAL_ERROR, HostError, quoted
from moorage.servers.base import Server

log = logging.getLogger(__name__)

_ENDPOINTS = {"mcp": ("POST", "GET", "DELETE"), "sse": ("GET",), "messages": ("POST",)}
_SESSION_VERSIONS = {version.encode() for version in wire.SESSION_VERSIONS}
_MODERN_VERSION = wire.MODERN_VERSION.encode()


class App:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._host = host = node.host
        self.forwarding = Forwarding(node.peers, self._handle)
        self._placement = Placement(node, self.forwarding)
        self._gate = Gate(host.settings, Keys(host.settings))
        self._prefix = host.settings.path_prefix
        self._stateless = Stateless(host)
        self._streamable = Streamable(node)
        self._sse = sse.Sse(host)
        host.chores.append(self._follow_keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(Exchange(scope, receive, send))

    async def _handle(self, exchange: Exchange) -> None:
        try:
            await self._route(exchange)
        except HostError as refusal:
            log.debug("Refused with %d: %s", refusal.status, refusal, extra={"fields": {"call": exchange.request_id}})
            await exchange.refuse(refusal)
        except Gone:
            pass
        except Elsewhere:
            raise
        except Exception:
            log.exception("A request failed inside Moorage", extra={"fields": {"call": exchange.request_id}})
            if not exchange.responded:
                problem = "Moorage failed on this request. Its log has the details, under this request id."
                await exchange.refuse(HostError(500, problem, code=INTERNAL_ERROR))

    async def _route(self, exchange: Exchange) -> None:
        path = exchange.path
        if self._prefix and f"{path}/".startswith(f"{self._prefix}/"):  # A proxy may strip it, or not.
            path = path.removeprefix(self._prefix)
        exchange.path = path = path.rstrip("/")
        folder, _, endpoint = path.rpartition("/")
        if not path and exchange.names(EVENT_STREAM) and exchange.scope["method"] == "GET":
            endpoint = "sse"
        if endpoint not in _ENDPOINTS:
            await self._route_other(exchange)
            return
        self._gate.check_names(exchange.headers)
        exchange.caller = self._gate.identify(exchange.headers)
        catalog = self._host.catalog
        server = catalog.servers.get(folder[1:]) if folder else catalog.default
        if server is None:
            raise self._not_found(exchange)
        if server.auth is None:
            await self._serve(exchange, server, endpoint)
        else:
            await self._serve_guarded(exchange, server, endpoint)

    async def _serve_guarded(self, exchange: Exchange, server: Server, endpoint: str) -> None:
        auth = server.auth
        assert auth

        async def proceed(scope: Scope, receive: Receive, send: Send) -> None:
            exchange.scope = scope
            exchange.caller += f"/{auth.principal(scope)}"
            await self._serve(exchange, server, endpoint)

        await auth.guard(exchange.scope, exchange.receive, exchange.send, proceed)

    async def _serve(self, exchange: Exchange, server: Server, endpoint: str) -> None:
        method = exchange.scope["method"]
        if method not in (allowed := _ENDPOINTS[endpoint]):
            advice = " For Streamable HTTP, use /mcp." if endpoint == "sse" else ""
            methods = ", ".join(allowed)
            raise HostError(405, f"/{endpoint} takes only {methods}.{advice}", headers={"allow": methods})
        session_id = sse.session_id_of(exchange) if endpoint == "messages" else None
        value = await exchange.read_json(self._host.settings.max_body_bytes) if method == "POST" else None
        modern = endpoint == "mcp" and _is_modern(exchange, value)
        if endpoint == "mcp" and not modern and not (type(value) is dict and value.get("method") == "initialize"):
            session_id = exchange.header(SESSION_HEADER)

        placement = self._placement
        if not placement.is_plainly_here(server, session_id, value) and await placement.send_away(
            exchange, server, session_id, value, modern=modern
        ):
            return
        if modern:
            await self._stateless.post(exchange, server, wire.check(value))
        elif endpoint == "sse":
            await self._sse.get(exchange, server)
        elif endpoint == "messages":
            await self._sse.post(exchange, server, session_id or "", value)
        elif method == "POST":
            await self._streamable.post(exchange, server, value)
        elif method == "GET":
            await self._streamable.get(exchange, server)
        else:
            await self._streamable.delete(exchange, server)

    async def _route_other(self, exchange: Exchange) -> None:
        host, path = self._host, exchange.path
        reading = exchange.scope["method"] in ("GET", "HEAD")
        # Load balancers ask for these two by address, so they pass without the Host check.
        if reading and path == "/health":
            await pages.health(host, exchange)
            return
        if reading and path == "/ready":
            await pages.ready(self._node, exchange, detailed=self._gate.admits(exchange.headers))
            return
        self._gate.check_names(exchange.headers)
        if reading and not path:
            await pages.welcome(host, exchange, needs_key=self._gate.keys.required)
            return
        for server in host.catalog.servers.values():
            if server.auth and server.auth.serves(exchange.scope["path"]):
                await server.auth.public(exchange.scope, exchange.receive, exchange.send)
                return
        raise self._not_found(exchange)

    def _not_found(self, exchange: Exchange) -> HostError:
        catalog, base = self._host.catalog, exchange.base_url(self._host.settings)
        endpoints = [f"{base}/mcp"] if catalog.default else []
        if len(catalog.servers) > 1 and self._gate.admits(exchange.headers):
            endpoints += [f"{base}/{name}/mcp" for name in catalog.servers]
        advice = f"Use {' or '.join(endpoints)}." if endpoints else "Use /NAME/mcp, with a server's name."
        return HostError(404, f"Nothing is served at {quoted(exchange.path)}. {advice}", data={"endpoints": endpoints})

    def _follow_keys(self) -> None:
        keys = self._gate.keys
        before, was_required = keys.callers, keys.required
        keys.refresh()
        if keys.required and (keys.callers != before or not was_required):
            valid = {name for digest, name in keys.callers.items() if digest in before}
            self._host.end_work_of(lambda caller: caller.partition("/")[0] not in valid, "its key is no longer valid")


def _is_modern(exchange: Exchange, value: object) -> bool:
    """Raises HostError for a request of neither era."""
    version = exchange.headers.get(b"mcp-protocol-version")
    if version is None:
        # The stateless front then tells it which header is missing.
        return SESSION_HEADER not in exchange.headers and _has_envelope(value)
    if version in _SESSION_VERSIONS:
        return False
    if version != _MODERN_VERSION and not _has_envelope(value):
        raise unsupported_version(version.decode("latin-1"))
    if exchange.scope["method"] != "POST":
        problem = "Protocol version 2026-07-28 has only POST. For notifications, call subscriptions/listen."
        raise HostError(405, problem, headers={"allow": "POST"})
    return True


def _has_envelope(message: object) -> bool:
    meta = wire.member(wire.member(message, "params"), "_meta")
    return wire.VERSION_KEY in meta and isinstance(message, dict) and message.get("method") != "initialize"
