"""HTTP+SSE (2024-11-05): a GET opens the session and carries every answer; messages are posted beside it."""

import re
from urllib.parse import quote

from moorage.core.host import Host
from moorage.core.streams import Stream
from moorage.fronts.duplex import Duplex
from moorage.fronts.http.events import EVENT_STREAM, reading
from moorage.fronts.http.exchange import Exchange, Rest
from moorage.protocol.errors import HostError
from moorage.servers.base import Server

FRONT = "sse"
_SESSION_ID = re.compile(rb"(?:^|&)sessionId=([^&]+)")


def session_id_of(exchange: Exchange) -> str:
    if (found := _SESSION_ID.search(exchange.scope["query_string"])) is None:
        advice = "Post to the address in the `endpoint` event of /sse, or use Streamable HTTP at /mcp."
        raise HostError(400, f"The request has no sessionId. {advice}")
    return found[1].decode("latin-1")


class Sse:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def get(self, exchange: Exchange, server: Server) -> None:
        host = self._host
        if not exchange.accepts(EVENT_STREAM):
            raise HostError(406, "This is an event stream. Send `Accept: text/event-stream`.")
        stream = Stream(host.settings.max_backlog_bytes)
        duplex = Duplex(host, server, stream, front=FRONT, caller=exchange.caller)
        session, duplex.on_pending = duplex.session, exchange.on_pending
        folder = quote(exchange.path.rpartition("/")[0])
        endpoint = f"{host.settings.path_prefix}{folder}/messages?sessionId={session.id}"
        exchange.wind_down = lambda: None if session.calls else duplex.close()
        try:
            with reading(exchange, stream, host.settings.heartbeat_seconds) as reader:
                await reader.send_events(opening=f"event: endpoint\ndata: {endpoint}\n\n".encode())
        finally:
            host.sessions.end(session, "its event stream closed")

    def post(self, exchange: Exchange, server: Server, session_id: str, value: object) -> Rest:
        session = self._host.sessions.find(session_id, server=server.name, front=FRONT, caller=exchange.caller)
        assert isinstance(session.outlet, Duplex)
        session.outlet.receive(value, exchange)
        return exchange.acknowledge()
