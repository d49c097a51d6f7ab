"""What outlives a worker: the sessions of `shared` and `stateless` servers, finished streams, and where tasks are.

A worker that is handed such a session makes a copy of it from its record. The copies of a `stateless` server's
session run calls side by side; they tell each other what the client changes, and pass their events to the one that
holds the client's GET stream.
"""

import asyncio
import functools
import time
from dataclasses import dataclass

import msgspec

from moorage.cluster import frames
from moorage.cluster.barrier import Barrier
from moorage.cluster.frames import Cancel, SavedStream, SessionEnded, SessionEvent, SessionNews, SessionRecord
from moorage.cluster.peers import Break, Peers
from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.core.sessions import CLOSED, unknown_session
from moorage.core.streams import Standalone, Stream
from moorage.protocol import ids, wire
from moorage.protocol.call import Call, Collector
from moorage.protocol.errors import HostError
from moorage.protocol.session import STREAMABLE, Session
from moorage.servers.base import Server

MAX_URIS = 1000
TASK_SECONDS = 24 * 3600
ENDED = b""  # In place of a deleted session's record, so that no worker that still has a copy stores it again.
SETTINGS = {"resources/subscribe": "uri", "resources/unsubscribe": "uri", "logging/setLevel": "level"}


@dataclass(slots=True)
class _Copy:
    record: SessionRecord
    saved: float
    holder: str | None = None


