"""The set of hosted servers, which can change while they run."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.sessions import unknown_session
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, StartError
from moorage.protocol.session import Session
from moorage.servers.base import Publisher, Server

log = logging.getLogger(__name__)

STOP_SECONDS = 10
HANDOVER_SECONDS = 10  # For so long, a session with a call on a changed server may start others there.
EDIT_SECONDS = 10  # How much later another worker may see the same edit.


class Broken(Server):
    """Stands in for a server that could not even be set up, so that status and callers are told why."""

    def __init__(self, spec: ServerSpec, settings: Settings, problem: str) -> None:
        super().__init__(spec, settings)
        self.now_failed(problem, fatal=True)

    async def run(self) -> None:
        """There is nothing to start."""

    def start(self, call: Call) -> None:
        raise self.unavailable()

    def release(self, session: Session) -> None:
        """It has no sessions."""


class Removed(Server):
    """Stands in for a removed server while another worker may be finishing its calls.

    Their answers and cancellations are placed as before, and so get there. Whatever is left to this worker gets 404.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server.spec, server.settings)
        self.auth = server.auth
        self.state, self.fatal = "failed", True
        self.until = time.monotonic() + server.settings.call_timeout_seconds + EDIT_SECONDS

    async def run(self) -> None:
        """There is nothing to start."""

    def unavailable(self, retry_after: int = 5) -> HostError:
        return unknown_session()

    def start(self, call: Call) -> None:
        raise self.unavailable()

    def adopt(self, session: Session) -> None:
        """The copy lasts for one request, which may be a cancellation to tell the other workers of."""
        self._loop.call_soon(session.lose, "its server was removed")

    def release(self, session: Session) -> None:
        """It holds nothing for a session."""


def _build(spec: ServerSpec, settings: Settings, leased: bool, alone: bool) -> Server:
    if f"/{spec.name}" == settings.path_prefix and not alone:
        return Broken(spec, settings, "Its name cannot be told from the path of MOORAGE_PUBLIC_URL. Change either.")
    try:
        # Each kind is imported only if it is used: the SDK alone takes most of a second.
        if spec.python:
            from moorage.servers.python.server import PythonServer

            return PythonServer(spec, settings)
        from moorage.servers.relay.pool import Pool

        return Pool(spec, settings, leased=leased)
    except StartError as error:
        return Broken(spec, settings, str(error))


class Catalog:
    def __init__(
        self, settings: Settings, on_retiring: Callable[[Server], None], on_publish: Publisher, *, leased: bool
    ) -> None:
        self._leased = leased
        self._on_publish = on_publish
        self._settings = settings
        self._on_retiring = on_retiring
        self.servers: dict[str, Server] = {}
        self.default: Server | None = None
        self._running: dict[Server, asyncio.Task[None]] = {}
        self._retiring: set[Server] = set()
        self._removed: list[Removed] = []

    def apply(self, specs: Sequence[ServerSpec]) -> None:
        """Unchanged servers are left alone. A changed or removed one finishes its calls, and then stops.

        Raises StartError, and changes nothing, if a server that has not failed would give way to a hopeless one.
        """
        servers = {}
        for spec in specs:
            server = known = self.servers.get(spec.name)
            if server is None or server.spec != spec or server.fatal:
                server = _build(spec, self._settings, self._leased, alone=len(specs) == 1)
                if known and known.state != "failed" and (problem := server.why_hopeless()):
                    raise StartError(f'Server "{spec.name}": {problem}')
            servers[spec.name] = server
        self._install(servers)

    def _retry(self, failed: Server) -> None:
        """Until the new copy is ready, calls are refused at once and told why."""
        server = _build(failed.spec, self._settings, self._leased, alone=len(self.servers) == 1)
        server.state, server.fatal, server.problem = "failed", True, failed.problem
        server.failed_starts = failed.failed_starts
        server.settled.set()
        self._install(self.servers | {server.name: server})

    def _install(self, servers: dict[str, Server]) -> None:
        before, self.servers = self.servers, servers
        for name, server in servers.items():
            if server is not before.get(name):
                server.on_publish = self._on_publish
                self._running[server] = asyncio.create_task(self._run(server, before.get(name)))
        self.default = next((server for server in servers.values() if server.spec.default or len(servers) == 1), None)
        for name, server in before.items():
            if self.servers.get(name) is not server:
                server.takes_work_until = time.monotonic() + (HANDOVER_SECONDS if name in self.servers else 0)
                self._retiring.add(server)
        self._removed = [Removed(server) for name, server in before.items() if name not in self.servers] + [
            server for server in self._removed if server.name not in self.servers and server.until > time.monotonic()
        ]
        self._stop_retired()

    async def _run(self, server: Server, predecessor: Server | None) -> None:
        try:
            if server.spec.isolation == "shared" and predecessor in self._running:
                await asyncio.wait([self._running[predecessor]])  # One instance at a time.
            await server.run()
        finally:
            del self._running[server]

    def _stop_retired(self) -> None:
        for server in list(self._retiring):
            self._on_retiring(server)
            if not server.calls:
                self._retiring.remove(server)
                server.stop()

    def is_leaving(self, name: str) -> bool:
        """Whether a changed or removed server of this name has yet to stop."""
        return any(server.name == name and server is not self.servers.get(name) for server in self._running)

    def retiring(self, name: str) -> Server | None:
        """A removed server, whose sessions can still answer and cancel the calls that some worker is finishing.

        With no name, the one that was the default.
        """
        now = time.monotonic()
        servers = [*self._retiring, *(server for server in self._removed if server.until > now)]
        return next((server for server in servers if (server.name == name if name else server.spec.default)), None)

    def sweep(self, now: float) -> None:
        self._stop_retired()
        for server in self.servers.values():
            server.sweep(now)
            if server.retry_at < now:
                self._retry(server)

    async def settled(self) -> None:
        """Waits until each server has started or failed to."""
        for server in list(self.servers.values()):
            await server.settled.wait()

    async def stop(self) -> None:
        for server, task in self._running.items():
            server.stop()
            if server.state == "starting" or server.failed_starts:
                task.cancel()
        if self._running:
            _, late = await asyncio.wait(self._running.values(), timeout=STOP_SECONDS)
            for task in late:
                log.warning("A server had not stopped after %ds", STOP_SECONDS)
                task.cancel()
