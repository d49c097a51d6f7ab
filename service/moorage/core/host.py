"""One process's servers, sessions and calls, from start to stop."""

import asyncio
import time
from collections.abc import Callable, Sequence

from moorage.access.policy import Policy
from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.catalog import Catalog
from moorage.core.quotas import Rates
from moorage.core.replay import Replay
from moorage.core.router import Observer, Router, draining
from moorage.core.sessions import Sessions
from moorage.protocol.call import Call, Outlet
from moorage.protocol.errors import failed
from moorage.protocol.session import Session
from moorage.servers.base import Server

SWEEP_SECONDS = 0.25


class Host:
    def __init__(self, settings: Settings, *, leased: bool = False) -> None:
        """With `leased`, a `shared` server starts only once this worker is told that it owns it."""
        self.settings = settings
        self.observers: list[Observer] = []
        self.chores: list[Callable[[], object]] = []
        self.catalog = Catalog(settings, self._end_sessions_of, self._published, leased=leased)
        self.sessions = Sessions(settings, self._release)
        self.router = Router(settings, self.sessions, self.observers)
        self.dispatch = self.router.dispatch
        self.calls = self.router.calls
        self.replay = Replay(settings)
        self.rates = Rates(settings)
        self.policy: Policy | None = None
        self.started = time.monotonic()
        self.draining = False
        self._server_of: dict[Session, Server] = {}
        self._sweeper: asyncio.TimerHandle | None = None

    def start(self, specs: Sequence[ServerSpec], policy: Policy | None = None) -> None:
        self.configure(specs, policy)
        self._sweep()

    def configure(self, specs: Sequence[ServerSpec], policy: Policy | None) -> None:
        self.catalog.apply(specs)
        self.policy = policy

    def unready(self) -> str | None:
        """Why no new work should be sent here."""
        states = {server.state for server in self.catalog.servers.values()}
        if self.draining:
            return "draining"
        if "ready" in states:
            return None
        return "starting" if "starting" in states else "no server can serve"

    def open_session(
        self, server: Server, outlet: Outlet, *, front: str, caller: str, session_id: str | None = None
    ) -> Session:
        if session_id is None:
            self.refuse_if_draining()
        session = self.sessions.open(outlet, server=server.name, front=front, caller=caller, session_id=session_id)
        self._server_of[session] = server
        return session

    def server_of(self, session: Session) -> Server:
        """The server that the session began with, which an edit of the configuration may be replacing."""
        return self._server_of[session]

    def _release(self, session: Session) -> None:
        for observer in self.observers:
            observer.session_ended(session)
        self.replay.session_ended(session)
        self._server_of.pop(session).release(session)

    def _published(self, server: Server, method: str, uri: str | None) -> None:
        for observer in self.observers:
            observer.published(server, method, uri)

    def busy_callers(self) -> set[tuple[str, str]]:
        """Each server and caller with a call under way."""
        return {(call.server, call.caller) for call in self.calls} | self.router.seals.awaited()

    def _work_of(self, server: str, caller: str | None) -> tuple[list[Session], list[Call]]:
        """What uses the instance of `caller`, or the one for everybody. A session with its own uses neither."""
        sessions = [
            session
            for session, owner in self._server_of.items()
            if session.server == server and caller in (None, session.caller) and owner.spec.isolation != "session"
        ]
        calls = [call for call in (*self.calls, *self.router.listens) if call.server == server and call.modern]
        return sessions, [call for call in calls if caller in (None, call.caller)]

    def is_used(self, server: str, caller: str) -> bool:
        return any(self._work_of(server, caller))

    def evict(self, server: str, caller: str | None, why: str) -> None:
        sessions, calls = self._work_of(server, caller)
        self.router.end_listens([call for call in calls if call in self.router.listens])
        for call in calls:
            call.abort(failed(502, f"The call was stopped, because {why}."))
        for session in sessions:
            self.sessions.end(session, why, handed_over=True)

    def _end_sessions_of(self, server: Server) -> None:
        self.router.end_listens([call for call, owner in self.router.listens.items() if owner is server])
        for session in [session for session, owner in self._server_of.items() if owner is server]:
            if not session.calls:
                self.sessions.end(session, "its server's configuration changed", handed_over=True)

    def end_work_of(self, is_barred: Callable[[str, str], bool], why: str) -> None:
        """Ends the sessions, calls and instances of each server and caller that is barred."""
        for session in self.sessions:
            if is_barred(session.server, session.caller):
                self.sessions.end(session, why)
        for call in [*self.calls, *self.router.listens]:
            if is_barred(call.server, call.caller):
                call.abort(failed(401, f"The call was stopped, because {why}."))
        for server in self.catalog.servers.values():
            for caller in server.callers_with_instances():
                if is_barred(server.name, caller):
                    server.spawn(server.vacate(caller))

    def _sweep(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)
        now = time.monotonic()
        self.sessions.sweep()
        self.replay.sweep(now)
        self.catalog.sweep(now)
        for chore in self.chores:
            chore()

    def refuse_if_draining(self) -> None:
        if self.router.refusing:
            raise draining()

    def drain_step(self, *, taking_calls: bool = False) -> bool:
        """Returns whether all accepted work is done.

        With `taking_calls`, the instances that are still here go on being served in full. Otherwise new work is
        refused, and idle streams end.
        """
        self.draining, self.router.refusing = True, not taking_calls
        if not taking_calls:
            self.router.end_listens(list(self.router.listens))
            for session in self.sessions:
                if session.readers and not session.calls:
                    session.outlet.close()
        return not self.busy_callers()

    def abandon_calls(self, why: str) -> None:
        self.drain_step()
        for call in list(self.calls):
            call.abort(failed(503, f"The call was stopped, because {why}."))
        for session in self.sessions:
            self.sessions.end(session, why, handed_over=True)

    async def stop(self) -> None:
        self.abandon_calls("the server shut down")
        if self._sweeper:
            self._sweeper.cancel()
        await self.catalog.stop()
