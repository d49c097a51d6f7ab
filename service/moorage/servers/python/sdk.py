"""Takes a server object apart. Only this package touches private names of the SDK or FastMCP.

tests/unit/test_sdk_seams.py checks those that are used here.
"""

import functools
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mcp.server import MCPServer, Server
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.connection import Connection
from mcp.server.context import CallNext, HandlerResult, ServerMiddleware, ServerRequestContext
from mcp.server.request_state import AESGCMRequestStateCodec, RequestStateBoundary, RequestStateSecurity
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from opentelemetry import trace
from starlette.applications import Starlette
from starlette.routing import BaseRoute

from moorage.config.otel import exports
from moorage.logs import adopt
from moorage.protocol import ids
from moorage.protocol.errors import StartError


@dataclass
class Hosted:
    """A server object, taken apart."""

    kernel: Server[Any]
    custom_routes: list[BaseRoute] = field(default_factory=list)
    # For a server with auth of its own: builds the HTTP application that would enforce it.
    guarded_app: Callable[[], Starlette] | None = None
    # Tells the server's framework which front a call came through.
    announce: Callable[[str], object] | None = None
    # Middleware under which the server's framework makes no spans.
    untraced: ServerMiddleware[Any] | None = None
    high_level: MCPServer | None = None


def take_apart(target: object, reference: str) -> Hosted:
    if isinstance(target, Server):
        return Hosted(target)
    if isinstance(target, MCPServer):
        guarded = target.streamable_http_app if target.settings.auth or target._token_verifier else None
        return Hosted(target._lowlevel_server, list(target._custom_starlette_routes), guarded, high_level=target)
    if "fastmcp" in sys.modules and isinstance(target, sys.modules["fastmcp"].FastMCP):
        return _take_apart_fastmcp(target)
    raise StartError(
        f"{reference} is a {type(target).__name__}, not a server. Name an MCPServer, a low-level Server or a FastMCP."
    )


def _take_apart_fastmcp(target: Any) -> Hosted:
    adopt("fastmcp").setLevel(logging.getLogger("mcp").level)
    set_transport = sys.modules["fastmcp.server.context"].set_transport
    return Hosted(
        target._mcp_server,
        target._get_additional_http_routes(),
        (lambda: target.http_app(path="/mcp", host_origin_protection=False)) if target.auth else None,
        # Its authorization checks and the scope of its state both depend on the transport.
        lambda front: set_transport(front if front in ("stdio", "sse") else "streamable-http"),
        _without_fastmcp_spans,
    )


async def _without_fastmcp_spans(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    with sys.modules["fastmcp.telemetry"].suppress_fastmcp_telemetry():
        return await call_next(ctx)


class _SharedCodec:
    """Looks the secret up at each use: a server is built at import, before the workers have agreed on one."""

    _of = staticmethod(functools.lru_cache(1)(lambda secret: AESGCMRequestStateCodec([secret])))

    def seal(self, payload: bytes) -> str:
        return self._of(ids.secret).seal(payload)

    def unseal(self, token: str) -> bytes:
        return self._of(ids.secret).unseal(token)


def share_request_state_key() -> None:
    """A server without a key of its own makes one for each process, and then no other worker could take a retry."""

    def ephemeral(cls: type[RequestStateSecurity], /, **options: Any) -> RequestStateSecurity:
        return cls(codec=_SharedCodec(), **options)

    RequestStateSecurity.ephemeral = classmethod(ephemeral)  # type: ignore[method-assign, assignment]


def open_bus(kernel: Server[Any], max_streams: int) -> InMemorySubscriptionBus | None:
    """The server's subscription bus, unless it brought one that already spans processes."""
    entry = kernel.get_request_handler("subscriptions/listen")
    if entry is None or not isinstance(handler := entry.handler, ListenHandler):
        return None
    if handler._max_subscriptions == ListenHandler(handler._bus)._max_subscriptions:
        handler._max_subscriptions = max_streams  # Its author chose no limit, so ours applies.
    return handler._bus if type(handler._bus) is InMemorySubscriptionBus else None


def nothing_sees_listens(hosted: Hosted) -> bool:
    """Whether no code of the server's author could tell who serves `subscriptions/listen`."""
    kernel = hosted.kernel
    entry = kernel.get_request_handler("subscriptions/listen")
    own_bus = hosted.high_level and hosted.high_level._subscriptions
    is_stock = entry is not None and type(entry.handler) is ListenHandler and entry.handler._bus is own_bus
    return is_stock and not kernel._handler_wrappers and all(type(m) is RequestStateBoundary for m in kernel.middleware)


def drop_idle_tracing(hosted: Hosted) -> None:
    """A framework builds a span for each call even where nothing can record it, or where we make that span."""
    if exports("TRACES") or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        steps = hosted.kernel.middleware
        steps[:] = [step for step in steps if type(step) is not OpenTelemetryMiddleware]
        if hosted.untraced and hosted.untraced not in steps:
            steps.insert(0, hosted.untraced)


def has_cleanup(connection: Connection) -> bool:
    return bool(connection.exit_stack._exit_callbacks)  # type: ignore[attr-defined]
