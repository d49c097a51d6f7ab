"""A call: one request, its ordered events, and exactly one ending."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, MutableMapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from moorage.protocol import ids, trail, wire
from moorage.protocol.errors import HostError, failed
from moorage.protocol.wire import Json, RequestId

if TYPE_CHECKING:
    from moorage.access.policy import Grant
    from moorage.protocol.session import Session

LOCAL = "local"  # The caller where no auth is set.


class HttpRequest(Protocol):
    """The HTTP request that carried a message."""

    scope: MutableMapping[str, Any]
    body: bytes
    started: float
    in_task: bool
    trace_id: str
    grant: Grant | None  # None where there is no policy.

    @property
    def request_id(self) -> str: ...


class Outlet:
    """Where messages for a client go. Sending never waits, so a slow reader cannot hold up a shared server."""

    __slots__ = ()
    internal = False  # No client is behind it.

    def send(self, message: bytes) -> bool:
        """Queues an event. False means that the client has fallen too far behind to take it."""
        raise NotImplementedError

    def end(self, call: Call, reply: bytes) -> None:
        raise NotImplementedError

    def carries_events(self) -> bool:
        return True

    def congestion(self) -> Awaitable[None] | None:
        """What a sender that serves only this client can wait for, while the client is behind."""
        return None

    def slow(self) -> None:
        """The call will not end at once."""

    def hang_up(self) -> None:
        """Closes the connection, leaving the client to resume the stream."""

    def close(self) -> None:
        """Nothing more will be sent."""


class Collector(Outlet):
    """The outlet of a call that we make ourselves."""

    internal = True

    def __init__(self) -> None:
        self.ended = asyncio.Event()

    def send(self, message: bytes) -> bool:
        return True

    def end(self, call: Call, reply: bytes) -> None:
        self.ended.set()


class Call:
    """Also stands for a client's notification, which has no id and no ending."""

    __slots__ = (
        "_ref", "answered", "caller", "done", "error", "failure", "first_event", "front", "handed", "id", "internal",
        "meta", "method", "modern", "name", "on_abort", "on_end", "on_result", "outcome", "outlet", "params",
        "reply_bytes", "request", "result", "result_limit", "server", "session", "started", "timer", "version",
    )  # fmt: skip

    def __init__(
        self,
        message: Json,
        outlet: Outlet,
        server: str,
        front: str,
        version: str,
        caller: str = LOCAL,
        session: Session | None = None,
        request: HttpRequest | None = None,
    ) -> None:
        self.id: RequestId | None = message.get("id")
        self.method: str = message["method"]
        self.params: Json | None = message.get("params")
        params = self.params or {}
        self.meta: Json = meta if type(meta := params.get("_meta")) is dict else {}
        self.name = name if type(name := params.get("name")) is str else None  # Of the tool or prompt.
        self.outlet = outlet
        self.server = server
        self.front = front
        self.version = version
        self.modern = version == wire.MODERN_VERSION
        self.caller = caller
        self.session = session
        self.request = request
        self.internal = outlet.internal
        self.started = request.started if request else time.monotonic()
        self.handed = self.first_event = self.answered = 0.0  # When the server got it, first spoke, and answered.
        self.result_limit = sys.maxsize
        self.done = False
        self.reply_bytes = 0
        self.result: Json | None = None
        self.error: Json | None = None
        self.failure: HostError | None = None
        self.outcome = ""  # Empty for a success. Otherwise the error's code, or `tool_error`.
        self.timer: asyncio.TimerHandle | None = None
        self.on_abort: Callable[[], object] | None = None  # The server's way to stop the work.
        self.on_end: Callable[[Call], None] | None = None  # The core's look at the ending, before it is sent.
        self.on_result: Callable[[Call, Json], Json] | None = None  # The core's last word on a result.
        self._ref = ""
        trail.note("Received", message, self)

    @property
    def ref(self) -> str:
        """The call's name in logs and errors."""
        if not self._ref:
            self._ref = self.request.request_id if self.request else ids.mint()
        return self._ref

    @property
    def trace_id(self) -> str:
        if "traceparent" in self.meta:
            return wire.trace_id_in(self.meta["traceparent"])
        return self.request.trace_id if self.request else ""

    def param(self, name: str) -> Any:
        return self.params.get(name) if self.params else None

    def emit(self, message: Json) -> None:
        if self.done:
            return
        self.first_event = self.first_event or time.monotonic()
        trail.note("Sent", message, self)
        if not self.outlet.send(wire.encode(message)):
            advice = "Read them faster, or raise MOORAGE_MAX_BACKLOG_BYTES."
            self.abort(failed(507, f"The call was stopped because too many of its events were unread. {advice}"))

    def finish(self, result: Json) -> None:
        if not self.done:
            self.result = self.on_result(self, result) if self.on_result else result
            self._end()

    def reject(self, error: Json) -> None:
        """Ends the call with the hosted server's own error."""
        if not self.done:
            self.error = error
            self._end()

    def fail(self, failure: HostError) -> None:
        if not self.done:
            self.failure = failure
            self.reject(failure.render(self.ref, self.started, self.trace_id))

    def abort(self, failure: HostError) -> None:
        """Ends the call now, and tells the server to stop working on it."""
        if not self.done:
            stop = self.on_abort
            self.fail(failure)
            if stop:
                stop()

    def _end(self) -> None:
        # Encoded first: a result that is not JSON raises here, while the call can still end with an error.
        self.answered = time.monotonic()
        if self.error is None:
            message = {"jsonrpc": "2.0", "id": self.id, "result": self.result}
            self.outcome = "tool_error" if self.result and self.result.get("isError") is True else ""
        else:
            self.outcome = str(self.error.get("code"))[:20]
            message = wire.error_reply(self.id, self.error)
        reply = wire.encode(message)
        self.reply_bytes = len(reply)
        if self.reply_bytes > self.result_limit and self.failure is None:
            self.result = None
            self.fail(wire.result_too_large(self.result_limit))
            return
        trail.note("Sent", message, self)
        self.done = True
        self.on_abort = None
        if self.on_end:
            self.on_end(self)
        self.outlet.end(self, reply)


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
