"""A uvicorn worker that drains before it stops listening.

uvicorn's own shutdown closes the listener first, after which the answers, cancellations and resumed streams that
accepted calls depend on could not arrive.
"""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import uvicorn
from gunicorn.arbiter import Arbiter  # type: ignore[import-untyped]
from uvicorn_worker import UvicornWorker  # type: ignore[import-untyped]

from moorage import logs
from moorage.access.keys import Keys
from moorage.core.host import Host

if TYPE_CHECKING:
    from moorage.process.master import Application

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5  # For clients to read the last answers.


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The worker handles them.


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: dict[str, Any] = {  # noqa: RUF012
        "loop": "uvloop",
        "http": "httptools",
        "ws": "none",
        "interface": "asgi3",
        "lifespan": "off",
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "timeout_graceful_shutdown": FLUSH_SECONDS,
        "reset_contextvars": True,
    }
    app: "Application"
    _deadline: float | None = None

    async def _serve(self) -> None:
        settings, source = self.app.settings, self.app.source
        logs.configure(settings)
        self.booted = False  # Until then a failure stops the service, where gunicorn would retry it for ever.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop_within, settings.drain_limit)
        for number in (signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(number, self._stop_within, 0)

        gc.disable()  # Imports make many objects and no garbage.
        host = Host(settings)
        host.start(source.read())
        host.chores.append(lambda: source.on_change(host.catalog.apply))
        await asyncio.sleep(0)  # Children start while the imports below run.
        from moorage.fronts.http.app import App

        self.config.app = App(host, Keys(settings))
        gc.freeze()
        gc.enable()

        server = _Server(self.config)
        listening = asyncio.create_task(server.serve(sockets=self.sockets))
        try:
            started = await self._run_until_told_to_stop(host)
            await self._drain(host)
        finally:
            server.should_exit = True
            await listening
            await host.stop()
        if not started:
            sys.exit(Arbiter.WORKER_BOOT_ERROR)

    def _stop_within(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._deadline = min(deadline, self._deadline or deadline)

    async def _run_until_told_to_stop(self, host: Host) -> bool:
        """Returns False if there is nothing that could ever be served."""
        announced = False
        while self._deadline is None:
            servers = host.catalog.servers.values()
            if not announced and all(server.fatal for server in servers):
                return False
            if not announced and host.unready() is None:
                announced = self.booted = True
                base = host.settings.base_url
                urls = [f"{base}/mcp"] if len(servers) == 1 else [f"{base}/{server.name}/mcp" for server in servers]
                log.info("Serving at %s", ", ".join(urls))
            if os.getppid() != self.ppid:
                log.warning("The master process has gone")
                self._stop_within(host.settings.drain_limit)
            await asyncio.sleep(0.1)
        return True

    async def _drain(self, host: Host) -> None:
        if host.calls:
            log.info("Draining: waiting for %d calls to finish", len(host.calls))
        while not host.drain_step() and time.monotonic() < (self._deadline or 0):
            await asyncio.sleep(0.05)
        host.abandon_calls("the server shut down before it finished (see MOORAGE_DRAIN_SECONDS)")
