"""What stdio and HTTP+SSE share: one ordered channel each way, which carries a whole session."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context

from moorage.core import envelope
from moorage.core.host import Host
from moorage.protocol import ids, wire
from moorage.protocol.call import Call, HttpRequest, Outlet
from moorage.protocol.errors import INVALID_PARAMS, REQUEST_CANCELLED, HostError, busy
from moorage.protocol.wire import Json, RequestId
from moorage.servers.base import Server

MAX_HELD = 1000


class Duplex(Outlet):
    """The outlet of a session and of all its calls."""

    def __init__(self, host: Host, server: Server, channel: Outlet, *, front: str, caller: str) -> None:
        self._host = host
        self._server = server
        self._channel = channel
        self.session = host.open_session(server, self, front=front, caller=caller)
        self.session.readers = 1
        self.on_pending: Callable[[RequestId, bool], None] | None = None
        # What a client sends right behind `initialize` waits here until that is answered.
        self.held: deque[tuple[object, HttpRequest | None, Context]] | None = None

    def receive(self, value: object, request: HttpRequest | None = None) -> None:
        """Raises HostError for what is not JSON-RPC."""
        session = self.session
        messages = wire.check_batch(value, session.version if self.held is None else wire.BATCH_VERSION)
        if isinstance(value, list) and self.held is None:
            self._accept_batch(messages, request)
        elif self.held is None or (isinstance(value, dict) and "method" not in value):
            self._accept(messages[0], request, self)
        elif len(self.held) < MAX_HELD:
            self.held.append((value, request, copy_context()))
        else:
            raise busy("Too many messages were sent before `initialize` was answered. Wait for its answer.")

    def _accept_batch(self, messages: list[Json], request: HttpRequest | None) -> None:
        batch = _Batch(self, sum(map(wire.is_request, messages)))
        for message in messages:
            self._accept(message, request, batch)

    def _accept(self, message: Json, request: HttpRequest | None, outlet: Outlet) -> None:
        session, server = self.session, self._server
        if "method" not in message:
            session.answer(message)
            return
        method = message["method"]
        enveloped = wire.VERSION_KEY in wire.member(message.get("params"), "_meta")
        modern = enveloped and session.version is None and method != "initialize"
        call = Call(
            message, outlet, server=server.name, front=session.front, caller=session.caller, session=session,
            version=wire.MODERN_VERSION if modern else session.version or wire.SESSION_VERSIONS[-1], request=request,
        )  # fmt: skip
        if call.id is not None and session.version is None:
            try:
                self._check_opening(call, message)
            except HostError as refusal:
                call.fail(refusal)
        if not call.done:
            self._note(call, True)
            self._host.dispatch(server, call)

    def _check_opening(self, call: Call, message: Json) -> None:
        if call.modern:
            envelope.check(message)
        elif call.method == "initialize":
            self.held = deque()
        elif call.method == "ping":
            call.finish({})
        else:
            advice = "Send `initialize` first, or put the 2026-07-28 envelope in params._meta."
            raise HostError(400, f"The session has not been initialized. {advice}", code=INVALID_PARAMS)

    def send(self, message: bytes) -> bool:
        if self._channel.send(message):
            return True
        # Results share the channel, so once it is full the session cannot go on.
        why = "its client left more than MOORAGE_MAX_BACKLOG_BYTES unread"
        asyncio.get_running_loop().call_soon(self.session.lose, why)
        return False

    def _note(self, call: Call, pending: bool) -> None:
        if self.on_pending and call.id is not None and call.outlet is self:
            self.on_pending(call.id, pending)

    def end(self, call: Call, reply: bytes) -> None:
        self._note(call, False)
        if not _was_cancelled(call):
            self.send(reply)
        if call.method == "initialize" and self.held is not None:
            asyncio.get_running_loop().call_soon(self._accept_held)

    def _accept_held(self) -> None:
        held, self.held = self.held or (), None
        for message, request, context in held:
            try:
                if not self.session.ended:
                    context.run(self.receive, message, request)
            except HostError as refusal:  # A batch, in a revision that turned out to have none.
                self.send(wire.encode(wire.error_reply(None, refusal.render(ids.mint(), time.monotonic()))))

    def congestion(self) -> Awaitable[None] | None:
        return self._channel.congestion()

    def close(self) -> None:
        self.session.lose("its stream closed")  # At once, or a call could be accepted whose answer has no way out.
        self._channel.close()


def _was_cancelled(call: Call) -> bool:
    """Nothing may be sent for a request that the client has cancelled."""
    return call.failure is not None and call.failure.code == REQUEST_CANCELLED


class _Batch(Outlet):
    """Gathers the replies to a batch into one."""

    def __init__(self, duplex: Duplex, calls: int) -> None:
        self._duplex = duplex
        self._calls = calls
        self._replies: list[bytes] = []

    def send(self, message: bytes) -> bool:
        return self._duplex.send(message)

    def end(self, call: Call, reply: bytes) -> None:
        self._calls -= 1
        if not _was_cancelled(call):
            self._replies.append(reply)
        if not self._calls and self._replies:
            self._duplex.send(b"[%b]" % b",".join(self._replies))
