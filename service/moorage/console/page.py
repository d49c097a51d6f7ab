"""The console's two responses: a page that holds its own style and scripts, and the data that it polls."""

import asyncio
import base64
import functools
import hashlib
import time
from importlib import resources
from pathlib import Path
from string import Template

from moorage.console.history import History
from moorage.console.report import report
from moorage.core.host import Host
from moorage.fronts.http.exchange import JSON, Exchange, Header
from moorage.fronts.http.pages import NO_STORE, Page
from moorage.protocol import wire
from moorage.telemetry.snapshots import Snapshots

_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@functools.cache
def _document() -> tuple[bytes, list[Header]]:
    style, script = _asset("console.css"), "".join(map(_asset, ("text.js", "chart.js", "console.js")))
    # With Trusted Types on and no policy allowed, the browser refuses to parse any string as HTML.
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    headers = [(b"content-type", b"text/html; charset=utf-8"), (b"content-security-policy", policy.encode())]
    page = Template(_asset("console.html")).substitute(style=style, script=script)
    return page.encode(), [*headers, NO_STORE, _NO_SNIFFING]


def pages(host: Host, snapshots: Snapshots, run_dir: Path) -> dict[str, Page]:
    history, settings = History(snapshots, run_dir), host.settings
    host.chores.append(history.tick)

    def gather(base_url: str, needs_key: bool) -> bytes:
        earlier = history.read()  # First, so that no sample is ahead of the snapshot.
        return wire.encode(
            report(
                snapshots.latest(),
                earlier,
                now=time.time(),
                base_url=base_url,
                needs_key=needs_key,
                call_timeout=settings.call_timeout_seconds,
            )
        )

    async def document(exchange: Exchange) -> None:
        await exchange.respond(200, *_document())

    async def data(exchange: Exchange) -> None:
        # An operator who got in without credentials shows that nobody needs any.
        shown = b"authorization" in exchange.headers or b"x-api-key" in exchange.headers
        body = await asyncio.to_thread(gather, exchange.base_url(settings), shown and settings.auth != "off")
        await exchange.respond(200, body, (JSON, NO_STORE, _NO_SNIFFING))

    return {"/console": document, "/console/data": data}
