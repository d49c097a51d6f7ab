"""A uvicorn worker that drains before it stops listening.

uvicorn's own shutdown closes the listener first, after which the answers, cancellations and resumed streams that
accepted calls depend on could not arrive.
"""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, Any

from gunicorn.arbiter import Arbiter  # type: ignore[import-untyped]
from uvicorn_worker import UvicornWorker  # type: ignore[import-untyped]

from moorage import logs
from moorage.cluster.node import Node, open_store
from moorage.config import env_file
from moorage.config.targets import endpoint_of
from moorage.core.host import Host
from moorage.lifetime import contain_forks, exit_soon, handle_signals
from moorage.process.connection import Connection
from moorage.process.listening import Listening
from moorage.process.orders import RETIRE, TAKE_WORK, Brief, write_edition, write_report
from moorage.process.stalls import StallWatch
from moorage.telemetry.setup import Telemetry
from moorage.telemetry.watch import Watch

if TYPE_CHECKING:
    from moorage.fronts.http.app import App

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5  # For clients to read the last answers.
LAME_DUCK_SECONDS = 2  # For a proxy to stop using its connections to us.
JOIN_SECONDS = 2  # A new worker leaves requests to the others until it has reached the store, for at most so long.
STEP_SECONDS = 0.05
REUSED_BLOCK_BYTES = 16 * 1024 * 1024


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: dict[str, Any] = {  # noqa: RUF012
        "loop": "uvloop",
        "http": Connection,
        "ws": "none",
        "interface": "asgi3",
        "lifespan": "off",
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "timeout_graceful_shutdown": FLUSH_SECONDS,
        "reset_contextvars": True,
    }
    _deadline: float | None = None
    _retired = False
    _terminated = False

    async def _serve(self) -> None:
        brief: Brief = self.app.brief
        logs.configure(brief.settings)
        # Until it is booted a failure stops the service, where gunicorn would retry it for ever.
        self.booted = not brief.first_start
        self._brief, self._takes_work = brief, not brief.candidate
        handle_signals(self._obey, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, RETIRE, TAKE_WORK)
        contain_forks(self.sockets[0].getsockname()[1])

        env_file.fill(brief.source.variables)
        gc.disable()  # Imports make many objects and no garbage.
        host = Host(brief.settings, leased=True)
        host.start(brief.source.read(), brief.source.policy)
        telemetry = Telemetry(host)
        host.chores.append(lambda: write_edition(brief) if brief.source.on_change(host.configure) else None)
        node = Node(host, open_store(brief.settings, brief.run_dir))
        await asyncio.sleep(0)  # Children start while the imports below run.
        from moorage import console
        from moorage.fronts.http.app import App
        from moorage.fronts.http.pages import metrics_page

        watch = Watch(node, brief.run_dir, self.age)
        pages = {"/metrics": metrics_page(watch.snapshots), **console.pages(host, watch.snapshots, brief.run_dir)}
        self.config.app = app = App(node, telemetry, pages)
        node.peers.start()
        gc.freeze()
        gc.set_threshold(20_000)  # By default it would run every few calls, over objects that free themselves.
        gc.enable()
        # glibc maps each large block afresh, at a fault for every page, until it has seen a larger one freed.
        bytes(REUSED_BLOCK_BYTES)

        self._listening = Listening(self.config, [listener.sock for listener in self.sockets])
        self._stalls = StallWatch()
        try:
            await self._work(node)
            await self._drain(node, app)
        finally:
            await self._listening.stop()
            await host.stop()
            await self._flush(app)
            await node.leave()
            watch.publish()
            await telemetry.stop()
        status = Arbiter.WORKER_BOOT_ERROR if not self.booted and self._deadline is None else 0
        exit_soon(status)
        if status:
            sys.exit(status)

    def _obey(self, order: int) -> None:
        if order == TAKE_WORK:
            self._takes_work = True
            return
        self._retired |= order == RETIRE
        self._terminated |= order != RETIRE
        gracefully = order in (RETIRE, signal.SIGTERM)
        deadline = time.monotonic() + (self._brief.settings.drain_limit if gracefully else 0)
        self._deadline = min(deadline, self._deadline or deadline)

    async def _work(self, node: Node) -> None:
        """Until it is told to stop, or it turns out at the first start that nothing could ever be served."""
        reported, announced, joined, began = None, False, False, time.monotonic()
        while self._deadline is None or (self._retired and self._awaits_successor(node)):
            servers = node.host.catalog.servers.values()
            if not self.booted and all(server.fatal for server in servers):
                return
            if self._takes_work and node.peers.standing == "starting":
                node.take_work()
            joined = joined or node.peers.is_connected or time.monotonic() - began > JOIN_SECONDS
            await self._listening.accept(self._takes_work and joined)
            if not announced and joined and node.unready() is None:
                announced = self.booted = True
                base = node.host.settings.base_url
                urls = [endpoint_of(server.name, base, among=len(servers)) for server in servers]
                log.info("Serving at %s", ", ".join(urls))
            if os.getppid() != self.ppid:
                log.warning("The master process has gone")
                self._obey(signal.SIGTERM)
            elif self.booted and node.peers.is_connected and all(server.state != "starting" for server in servers):
                working = {server.name: server.state == "ready" for server in servers}
                if working != reported:
                    with contextlib.suppress(OSError):  # On a full disk it goes on serving, and tries again.
                        write_report(self._brief, working)
                        reported = working
            await self._step()

    def _awaits_successor(self, node: Node) -> bool:
        """The new workers were told to take work just as we were told to retire."""
        began = (self._deadline or 0) - self._brief.settings.drain_limit
        return not node.peers.successor() and not self._terminated and time.monotonic() - began < LAME_DUCK_SECONDS

    async def _step(self) -> None:
        self._stalls.beat()
        await asyncio.sleep(STEP_SECONDS)

    async def _drain(self, node: Node, app: "App") -> None:
        host, began = node.host, time.monotonic()
        if host.calls:
            log.info("Draining: waiting for %d calls to finish", len(host.calls))
        while True:
            # Once the whole service is stopping, the new workers may exit first, and somebody must listen.
            await self._listening.accept(self._takes_work and (self._terminated or not self._retired))
            done = node.drain_step() and not app.forwarding.carried
            app.forwarding.wind_down()
            if self._retired or node.peers.successor():
                self._listening.retire_connections()
                done &= time.monotonic() - began > LAME_DUCK_SECONDS
            if done or time.monotonic() >= (self._deadline or 0):
                break
            await self._step()
        host.abandon_calls("the server shut down before it finished (see MOORAGE_DRAIN_SECONDS)")

    async def _flush(self, app: "App") -> None:
        deadline = time.monotonic() + FLUSH_SECONDS
        while app.visits.open and time.monotonic() < deadline:
            await self._step()