class Records(Observer):
    def __init__(self, peers: Peers, barrier: Barrier, host: Host) -> None:
        self._peers = peers
        self._barrier = barrier
        self._host = host
        self._store = peers.store
        self._copies: dict[Session, _Copy] = {}
        self._idle = host.settings.session_idle_seconds
        self._refresh_seconds = min(self._idle / 4, 60)
        self._refreshed = time.monotonic()
        peers.handlers |= {
            SessionNews: self._heard_news,
            SessionEnded: self._heard_end,
            SessionEvent: self._heard_event,
            Cancel: self._heard_cancel,
        }
        peers.on_connect.append(lambda: self._refresh(everything=True))
        peers.on_join.append(self._tell_of_streams)
        peers.on_break.append(self._lost_holder)
        host.chores.append(self._refresh_if_due)
        host.observers.append(self)

    async def create(self, session: Session, welcome: wire.Json) -> None:
        capabilities = wire.member(welcome, "capabilities")
        lists = [kind for kind in capabilities if wire.member(capabilities, kind).get("listChanged")]
        handshake = wire.encode(session.handshake)
        record = SessionRecord(session.id, session.server, session.caller, session.version or "", handshake, lists)
        if not session.ended:
            self._copies[session] = _Copy(record, time.monotonic())
        await self._store.put(f"session:{session.id}", frames.encode(record), self._idle)

    async def load(self, session_id: str, server: Server, caller: str) -> SessionRecord:
        stored = await self._store.get(f"session:{session_id}") if ids.is_ours(session_id) else None
        if stored is None and ids.is_ours(session_id):
            await self._peers.settled()  # A store that came back empty is being refilled.
            stored = await self._store.get(f"session:{session_id}")
        record = msgspec.msgpack.decode(stored, type=SessionRecord) if stored else None
        if record is None or record.server != server.name or record.caller != caller:
            raise unknown_session()
        return record

    def restore(self, record: SessionRecord, server: Server) -> Session:
        host = self._host
        if session := host.sessions.get(record.id):
            return session
        outlet = Standalone(host.settings.max_backlog_bytes)
        session = host.open_session(server, outlet, front=STREAMABLE, caller=record.caller, session_id=record.id)
        session.version, session.handshake = record.version, wire.decode(record.handshake)
        self._copies[session] = copy = _Copy(record, 0)
        self._keep(session, copy)
        server.adopt(session)
        for uri in record.uris:
            self._replay(session, "resources/subscribe", uri)
        if record.log_level:
            self._replay(session, "logging/setLevel", record.log_level)
        return session

    def _replay(self, session: Session, method: str, value: str) -> None:
        message = wire.request(ids.mint(), method, {SETTINGS[method]: value})
        outlet = Collector()
        call = Call(message, outlet, session.server, STREAMABLE, session.version or "", session.caller, session)
        self._barrier.expect(outlet.ended)
        self._host.dispatch(self._host.server_of(session), call)

    async def delete(self, session: Session) -> None:
        is_spread = self.is_spread(session)
        self._host.sessions.end(session, CLOSED)  # First, so that no call of its own overwrites the mark.
        await self._mark_ended(session)
        self._heard_end(ids.worker, frame := SessionEnded(session.id))  # A request may have restored it meanwhile.
        self._peers.broadcast(frame)
        if is_spread:
            await self._barrier.wait()

    async def _mark_ended(self, session: Session) -> None:
        await self._store.put(f"session:{session.id}", ENDED, self._idle)

    def _heard_end(self, worker: str, frame: SessionEnded) -> None:
        if session := self._host.sessions.get(frame.session):
            self._host.sessions.end(session, CLOSED)
            self._barrier.begin(self._mark_ended(session))  # In case we had just overwritten it.

    def session_ended(self, session: Session) -> None:
        copy = self._copies.pop(session, None)
        if copy and session.handed_over and session.active > copy.saved:
            self._keep(session, copy)

    def call_ended(self, server: Server, call: Call) -> None:
        if call.result is None or call.request is None:
            return
        session = call.session
        if session and (copy := self._copies.get(session)):
            if call.method in SETTINGS and isinstance(value := call.param(SETTINGS[call.method]), str):
                self._apply(copy.record, call.method, value)
                self._overwrite(copy)
                self._share(session, SessionNews(copy.record, copy.holder == ids.worker, call.method, value))
            elif call.started - copy.saved > 2 * self._refresh_seconds:
                self._keep(session, copy)
        if call.method == "tools/call" and (task_id := wire.task_id_in(call.result)):
            self._barrier.begin(self._store.put(_task_key(server, task_id), ids.worker.encode(), TASK_SECONDS))

    async def worker_of_task(self, server: Server, task_id: str) -> str | None:
        if not (worker := await self._store.get(_task_key(server, task_id))):
            await self._barrier.wait()  # The answer that named the task can overtake the note of it.
            worker = await self._store.get(_task_key(server, task_id))
        return worker.decode() if worker else None

    @staticmethod
    def _apply(record: SessionRecord, method: str, value: str) -> None:
        if method == "logging/setLevel":
            record.log_level = value
        else:
            others = [uri for uri in record.uris if uri != value]
            record.uris = [*others, value][-MAX_URIS:] if method == "resources/subscribe" else others

    def _overwrite(self, copy: _Copy) -> None:
        self._barrier.begin(self._store.put(f"session:{copy.record.id}", frames.encode(copy.record), self._idle))

    def _keep(self, session: Session, copy: _Copy) -> None:
        copy.saved = now = time.monotonic()
        seconds = self._idle - (0 if session.calls or session.readers else now - session.active)
        self._peers.spawn(self._prolong(session, frames.encode(copy.record), seconds))

    async def _prolong(self, session: Session, record: bytes, seconds: float) -> None:
        if await self._store.keep(f"session:{session.id}", record, seconds) == ENDED:
            self._host.sessions.end(session, CLOSED)

    def _refresh_if_due(self) -> None:
        if time.monotonic() - self._refreshed >= self._refresh_seconds:
            self._refresh(everything=False)

    def _refresh(self, *, everything: bool) -> None:
        """In the background, so that an ordinary call does no store I/O."""
        self._refreshed = time.monotonic()
        for session, copy in self._copies.items():
            if everything or session.active > copy.saved or session.calls or session.readers:
                self._keep(session, copy)
            if session.readers and copy.holder == ids.worker:
                self._share(session, SessionNews(copy.record, holds_stream=True))

    def is_spread(self, session: Session) -> bool:
        """Whether other workers may be serving it too."""
        return session in self._copies and self._host.server_of(session).spec.isolation == "stateless"

    def _share(self, session: Session, frame: frames.Frame) -> None:
        if self.is_spread(session):
            self._peers.broadcast(frame)

    def cancel_elsewhere(self, session: Session, request_id: object) -> None:
        if not any(call.id == request_id for call in session.calls):
            self._share(session, Cancel(session.id, wire.encode(request_id)))

    def _heard_cancel(self, worker: str, frame: Cancel) -> None:
        if session := self._host.sessions.get(frame.session):
            self._host.router.cancel(session, wire.decode(frame.request_id))

    def hold_stream(self, session: Session) -> None:
        """The client has opened its GET stream here."""
        if copy := self._copies.get(session):
            self._set_holder(session, copy, ids.worker)
            self._share(session, SessionNews(copy.record, holds_stream=True))

    def catch_up(self, session: Session) -> None:
        """For a client whose GET stream has moved here: whatever it watches may have changed in between."""
        if copy := self._copies.get(session):
            for kind in copy.record.lists:
                session.emit(wire.notification(f"notifications/{kind}/list_changed"))
            for uri in copy.record.uris:
                session.emit(wire.notification("notifications/resources/updated", {"uri": uri}))

    def _tell_of_streams(self, worker: str) -> None:
        for session, copy in self._copies.items():
            if copy.holder == ids.worker and self.is_spread(session):
                self._peers.send(worker, SessionNews(copy.record, holds_stream=True))

    def _heard_news(self, worker: str, news: SessionNews) -> None:
        server = self._host.catalog.servers.get(news.record.server)
        if server is None or server.spec.isolation != "stateless":
            return
        is_new = self._host.sessions.get(news.record.id) is None
        try:
            session = self.restore(news.record, server)
        except HostError:
            return
        copy = self._copies[session]
        self._host.sessions.touch(session)
        if news.method and news.value is not None and not is_new:
            self._apply(copy.record, news.method, news.value)
            self._replay(session, news.method, news.value)
            if set(copy.record.uris) != set(news.record.uris):
                self._overwrite(copy)  # Two workers took changes at once, and only we have seen both.
        if news.holds_stream:
            self._set_holder(session, copy, worker)

    def _set_holder(self, session: Session, copy: _Copy, holder: str | None) -> None:
        assert isinstance(session.outlet, Standalone)
        copy.holder = holder
        is_elsewhere = holder not in (None, ids.worker)
        session.outlet.redirect(functools.partial(self._pass_event, session, copy) if is_elsewhere else None)

    def _pass_event(self, session: Session, copy: _Copy, message: bytes) -> None:
        # A remote server tells every worker of a change, the holder included.
        from_remote = self._host.server_of(session).spec.url
        if copy.holder and not (from_remote and wire.decode(message).get("method") in wire.CHANGES):
            self._peers.send(copy.holder, SessionEvent(session.id, message))

    def _heard_event(self, worker: str, frame: SessionEvent) -> None:
        if (session := self._host.sessions.get(frame.session)) and isinstance(session.outlet, Standalone):
            session.outlet.send_here(frame.message)

    def _lost_holder(self, worker: str, how: Break) -> None:
        for session, copy in self._copies.items():
            if copy.holder == worker:
                self._set_holder(session, copy, None)

    async def save_streams(self) -> None:
        """For clients that will come back for a result after this worker has gone."""
        saves = []
        for stream in self._host.replay.streams.values():
            if (session := stream.session) and stream.closed and stream.is_resumable():
                saved = SavedStream(session.id, session.server, session.caller, *stream.contents())
                key = f"stream:{stream.id}"
                saves.append(self._store.put(key, frames.encode(saved), self._host.settings.replay_seconds))
        await asyncio.gather(*saves, return_exceptions=True)

    async def saved_stream(self, stream_id: str, owner: tuple[str, str, str]) -> Stream | None:
        stored = await self._store.get(f"stream:{stream_id}") if ids.is_ours(stream_id) else None
        saved = msgspec.msgpack.decode(stored, type=SavedStream) if stored else None
        if saved is None or (saved.session, saved.server, saved.caller) != owner:
            return None
        return Stream.finished(stream_id, saved.skipped, saved.events)


def _task_key(server: Server, task_id: str) -> str:
    return f"task:{server.name}:{wire.encode(task_id[:1000]).decode()}"
