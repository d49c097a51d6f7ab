"""Answers a POST that holds requests: as JSON when they end quickly and quietly, and as an event stream if not."""

from collections.abc import Callable, Iterable

from moorage.core.host import Host
from moorage.core.streams import Stream
from moorage.fronts.http.events import EVENT_STREAM, as_json, priming_event, reading
from moorage.fronts.http.exchange import JSON, Exchange, Header, headers_of
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, cancelled

# A stream starts with status 200. A call that could not be resumed anyway waits longer, for its true status.
UNRESUMABLE_WAIT_SECONDS = 2


def open_stream(host: Host, exchange: Exchange, calls: int) -> Stream:
    wants_events = exchange.accepts(EVENT_STREAM)
    if not wants_events and not exchange.accepts(JSON[1]):
        raise HostError(406, "Send `Accept: application/json, text/event-stream`, or no Accept header.")
    return Stream(host.settings.max_backlog_bytes, calls, wants_events=wants_events)


async def answer(
    host: Host,
    exchange: Exchange,
    stream: Stream,
    call: Call,
    *,
    batch: bool = False,
    headers: Iterable[Header] = (),
    status_of: Callable[[Call], int] | None = None,
) -> None:
    """`call` is the request, or any one of a batch."""
    if not stream.closed and not stream.eventful:
        await stream.wait()
    if (stream.eventful or not stream.closed) and await _answer_slowly(host, exchange, stream, call, batch, headers):
        return
    if call.error is None or batch:
        await exchange.respond(200, as_json(exchange, stream, batch=batch), [JSON, *headers])
    elif call.failure:
        await exchange.respond(call.failure.status, as_json(exchange, stream), [JSON, *headers_of(call.failure)])
    else:
        await exchange.respond(status_of(call) if status_of else 200, as_json(exchange, stream))


async def _answer_slowly(
    host: Host, exchange: Exchange, stream: Stream, call: Call, batch: bool, headers: Iterable[Header]
) -> bool:
    """Returns False if the call turned out to end quietly, before anything had to be sent."""
    heartbeat = host.settings.heartbeat_seconds
    session = call.session
    streaming_client = exchange.names(EVENT_STREAM)
    with reading(exchange, stream, heartbeat) as reader:
        if not streaming_client or call.method == "initialize":
            await reader.wait(heartbeat)
        elif session is None:
            await reader.wait(min(heartbeat, UNRESUMABLE_WAIT_SECONDS))
        if stream.closed and not stream.eventful:
            return False
        if not stream.wants_events:
            await reader.send_padded_json(headers, batch=batch)
        elif session is None:
            await reader.send_events(headers)
        else:
            host.replay.register(stream, session)
            primed = session.version is not None and session.version >= wire.PRIMED_VERSION
            await reader.send_events(headers, priming_event(stream) if primed else b"")
    if session is None or call.method == "initialize":
        call.abort(cancelled())  # Without a session, a disconnect is a cancellation. In one, it never is.
    return True
