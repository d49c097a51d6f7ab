"""What is served besides MCP: health, readiness, OAuth metadata, operators' pages, and how to connect."""

import asyncio
import html
import time
from collections.abc import Awaitable, Callable
from importlib import resources
from string import Template

from moorage import __version__
from moorage.core.host import Host
from moorage.fronts.http.door import Door
from moorage.fronts.http.exchange import JSON, Exchange
from moorage.protocol import wire
from moorage.telemetry.snapshots import Snapshots

Page = Callable[[Exchange], Awaitable[None]]

NO_STORE = (b"cache-control", b"no-store")
_PAGE_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'"),
    NO_STORE,
)


def metrics_page(snapshots: Snapshots) -> Page:
    async def serve(exchange: Exchange) -> None:
        from moorage.telemetry import prometheus

        text = await asyncio.to_thread(prometheus.render, (await snapshots.fresh()).values)
        await exchange.respond(200, text, [(b"content-type", prometheus.CONTENT_TYPE), NO_STORE])

    return serve


class Pages:
    def __init__(
        self, host: Host, door: Door, unready: Callable[[], str | None], for_operators: dict[str, Page]
    ) -> None:
        self._host = host
        self._door = door
        self._unready = unready
        self._for_operators = for_operators

    async def serve(self, exchange: Exchange) -> None:
        path, door = exchange.path, self._door
        reading = exchange.scope["method"] in ("GET", "HEAD")
        # Load balancers and Prometheus ask by address, so these pass without the Host check.
        if reading and path in ("/health", "/ready"):
            await (self._health if path == "/health" else self._ready)(exchange)
            return
        if reading and (page := self._for_operators.get(path)):
            await door.admit_operator(exchange)
            await page(exchange)
            return
        door.network.check_names(exchange.headers)
        if reading and not path:
            await self._welcome(exchange)
            return
        for server in self._host.catalog.servers.values():
            if server.auth and server.auth.serves(exchange.scope["path"]):
                await server.auth.public(exchange.scope, exchange.receive, exchange.send)
                return
        if not (reading and await door.describe_resource(exchange)):
            raise door.not_found(exchange, door.gate.recognise(exchange.headers))

    async def _health(self, exchange: Exchange) -> None:
        report = {
            "status": "ok",
            "service": "moorage",
            "version": __version__,
            "transport": "http",
            "uptime": round(time.monotonic() - self._host.started, 3),
            "activeSessions": len(self._host.sessions),
        }
        await exchange.respond(200, wire.encode(report), (JSON, NO_STORE))

    async def _ready(self, exchange: Exchange) -> None:
        """Servers' names and problems are only for those who may call them."""
        door, reason = self._door, self._unready()
        report: wire.Json = {"status": reason or "ready"}
        if door.network.knows_names(exchange.headers) and (caller := door.gate.recognise(exchange.headers)):
            report["servers"] = {server.name: server.status() for server in door.servers_of(caller)}
        await exchange.respond(503 if reason else 200, wire.encode(report), (JSON, NO_STORE))

    async def _welcome(self, exchange: Exchange) -> None:
        has_default, needs_key = self._host.catalog.default, self._door.gate.keys.required
        notes = [
            "Put your key in place of KEY." if needs_key else "",
            "" if has_default else "Several servers are hosted here: put one's name in place of NAME.",
        ]
        fields = {
            "base": exchange.base_url(self._host.settings) + ("" if has_default else "/NAME"),
            "header": ' --header "Authorization: Bearer KEY"' if needs_key else "",
            "notes": " ".join(notes),
            "version": __version__,
        }
        template = Template(resources.files(__package__).joinpath("welcome.html").read_text())
        page = template.substitute({name: html.escape(value) for name, value in fields.items()})
        await exchange.respond(200, page.encode(), _PAGE_HEADERS)
