"""What is served besides MCP: health, readiness, and the page that tells a person how to connect."""

import html
import time
from importlib import resources
from string import Template

from moorage import __version__
from moorage.cluster.node import Node
from moorage.core.host import Host
from moorage.fronts.http.exchange import JSON, Exchange
from moorage.protocol import wire

_NO_STORE = (b"cache-control", b"no-store")
_PAGE_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'"),
    _NO_STORE,
)


async def health(host: Host, exchange: Exchange) -> None:
    report = {
        "status": "ok",
        "service": "moorage",
        "version": __version__,
        "transport": "http",
        "uptime": round(time.monotonic() - host.started, 3),
        "activeSessions": len(host.sessions),
    }
    await exchange.respond(200, wire.encode(report), (JSON, _NO_STORE))


async def ready(node: Node, exchange: Exchange, *, detailed: bool) -> None:
    """Servers' names and problems are only for those who may call them."""
    reason = node.unready()
    report: wire.Json = {"status": reason or "ready"}
    if detailed:
        report["servers"] = {name: server.status() for name, server in node.host.catalog.servers.items()}
    await exchange.respond(503 if reason else 200, wire.encode(report), (JSON, _NO_STORE))


async def welcome(host: Host, exchange: Exchange, *, needs_key: bool) -> None:
    base = exchange.base_url(host.settings) + ("" if host.catalog.default else "/NAME")
    header = ' --header "Authorization: Bearer KEY"' if needs_key else ""
    notes = [
        "Put your key in place of KEY." if needs_key else "",
        "" if host.catalog.default else "Several servers are hosted here: put one's name in place of NAME.",
    ]
    fields = {"base": base, "header": header, "notes": " ".join(notes), "version": __version__}
    template = Template(resources.files(__package__).joinpath("welcome.html").read_text())
    page = template.substitute({name: html.escape(value) for name, value in fields.items()})
    await exchange.respond(200, page.encode(), _PAGE_HEADERS)
