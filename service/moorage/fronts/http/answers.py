"""Answers a POST that holds requests: as JSON when they end quickly and quietly, and as an event stream if not."""

from collections.abc import Callable, Sequence

import msgspec

from moorage.core.host import Host
from moorage.core.streams import Stream
from moorage.fronts.http.events import EVENT_STREAM, as_json, priming_event, reading
from moorage.fronts.http.exchange import JSON, Exchange, Header, Rest, finish, headers_of
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, cancelled

# A stream starts with status 200. A call that could not be resumed anyway waits longer, for its true status.
UNRESUMABLE_WAIT_SECONDS = 2


def open_stream(host: Host, exchange: Exchange, calls: int) -> Stream:
    wants_events = exchange.accepts(EVENT_STREAM)
    if not wants_events and not exchange.accepts(JSON[1]):
        raise HostError(406, "Send `Accept: application/json, text/event-stream`, or no Accept header.")
    return Stream(host.settings.max_backlog_bytes, calls, wants_events)


class Answer(msgspec.Struct):
    host: Host
    exchange: Exchange
    stream: Stream
    call: Call  # The request, or any one of a batch.
    batch: bool = False
    headers: Sequence[Header] = ()
    status_of: Callable[[Call], int] | None = None

    def give(self) -> Rest:
        stream = self.stream
        if stream.closed or stream.eventful:
            return self.begin()
        if self.exchange.in_task:
            return self._begin_when_woken()
        stream.on_wake = self._woken
        return None

    def _woken(self) -> None:
        self.exchange.take_step(Answer.begin, self)

    async def _begin_when_woken(self) -> None:
        await self.stream.wait()
        await finish(self.begin())

    def begin(self) -> Rest:
        """Unlike `give`, it does not wait to be told that the call is slow."""
        exchange, stream, call = self.exchange, self.stream, self.call
        if stream.eventful or not stream.closed:
            return self._slowly()
        body = as_json(exchange, stream, self.batch)
        if call.error is None or self.batch:
            return exchange.reply(body, self.headers)
        if call.failure:
            return exchange.respond(call.failure.status, body, [JSON, *headers_of(call.failure)])
        return exchange.respond(self.status_of(call) if self.status_of else 200, body)

    async def _slowly(self) -> None:
        exchange, stream, call, headers = self.exchange, self.stream, self.call, self.headers
        heartbeat, session = self.host.settings.heartbeat_seconds, call.session
        with reading(exchange, stream, heartbeat) as reader:
            if not exchange.names(EVENT_STREAM) or call.method == "initialize":
                await reader.wait(heartbeat)
            elif session is None:
                await reader.wait(min(heartbeat, UNRESUMABLE_WAIT_SECONDS))
            if stream.closed and not stream.eventful:
                await finish(self.begin())
                return
            if not stream.wants_events:
                await reader.send_padded_json(headers, batch=self.batch)
            elif session is None:
                await reader.send_events(headers)
            else:
                self.host.replay.register(stream, session)
                primed = session.version is not None and session.version >= wire.PRIMED_VERSION
                await reader.send_events(headers, priming_event(stream) if primed else b"")
        if session is None or call.method == "initialize":
            call.abort(cancelled())  # Without a session, a disconnect is a cancellation. In one, it never is.
