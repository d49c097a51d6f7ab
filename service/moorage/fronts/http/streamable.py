"""Streamable HTTP with sessions (2025-03-26 to 2025-11-25)."""

from moorage.cluster.barrier import Held
from moorage.cluster.node import Node
from moorage.cluster.records import SETTINGS
from moorage.core.sessions import CLOSED
from moorage.core.streams import STANDALONE, Standalone, Stream
from moorage.fronts.http.answers import Answer, open_stream
from moorage.fronts.http.events import EVENT_STREAM, priming_event, reading
from moorage.fronts.http.exchange import Exchange, Rest, finish
from moorage.protocol import ids, wire
from moorage.protocol.call import Call, Outlet
from moorage.protocol.errors import HostError, quoted
from moorage.protocol.session import STREAMABLE, Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server

SESSION_HEADER = b"mcp-session-id"

_INITIALIZE = (
    '{"jsonrpc":"2.0","id":1,"method":"initialize","params":'
    '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"curl","version":"1"}}}'
)


class Streamable:
    def __init__(self, node: Node, *, opens_sessions: bool) -> None:
        self._opens_sessions = opens_sessions
        self._host = node.host
        self._records = node.records
        self._barrier = node.barrier

    def post(self, exchange: Exchange, server: Server, session_id: str | None, value: object) -> Rest:
        if type(value) is dict and value.get("method") == "initialize" and "id" in value and self._opens_sessions:
            return self._initialize(exchange, server, wire.check(value))
        if session_id and (not server.keeps_sessions or self._host.sessions.get(session_id)):
            session = self._find(exchange, server, session_id)
            return self._accept(exchange, self._host.server_of(session), session, value)
        if SESSION_HEADER not in exchange.headers:
            if server.spec.isolation == "stateless":
                return self._accept(exchange, server, None, value)
            wire.check(value)
        return self._accept_in_stored_session(exchange, server, value)

    async def _accept_in_stored_session(self, exchange: Exchange, server: Server, value: object) -> None:
        session = await self._session(exchange, server)
        await finish(self._accept(exchange, self._host.server_of(session), session, value))

    def _accept(self, exchange: Exchange, server: Server, session: Session | None, value: object) -> Rest:
        # The specification says which revision to assume where nothing names one.
        version = (session and session.version) or exchange.header(b"mcp-protocol-version") or wire.BATCH_VERSION
        messages = wire.check_batch(value, version)
        stream = open_stream(self._host, exchange, sum(map(wire.is_request, messages)) if type(value) is list else 1)
        answered = None
        for message in messages:
            if "method" in message:
                outlet: Outlet = stream
                if message["method"] in SETTINGS and session and self._records.is_spread(session):
                    outlet = Held(stream, self._barrier)
                call = Call(message, outlet, server.name, STREAMABLE, version, exchange.caller, session, exchange)
                if session and call.method == wire.CANCELLED:
                    self._records.cancel_elsewhere(session, call.param("requestId"))
                self._host.dispatch(server, call)
                answered = call if call.id is not None else answered
            elif session:
                session.answer(message)
        if answered:
            return Answer(self._host, exchange, stream, answered, type(value) is list).give()
        return exchange.acknowledge()

    def _initialize(self, exchange: Exchange, server: Server, message: Json) -> Rest:
        host = self._host
        stream = open_stream(host, exchange, 1)
        outlet = Standalone(host.settings.max_backlog_bytes)
        session = host.open_session(server, outlet, front=STREAMABLE, caller=exchange.caller)
        call = Call(
            message, stream, server.name, STREAMABLE, wire.SESSION_VERSIONS[-1], exchange.caller, session, exchange
        )
        host.dispatch(server, call)
        answer = Answer(host, exchange, stream, call, headers=[(SESSION_HEADER, session.id.encode())])
        return self._answer_once_stored(session, answer) if server.keeps_sessions else answer.give()

    async def _answer_once_stored(self, session: Session, answer: Answer) -> None:
        """The client's next request may reach any worker."""
        call = answer.call
        while not call.done:
            await answer.stream.wait()
        try:
            if call.result is not None:
                await self._records.create(session, call.result)
        except HostError:
            self._host.sessions.end(session, "it could not be stored")
            raise
        await finish(answer.begin())

    async def get(self, exchange: Exchange, server: Server) -> None:
        if SESSION_HEADER not in exchange.headers and server.spec.isolation == "stateless":
            raise HostError(405, f"POST a JSON-RPC message here. {self._example(exchange)}", headers={"allow": "POST"})
        session_id = self._session_id(exchange)
        if not exchange.accepts(EVENT_STREAM):
            raise HostError(406, "A GET opens an event stream. Send `Accept: text/event-stream`.")
        last_event = exchange.header(b"last-event-id") or ""
        if last_event and STANDALONE not in last_event:
            stream = await self._resume_call(exchange, server, session_id, last_event)
            await self._send(exchange, stream, stream.session, resumed=True)
            return
        session = await self._session(exchange, server)
        assert isinstance(session.outlet, Standalone)
        if not session.calls:
            self._host.refuse_if_draining()
        stream = session.outlet.open()
        if ids.worker_of(last_event) == ids.worker and (stream.id or not server.keeps_sessions):
            stream_id, number = _split(last_event)
            if stream.id != stream_id or not stream.rewind(number):
                raise _gap()
        elif last_event:
            self._records.catch_up(session)
        if not stream.id:
            self._host.replay.register(stream, session, STANDALONE)
        self._records.hold_stream(session)
        await self._send(exchange, stream, session, resumed=bool(last_event))

    async def _send(self, exchange: Exchange, stream: Stream, session: Session | None, *, resumed: bool) -> None:
        version = (session and session.version) or ""
        opening = priming_event(stream) if version >= wire.PRIMED_VERSION and not (resumed and stream.unsent) else b""
        exchange.wind_down = stream.hang_up
        with reading(exchange, stream, self._host.settings.heartbeat_seconds) as reader:
            if session is None:
                await reader.send_events()
                return
            session.readers += 1
            try:
                if STANDALONE in stream.id and self._records.is_spread(session):
                    await self._barrier.wait()
                await reader.send_events(opening=opening)
            finally:
                session.readers -= 1
                self._host.sessions.touch(session)

    async def _resume_call(self, exchange: Exchange, server: Server, session_id: str, last_event: str) -> Stream:
        """Needs no live session: a result can be fetched after the worker that held both has gone."""
        stream_id, number = _split(last_event)
        asker = session_id, server.name, exchange.caller
        stream = self._host.replay.streams.get(stream_id)
        if stream and (session := stream.session):
            stream = stream if stream.is_resumable() and (session.id, session.server, session.caller) == asker else None
        elif ids.worker_of(stream_id) != ids.worker:
            stream = await self._records.saved_stream(stream_id, asker)
        if stream and stream.rewind(number):
            return stream
        if stream is None and server.keeps_sessions and not self._host.sessions.get(session_id):
            await self._records.load(session_id, server, exchange.caller)
        elif stream is None:
            await self._session(exchange, server)
        raise _gap()

    def delete(self, exchange: Exchange, server: Server) -> Rest:
        if server.keeps_sessions:
            return self._delete_stored(exchange, server)
        self._host.sessions.end(self._find(exchange, server, self._session_id(exchange)), CLOSED)
        return exchange.acknowledge()

    async def _delete_stored(self, exchange: Exchange, server: Server) -> None:
        await self._records.delete(await self._session(exchange, server))
        await finish(exchange.acknowledge())

    def _session_id(self, exchange: Exchange) -> str:
        if session_id := exchange.header(SESSION_HEADER):
            return session_id
        problem = "The request has no Mcp-Session-Id header. Open a session, and send back the id that you get."
        raise HostError(400, f"{problem} {self._example(exchange)}")

    async def _session(self, exchange: Exchange, server: Server) -> Session:
        sessions, session_id = self._host.sessions, self._session_id(exchange)
        if server.keeps_sessions and sessions.get(session_id) is None:
            self._records.restore(await self._records.load(session_id, server, exchange.caller), server)
        return self._find(exchange, server, session_id)

    def _find(self, exchange: Exchange, server: Server, session_id: str) -> Session:
        return self._host.sessions.find(session_id, server=server.name, front=STREAMABLE, caller=exchange.caller)

    def _example(self, exchange: Exchange) -> str:
        key = ' -H "Authorization: Bearer $KEY"' if exchange.headers.keys() & {b"authorization", b"x-api-key"} else ""
        url = exchange.own_url(self._host.settings)
        return f"To begin: curl -i {url} -H 'Content-Type: application/json'{key} -d '{_INITIALIZE}'"


def _split(last_event: str) -> tuple[str, int]:
    stream_id, _, number = last_event.rpartition("_")
    if not (number.isascii() and number.isdigit() and len(number) < 20):
        raise HostError(400, f"{quoted(last_event)} is not one of our event ids. Send the last id you received.")
    return stream_id, int(number)


def _gap() -> HostError:
    return HostError(
        410,
        "The stream cannot be resumed without a gap: its worker died, or the events after that id are no longer kept. "
        "MOORAGE_REPLAY_SECONDS and MOORAGE_REPLAY_BYTES set how much is.",
    )
