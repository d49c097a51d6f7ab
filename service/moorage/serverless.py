"""An ASGI application for platforms that may start a process for each request.

    app = moorage.serverless.application("billing.server:mcp")

It needs no lifespan events, no writable disk and no other process. So it opens no sessions: each request stands alone.
"""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send

from moorage import logs
from moorage.access.gate import Gate
from moorage.cluster.node import Node
from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.host import Host
from moorage.fronts.http.app import App
from moorage.protocol.errors import StartError
from moorage.store.alone import Alone
from moorage.telemetry.setup import Telemetry


def application(reference: str) -> ASGIApp:
    """`reference` is the `module:attr` of a Python server that keeps no state between calls."""
    settings = Settings.load(transport="http")
    logs.configure(settings)
    if settings.public_url is None:
        raise StartError("Set MOORAGE_PUBLIC_URL to the address that clients use.")
    if not Gate(settings).is_closed and settings.auth != "off":
        raise StartError("Refusing to serve without auth. Set MOORAGE_KEYS or MOORAGE_OAUTH_ISSUER.")
    running: dict[asyncio.AbstractEventLoop, tuple[App, Telemetry]] = {}

    def start() -> tuple[App, Telemetry]:
        host = Host(settings)
        host.start([ServerSpec("server", python=reference, isolation="stateless", default=True)])
        node, telemetry = Node(host, Alone()), Telemetry(host)
        node.peers.start()
        node.take_work()
        return App(node, telemetry, {}, opens_sessions=False), telemetry

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if (loop := asyncio.get_running_loop()) not in running:  # Some platforms make a loop for each request.
            running.clear()
            running[loop] = start()
        serve, telemetry = running[loop]
        await serve(scope, receive, send)
        telemetry.flush()  # The process may be frozen now.

    return app
