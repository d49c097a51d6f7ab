"""The one path of a call from any front to any server: its policy, its limits and its deadline."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moorage.access.policy import denied
from moorage.config.settings import Settings
from moorage.core.quotas import Quota
from moorage.core.seals import Seals
from moorage.core.sessions import Sessions
from moorage.logs import about
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, INVALID_REQUEST, HostError, busy, cancelled, failed, our_fault
from moorage.protocol.session import STREAMABLE, Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server

log = logging.getLogger(__name__)

QUICK_SECONDS = 0.1  # A call that ends sooner, and quietly, is answered without a stream.

# The requests whose params stay in memory, for as long as a session or stream lasts.
MAX_KEPT_BYTES = {"initialize": 64 * 1024, "resources/subscribe": 8 * 1024, wire.LISTEN: 256 * 1024}

Start = Callable[[Server, Call], None]


class Observer:
    """Follows what the host does."""

    def listen_started(self, server: Server, call: Call) -> None: ...

    def call_ended(self, server: Server, call: Call) -> None: ...

    def session_ended(self, session: Session) -> None: ...

    def published(self, server: Server, method: str, uri: str | None) -> None: ...


def draining() -> HostError:
    return busy("This server is shutting down, and takes no new work. Retry.")


def _retired(server: Server) -> HostError:
    return busy(f'The configuration of server "{server.name}" has changed, and this call was not started. Retry.')


class Router:
    def __init__(self, settings: Settings, sessions: Sessions, observers: list[Observer]) -> None:
        self._settings = settings
        self._sessions = sessions
        self._observers = observers
        self.calls: dict[Call, Server] = {}
        self.listens: dict[Call, Server] = {}
        self.seals = Seals(settings.call_timeout_seconds)
        self.refusing = False
        self.trace: Callable[[Server, Call, Start], None] | None = None
        self._call_quota = Quota(settings, "calls")
        self._stream_quota = Quota(settings, "streams")
        self._loop = asyncio.get_running_loop()
        self._watching = False

    def dispatch(self, server: Server, call: Call) -> None:
        """Starts a request, which then ends through its outlet, or passes on a notification."""
        if call.id is None:
            self._notify(server, call)
        elif self.trace and (call.request is None or call.request.in_task):  # A sampled request has a task.
            self.trace(server, call, self._dispatch)
        else:
            self._dispatch(server, call)

    def _dispatch(self, server: Server, call: Call) -> None:
        try:
            self._admit(server, call)
        except HostError as refusal:
            call.on_end = lambda _: self._report(server, call)
            call.fail(refusal)
            return
        if server.state == "starting":
            server.spawn(self._start_when_settled(server, call))
        else:
            self._start(server, call)

    def _admit(self, server: Server, call: Call) -> None:
        settings, session = self._settings, call.session
        is_late = self.refusing or call.started > server.takes_work_until
        if is_late and wire.is_new_work({"id": call.id, "method": call.method, "params": call.params}):
            raise draining() if self.refusing else _retired(server)
        if (limit := MAX_KEPT_BYTES.get(call.method)) and len(wire.encode(call.params)) > limit:
            raise HostError(413, f"The params of {call.method} may be at most {limit} bytes.", code=INVALID_PARAMS)
        if call.request and (grant := call.request.grant):
            if (name := grant.forbidden(call.method, call.params or {})) is not None:
                raise denied(name, server.name)
            if call.method != "tools/call":  # In a session its result is no list, and cannot be cached.
                call.on_result = grant.filter
        if call.params and "requestState" in call.params:
            self.seals.open(call)  # In either era, or a session could hand a server any state.
        if call.modern:
            call.on_result = self._filter_and_seal
        if session and session.version and call.method == "initialize":
            raise HostError(400, "This session has already been initialized.", code=INVALID_REQUEST)
        if call.method == wire.LISTEN:
            self._admit_listen(server, call)
        elif server.calls >= settings.max_calls:
            raise busy(f'Server "{server.name}" is busy with {server.calls} calls. Retry, or raise MOORAGE_MAX_CALLS.')
        else:
            self._call_quota.take(call.caller)
            server.calls += 1
            self.calls[call] = server
            if not self._watching:
                self._watching = True
                self._loop.call_later(QUICK_SECONDS, self._find_slow_calls)
        call.on_end, call.result_limit = self._ended, settings.max_result_bytes
        if session:
            session.calls[call] = None

    def _admit_listen(self, server: Server, call: Call) -> None:
        limit = self._settings.max_streams
        if len(self.listens) >= limit:
            raise busy(f"All {limit} streams are in use. Retry, or raise MOORAGE_MAX_STREAMS.")
        self._stream_quota.take(call.caller)
        self.listens[call] = server
        call.timer = self._loop.call_later(QUICK_SECONDS, call.outlet.slow)
        for observer in self._observers:
            observer.listen_started(server, call)

    @contextmanager
    def stream_of(self, caller: str) -> Iterator[None]:
        """Counts a GET stream against its caller."""
        self._stream_quota.take(caller)
        try:
            yield
        finally:
            self._stream_quota.give_back(caller)

    def _filter_and_seal(self, call: Call, result: Json) -> Json:
        if call.request and (grant := call.request.grant):
            result = grant.filter(call, result)
        return self.seals.seal(call, result)

    def _start(self, server: Server, call: Call) -> None:
        try:
            if server.fatal:
                raise server.unavailable()
            if server.stopping.is_set():
                raise _retired(server)
            server.start(call)
        except HostError as refusal:
            call.fail(refusal)
        except Exception:
            log.exception("A call failed inside Moorage", extra=about(call))
            call.fail(our_fault())

    async def _start_when_settled(self, server: Server, call: Call) -> None:
        await server.settled.wait()
        if not call.done:
            self._start(server, call)

    def _notify(self, server: Server, call: Call) -> None:
        grant, params = call.request.grant if call.request else None, call.params or {}
        if "requestState" in params or (grant and grant.forbidden(call.method, params) is not None):
            return
        if session := call.session:
            if call.method == wire.CANCELLED:
                self.cancel(session, call.param("requestId"))
            elif call.method == wire.PROGRESS and wire.is_id(token := call.param("progressToken")):
                question = session.questions.get(token)
                if question and question.on_progress:
                    question.on_progress(wire.notification(call.method, call.params))
        is_up = server.state != "starting" and not (server.fatal or server.stopping.is_set())
        if is_up and len(server.tasks) < 2 * self._settings.max_calls:
            server.start(call)

    def cancel(self, session: Session, request_id: object) -> None:
        # Some clients give every call the same id. Then we cannot know which is meant, and stop neither.
        meant = [call for call in session.calls if call.id == request_id]
        if len(meant) == 1 and meant[0].method != "initialize":
            meant[0].abort(cancelled())

    def end_listens(self, calls: list[Call]) -> None:
        for call in calls:
            stop = call.on_abort
            call.finish({"resultType": "complete", "_meta": {wire.SUBSCRIPTION_KEY: call.id}})
            if stop:
                stop()

    def _find_slow_calls(self) -> None:
        """Gives a call its timer only once it turns out to be slow. Those that have one are the oldest."""
        now, self._watching = time.monotonic(), False
        unwatched = []
        for call in reversed(self.calls):
            if call.timer:
                break
            unwatched.append(call)
        for call in reversed(unwatched):
            if (age := now - call.started) < QUICK_SECONDS / 2:
                self._watching = True
                self._loop.call_later(QUICK_SECONDS, self._find_slow_calls)
                return
            call.timer = self._loop.call_later(self._settings.call_timeout_seconds - age, self._expire, call)
            call.outlet.slow()

    def _expire(self, call: Call) -> None:
        seconds = self._settings.call_timeout_seconds
        advice = "If it needs longer, raise MOORAGE_CALL_TIMEOUT_SECONDS."
        call.abort(failed(504, f'The call timed out: server "{call.server}" gave no answer in {seconds:g}s. {advice}'))

    def _ended(self, call: Call) -> None:
        if call.timer:
            call.timer.cancel()
            call.timer = None
        if server := self.calls.pop(call, None):
            server.calls -= 1
            self._call_quota.give_back(call.caller)
        else:
            server = self.listens.pop(call)
            self._stream_quota.give_back(call.caller)
        if session := call.session:
            del session.calls[call]
            self._sessions.touch(session)
        if call.failure and call.failure.code > 0:
            log.warning("%s failed: %s", call.method, call.failure, extra=about(call))
        self._report(server, call)

    def _handshake_ended(self, session: Session, call: Call) -> None:
        if call.result is not None:
            session.version = str(call.result.get("protocolVersion"))
            session.handshake = call.params or {}
        elif session.version is None and session.front == STREAMABLE:  # On other fronts the client can try again.
            self._sessions.end(session, "its handshake failed")

    def _report(self, server: Server, call: Call) -> None:
        if call.method == "initialize" and call.session:
            self._handshake_ended(call.session, call)
        for observer in self._observers:
            observer.call_ended(server, call)
