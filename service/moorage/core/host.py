"""The router: the one path from any front to any server, with the limits and the deadline of every call."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.core.catalog import Catalog
from moorage.core.seals import Seals
from moorage.core.sessions import Sessions
from moorage.core.streams import Replay
from moorage.logs import about
from moorage.protocol import wire
from moorage.protocol.call import Call, Outlet
from moorage.protocol.errors import INVALID_REQUEST, HostError, busy, cancelled, failed
from moorage.protocol.session import Session
from moorage.servers.base import Server

log = logging.getLogger(__name__)

QUICK_SECONDS = 0.1  # A call that ends sooner, and quietly, is answered without a stream.
SWEEP_SECONDS = 0.5


class Observer:
    """Follows what the host does."""

    def listen_started(self, server: Server, call: Call) -> None: ...

    def call_ended(self, server: Server, call: Call) -> None: ...

    def session_ended(self, session: Session) -> None: ...

    def published(self, server: Server, method: str, uri: str | None) -> None: ...


class Host:
    def __init__(self, settings: Settings, *, leased: bool = False) -> None:
        """With `leased`, a `shared` server starts only once this worker is told that it owns it."""
        self.settings = settings
        self.catalog = Catalog(settings, self._end_sessions_of, self._published, leased=leased)
        self.observers: list[Observer] = []
        self.sessions = Sessions(settings, self._release)
        self.replay = Replay(settings)
        self.started = time.monotonic()
        self.draining = False
        self.refusing = False  # While it drains with a successor, the instances that it still has go on serving.
        self.chores: list[Callable[[], object]] = []
        self.calls: dict[Call, Server] = {}
        self.listens: dict[Call, Server] = {}
        self._server_of: dict[Session, Server] = {}
        self._seals = Seals(settings.call_timeout_seconds)
        self._loop = asyncio.get_running_loop()
        self._debug = log.isEnabledFor(logging.DEBUG)
        self._sweeper: asyncio.TimerHandle | None = None

    def start(self, specs: Sequence[ServerSpec]) -> None:
        self.catalog.apply(specs)
        self._sweep()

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

    def dispatch(self, server: Server, call: Call) -> None:
        """Starts a request, which then ends through its outlet, or passes on a notification."""
        if self._debug:
            log.debug("Received %s, id %r", call.method, call.id, extra=about(call))
        if call.id is None:
            self._notify(server, call)
            return
        try:
            self._admit(server, call)
            if server.state == "starting":
                server.spawn(self._start_when_settled(server, call))
            else:
                self._start(server, call)
        except HostError as refusal:
            call.fail(refusal)

    def _admit(self, server: Server, call: Call) -> None:
        settings = self.settings
        if self.refusing and wire.is_new_work({"id": call.id, "method": call.method, "params": call.params}):
            self.refuse_if_draining()
        if call.modern:
            self._seals.open(call)
            call.on_result = self._seals.seal
        if call.method == wire.LISTEN:
            if len(self.listens) >= settings.max_streams:
                raise busy(f"All {settings.max_streams} streams are in use. Retry, or raise MOORAGE_MAX_STREAMS.")
            self.listens[call] = server
            for observer in self.observers:
                observer.listen_started(server, call)
        else:
            if server.calls >= settings.max_calls:
                advice = "Retry, or raise MOORAGE_MAX_CALLS."
                raise busy(f'Server "{server.name}" is busy with {server.calls} calls. {advice}')
            server.calls += 1
            self.calls[call] = server
        call.on_end = self._ended
        call.timer = self._loop.call_later(QUICK_SECONDS, self._slow, call)
        if call.session:
            call.session.calls[call] = None
            if call.method == "initialize" and call.session.version:
                raise HostError(400, "This session has already been initialized.", code=INVALID_REQUEST)

    def _start(self, server: Server, call: Call) -> None:
        if server.fatal:
            raise server.unavailable()
        server.start(call)

    async def _start_when_settled(self, server: Server, call: Call) -> None:
        await server.settled.wait()
        try:
            if not call.done:
                self._start(server, call)
        except HostError as refusal:
            call.fail(refusal)

    def _notify(self, server: Server, call: Call) -> None:
        if session := call.session:
            if call.method == wire.CANCELLED:
                self.cancel(session, call.param("requestId"))
            elif call.method == wire.PROGRESS and wire.is_id(token := call.param("progressToken")):
                question = session.questions.get(token)
                if question and question.on_progress:
                    question.on_progress(wire.notification(call.method, call.params))
        if server.state != "starting" and not server.fatal and len(server.tasks) < 2 * self.settings.max_calls:
            server.start(call)

    def cancel(self, session: Session, request_id: object) -> None:
        # Some clients give every call the same id. Then we cannot know which is meant, and stop neither.
        meant = [call for call in session.calls if call.id == request_id]
        if len(meant) == 1 and meant[0].method != "initialize":
            meant[0].abort(cancelled())

    def _slow(self, call: Call) -> None:
        if call.method != wire.LISTEN:
            call.timer = self._loop.call_later(self.settings.call_timeout_seconds - QUICK_SECONDS, self._expire, call)
        call.outlet.slow()

    def _expire(self, call: Call) -> None:
        seconds = self.settings.call_timeout_seconds
        advice = "If it needs longer, raise MOORAGE_CALL_TIMEOUT_SECONDS."
        call.abort(failed(504, f'The call timed out: server "{call.server}" gave no answer in {seconds:g}s. {advice}'))

    def _ended(self, call: Call) -> None:
        if call.timer:
            call.timer.cancel()
            call.timer = None
        if server := self.calls.pop(call, None):
            server.calls -= 1
        else:
            server = self.listens.pop(call)
        if session := call.session:
            del session.calls[call]
            self.sessions.touch(session)
            if call.method == "initialize" and call.result is not None:
                session.version = str(call.result.get("protocolVersion"))
                session.handshake = call.params or {}
        for observer in self.observers:
            observer.call_ended(server, call)
        if call.failure and call.failure.code > 0:
            log.warning("%s failed: %s", call.method, call.failure, extra=about(call))
        elif self._debug:
            log.debug("Answered %s, id %r", call.method, call.id, extra=about(call))

    def _release(self, session: Session) -> None:
        for observer in self.observers:
            observer.session_ended(session)
        self._server_of.pop(session).release(session)

    def _published(self, server: Server, method: str, uri: str | None) -> None:
        for observer in self.observers:
            observer.published(server, method, uri)

    def busy_callers(self) -> set[tuple[str, str]]:
        """Each server and caller with a call under way."""
        return {(call.server, call.caller) for call in self.calls} | self._seals.awaited()

    def _work_of(self, server: str, caller: str | None) -> tuple[list[Session], list[Call]]:
        """What uses the instance of `caller`, or the one for everybody. A session with its own uses neither."""
        sessions = [
            session
            for session, owner in self._server_of.items()
            if session.server == server and caller in (None, session.caller) and owner.spec.isolation != "session"
        ]
        calls = [call for call in (*self.calls, *self.listens) if call.server == server and call.modern]
        return sessions, [call for call in calls if caller in (None, call.caller)]

    def is_used(self, server: str, caller: str) -> bool:
        return any(self._work_of(server, caller))

    def evict(self, server: str, caller: str | None, why: str) -> None:
        sessions, calls = self._work_of(server, caller)
        self.end_listens([call for call in calls if call in self.listens])
        for call in calls:
            call.abort(failed(502, f"The call was stopped, because {why}."))
        for session in sessions:
            self.sessions.end(session, why, handed_over=True)

    def _end_sessions_of(self, server: Server) -> None:
        self.end_listens([call for call, owner in self.listens.items() if owner is server])
        for session in [session for session, owner in self._server_of.items() if owner is server]:
            self.sessions.end(session, "its server's configuration changed", handed_over=True)

    def end_listens(self, calls: list[Call]) -> None:
        for call in calls:
            stop = call.on_abort
            call.finish({"resultType": "complete", "_meta": {wire.SUBSCRIPTION_KEY: call.id}})
            if stop:
                stop()

    def end_work_of(self, caller_is_gone: Callable[[str], bool], why: str) -> None:
        for session in self.sessions:
            if caller_is_gone(session.caller):
                self.sessions.end(session, why)
        for call in [*self.calls, *self.listens]:
            if caller_is_gone(call.caller):
                call.abort(failed(401, f"The call was stopped, because {why}."))

    def _sweep(self) -> None:
        self._sweeper = self._loop.call_later(SWEEP_SECONDS, self._sweep)
        now = time.monotonic()
        self.sessions.sweep()
        self.replay.sweep(now)
        self.catalog.sweep(now)
        for chore in self.chores:
            chore()

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise busy("This server is shutting down, and takes no new work. Retry.")

    def drain_step(self, *, taking_calls: bool = False) -> bool:
        """Refuses new work and ends idle streams. Returns whether all accepted work is done."""
        self.draining, self.refusing = True, not taking_calls
        self.end_listens(list(self.listens))
        for session in self.sessions:
            if session.readers and not session.calls:
                session.outlet.close()
        return not self.calls and not self._seals.awaited()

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
