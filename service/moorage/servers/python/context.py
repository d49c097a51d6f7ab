"""Our calls and sessions, in the shapes that the SDK's kernel expects of a transport."""

import asyncio
import time
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import MCPError, NoBackChannelError, RequestTimeoutError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types import REQUEST_TIMEOUT
from starlette.requests import Request
from starlette.types import Message

from moorage.protocol import wire
from moorage.protocol.call import Call, Outlet
from moorage.protocol.session import STREAMABLE, Question, Session
from moorage.protocol.wire import Json

BURST_SECONDS = 0.001

Params = Mapping[str, Any] | None


@cache
def scope_class() -> type[anyio.CancelScope]:
    """anyio would work out for each scope which event loop is running."""
    return type(anyio.CancelScope())


async def _ask(session: Session, call: Call | None, method: str, params: Params, options: CallOptions) -> Json:
    inbox: asyncio.Queue[Json] = asyncio.Queue()
    report = options.get("on_progress")
    question = Question(inbox.put_nowait, inbox.put_nowait if report else None, call)
    question_id = session.ask(method, dict(params) if params else None, question)
    try:
        with anyio.fail_after(options.get("timeout")):
            while "method" in (message := await inbox.get()):
                progress = wire.member(message, "params")
                if report and "progress" in progress:
                    await report(progress["progress"], progress.get("total"), progress.get("message"))
    except TimeoutError:
        raise RequestTimeoutError(REQUEST_TIMEOUT, f"Request {method!r} timed out") from None
    finally:
        session.withdraw(question_id)
    if isinstance(result := message.get("result"), dict):
        return result
    error = message["error"]
    raise MCPError(error["code"], error["message"], error.get("data"))


async def _receive_body(call: Call) -> Message:
    if call.done or call.request is None:
        return {"type": "http.disconnect"}
    return {"type": "http.request", "body": call.request.body, "more_body": False}


async def _hang_up(outlet: Outlet) -> None:
    outlet.hang_up()


class SessionChannel:
    """The SDK's `Outbound`: messages to a session's client that belong to no call."""

    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    async def send_raw_request(self, method: str, params: Params, opts: CallOptions | None = None) -> Json:
        return await _ask(self._session, None, method, params, opts or {})

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        self._session.emit(wire.notification(method, None if params is None else dict(params)))
        await asyncio.sleep(0)


class CallContext:
    """The SDK's `DispatchContext` for one call."""

    __slots__ = ("_call", "_cancel_requested", "_yielded", "message_metadata", "request_id")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._yielded = 0.0
        self._cancel_requested: anyio.Event | None = None
        self.request_id = call.id
        self.message_metadata: ServerMessageMetadata | None = None
        if call.request:
            # Methods of ours here would make a cycle, and keep each request in memory until a collection.
            request = Request(call.request.scope, partial(_receive_body, call))
            self.message_metadata = metadata = ServerMessageMetadata(request_context=request)
            if call.front == STREAMABLE and call.session and call.version >= wire.PRIMED_VERSION:
                metadata.close_sse_stream = partial(_hang_up, call.outlet)
                metadata.close_standalone_sse_stream = partial(_hang_up, call.session.outlet)

    @property
    def transport(self) -> TransportContext:
        headers = self.message_metadata.request_context.headers if self.message_metadata else None
        return TransportContext(kind=self._call.front, can_send_request=self.can_send_request, headers=headers)

    @property
    def can_send_request(self) -> bool:
        call = self._call
        return call.session is not None and not call.modern and not call.done and call.outlet.carries_events()

    @property
    def progress_token(self) -> str | int | None:
        token = self._call.meta.get("progressToken")
        return token if type(token) in (str, int) else None

    @property
    def cancel_requested(self) -> anyio.Event:
        self._cancel_requested = self._cancel_requested or anyio.Event()
        return self._cancel_requested

    def cancel(self, scope: anyio.CancelScope) -> None:
        self.cancel_requested.set()
        scope.cancel()

    async def send_raw_request(self, method: str, params: Params, opts: CallOptions | None = None) -> Json:
        if not self.can_send_request or self._call.session is None:
            raise NoBackChannelError(method)
        return await _ask(self._call.session, self._call, method, params, opts or {})

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        call = self._call
        call.emit(wire.notification(method, None if params is None else dict(params)))
        if not call.done and (congestion := call.outlet.congestion()):
            await congestion
        # A tool that only computes and reports must still let its events out, and be cancellable. A burst shares one
        # write. That takes two turns of the loop: one to frame it, and one to send it.
        if time.monotonic() - self._yielded > BURST_SECONDS:
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            self._yielded = time.monotonic()

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if (token := self.progress_token) is not None:
            params: Json = {"progressToken": token, "progress": progress}
            if total is not None:
                params["total"] = total
            if message is not None:
                params["message"] = message
            await self.notify(wire.PROGRESS, params)
