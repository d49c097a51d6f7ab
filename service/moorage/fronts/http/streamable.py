"""Streamable HTTP with sessions (2025-03-26 to 2025-11-25)."""

from mcp_types import UNSUPPORTED_PROTOCOL_VERSION

from moorage.core.host import Host
from moorage.core.streams import Standalone, Stream
from moorage.fronts.http.answers import answer, open_stream
from moorage.fronts.http.events import EVENT_STREAM, priming_event, reading
from moorage.fronts.http.exchange import Exchange
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, quoted
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server

FRONT = "sessions"
SESSION_HEADER = b"mcp-session-id"

_INITIALIZE = (
    '{"jsonrpc":"2.0","id":1,"method":"initialize","params":'
    '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"curl","version":"1"}}}'
)


class Streamable:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def post(self, exchange: Exchange, server: Server, value: object) -> None:
        if isinstance(value, dict) and value.get("method") == "initialize" and "id" in value:
            await self._initialize(exchange, server, wire.check(value))
            return
        session = None
        if SESSION_HEADER in exchange.headers or server.spec.isolation != "stateless":
            if SESSION_HEADER not in exchange.headers:
                wire.check(value)
            session = self._session(exchange, server)
            server = self._host.server_of(session)
        # The specification says which revision to assume where nothing names one.
        version = (session and session.version) or exchange.header(b"mcp-protocol-version") or wire.BATCH_VERSION
        messages = wire.check_batch(value, version)
        requests = sum("method" in message and "id" in message for message in messages)
        stream = open_stream(self._host, exchange, requests)
        answered = None
        for message in messages:
            if "method" in message:
                call = Call(
                    message, stream, server=server.name, front=FRONT, version=version, caller=exchange.caller,
                    session=session, request=exchange,
                )  # fmt: skip
                self._host.dispatch(server, call)
                answered = call if call.id is not None else answered
            elif session:
                session.answer(message)
        if answered:
            await answer(self._host, exchange, stream, answered, batch=isinstance(value, list))
        else:
            await exchange.acknowledge()

    async def _initialize(self, exchange: Exchange, server: Server, message: Json) -> None:
        host = self._host
        stream = open_stream(host, exchange, 1)
        outlet = Standalone(host.settings.max_backlog_bytes)
        session = host.open_session(server, outlet, front=FRONT, caller=exchange.caller)
        call = Call(
            message, stream, server=server.name, front=FRONT, version=wire.SESSION_VERSIONS[-1],
            caller=exchange.caller, session=session, request=exchange,
        )  # fmt: skip
        host.dispatch(server, call)
        await answer(host, exchange, stream, call, headers=[(SESSION_HEADER, session.id.encode())])
        if session.version is None:
            host.sessions.end(session, "its handshake failed")

    async def get(self, exchange: Exchange, server: Server) -> None:
        host = self._host
        if SESSION_HEADER not in exchange.headers and server.spec.isolation == "stateless":
            raise HostError(405, f"POST a JSON-RPC message here. {self._example(exchange)}", headers={"allow": "POST"})
        session = self._session(exchange, server)
        if not exchange.accepts(EVENT_STREAM):
            raise HostError(406, "A GET opens an event stream. Send `Accept: text/event-stream`.")
        if last_event := exchange.header(b"last-event-id"):
            stream = self._resume(session, last_event)
        else:
            host.refuse_if_draining()
            assert isinstance(session.outlet, Standalone)
            stream = session.outlet.open()
            if not stream.id:
                host.replay.register(stream, session.id)
        primed = (session.version or "") >= wire.PRIMED_VERSION and not (last_event and stream.unsent)
        session.readers += 1
        try:
            with reading(exchange, stream, host.settings.heartbeat_seconds) as reader:
                await reader.send_events(opening=priming_event(stream) if primed else b"")
        finally:
            session.readers -= 1
            host.sessions.touch(session)

    def _resume(self, session: Session, last_event: str) -> Stream:
        stream_id, _, number = last_event.rpartition("_")
        if not (number.isascii() and number.isdigit() and len(number) < 20):
            raise HostError(400, f"{quoted(last_event)} is not one of our event ids. Send the last id you received.")
        stream = self._host.replay.streams.get(stream_id)
        if stream is None or stream.session_id != session.id or not stream.rewind(int(number)):
            raise HostError(
                410,
                "The stream cannot be resumed without a gap: the events after that id are no longer kept. "
                "MOORAGE_REPLAY_SECONDS and MOORAGE_REPLAY_BYTES set how much is.",
            )
        return stream

    async def delete(self, exchange: Exchange, server: Server) -> None:
        self._host.sessions.end(self._session(exchange, server), "its client closed it")
        await exchange.respond(200, headers=())

    def _session(self, exchange: Exchange, server: Server) -> Session:
        session_id = exchange.header(SESSION_HEADER)
        if not session_id:
            problem = "The request has no Mcp-Session-Id header. Open a session, and send back the id that you get."
            raise HostError(400, f"{problem} {self._example(exchange)}")
        return self._host.sessions.find(session_id, server=server.name, front=FRONT, caller=exchange.caller)

    def _example(self, exchange: Exchange) -> str:
        key = ' -H "Authorization: Bearer $KEY"' if exchange.headers.keys() & {b"authorization", b"x-api-key"} else ""
        url = exchange.own_url(self._host.settings)
        return f"To begin: curl -i {url} -H 'Content-Type: application/json'{key} -d '{_INITIALIZE}'"


def unsupported_version(version: str) -> HostError:
    supported = [*wire.SESSION_VERSIONS, wire.MODERN_VERSION]
    return HostError(
        400,
        f"Unsupported protocol version {quoted(version)}. Use one of {', '.join(supported)}.",
        code=UNSUPPORTED_PROTOCOL_VERSION,
        data={"supported": supported, "requested": version[: wire.MAX_NAME_LENGTH]},
    )
