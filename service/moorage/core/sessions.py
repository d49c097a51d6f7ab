"""The open sessions of a worker: bounded in number, and ended when idle, since most clients never close theirs."""

import itertools
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator

from moorage.config.settings import Settings
from moorage.core.quotas import Quota
from moorage.logs import about
from moorage.protocol import ids
from moorage.protocol.call import Outlet
from moorage.protocol.errors import HostError, busy, failed
from moorage.protocol.session import Session

log = logging.getLogger(__name__)

CLOSED = "its client closed it"


def unknown_session() -> HostError:
    problem = "The session is unknown: it has ended, expired or never existed."
    return HostError(404, f"{problem} Start a new one with `initialize`.")


class Sessions:
    def __init__(self, settings: Settings, on_end: Callable[[Session], None]) -> None:
        self._settings = settings
        self._on_end = on_end
        self._open: OrderedDict[str, Session] = OrderedDict()  # The longest idle comes first.
        self._quota = Quota(settings, "sessions")
        self.opened_here: Counter[tuple[str, str]] = Counter()  # By server and front, without others' copies.

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._open.values()))

    def get(self, session_id: str) -> Session | None:
        return self._open.get(session_id)

    def open(self, outlet: Outlet, *, server: str, front: str, caller: str, session_id: str | None) -> Session:
        limit = self._settings.max_sessions
        if self._quota.is_full(caller):
            self._reclaim_from(caller)
        if len(self._open) >= limit and not self._quota.is_full(caller):
            idle = next(self._idle_for(self._settings.reclaim_seconds), None)
            if idle is None:
                raise busy(f"All {limit} sessions are in use. Close one, retry later, or raise MOORAGE_MAX_SESSIONS.")
            self.end(idle, "it was idle and its place was needed")
        self._quota.take(caller)
        session = Session(session_id or ids.mint_unguessable(), outlet, server=server, front=front, caller=caller)
        session.on_lost = self.end
        self._open[session.id] = session
        self.opened_here[server, front] += ids.worker_of(session.id) == ids.worker
        log.debug("Session opened on the %s front", front, extra=about(session))
        return session

    def _reclaim_from(self, caller: str) -> None:
        since = time.monotonic() - self._settings.reclaim_seconds
        for session in itertools.takewhile(lambda session: session.active < since, self._open.values()):
            if session.caller == caller and not session.calls and not session.readers:
                self.end(session, "it was idle and its place was needed")
                return

    def find(self, session_id: str, *, server: str, front: str, caller: str) -> Session:
        """Somebody else's session is answered exactly as one that does not exist."""
        session = self._open.get(session_id)
        if session is None or session.caller != caller or session.server != server or session.front != front:
            raise unknown_session()
        self.touch(session)
        return session

    def touch(self, session: Session) -> None:
        if not session.ended:
            session.active = time.monotonic()
            self._open.move_to_end(session.id)

    def end(self, session: Session, why: str, *, handed_over: bool = False) -> None:
        if session.ended:
            return
        session.ended, session.handed_over = True, handed_over
        del self._open[session.id]
        self._quota.give_back(session.caller)
        self.opened_here[session.server, session.front] -= ids.worker_of(session.id) == ids.worker
        for call in list(session.calls):
            call.abort(failed(410, f"The session ended during the call, because {why}."))
        session.drop_questions()
        session.outlet.close()
        self._on_end(session)
        log.debug("Session ended, because %s", why, extra=about(session))

    def sweep(self) -> None:
        for session in self._idle_for(self._settings.session_idle_seconds):
            self.end(session, "it was idle for MOORAGE_SESSION_IDLE_SECONDS")

    def _idle_for(self, seconds: float) -> Iterator[Session]:
        """The caller ends each session that it takes."""
        since = time.monotonic() - seconds
        while self._open and (session := next(iter(self._open.values()))).active < since:
            if session.calls or session.readers:
                self.touch(session)
            else:
                yield session
