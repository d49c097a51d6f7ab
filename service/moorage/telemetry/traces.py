"""Traces. Sampling is decided first, so an unsampled request touches neither the SDK nor its instrumentation."""

import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.starlette import StarletteInstrumentor
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from moorage import __version__
from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.servers.base import Server
from moorage.telemetry.otlp import resource

BURST_SECONDS = 10
_PROCEED = "moorage.traced"

_chosen: ContextVar[bool] = ContextVar("chosen", default=False)


class _Sampler(sampling.Sampler):
    """Keeps the spans of requests that we chose, the hosted server's own among them, whatever the client's flag."""

    def should_sample(
        self, parent_context: context.Context | None, *args: Any, **kwargs: Any
    ) -> sampling.SamplingResult:
        decider = sampling.ALWAYS_ON if _chosen.get() else sampling.ALWAYS_OFF
        return decider.should_sample(parent_context, *args, **kwargs)

    def get_description(self) -> str:
        return "MoorageRateLimited"


class _Proceed:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope[_PROCEED](send)


def _context_in(carrier: wire.Json) -> context.Context | None:
    found = propagate.extract({key: value for key, value in carrier.items() if isinstance(value, str)})
    return found if trace.get_current_span(found).get_span_context().is_valid else None


class Traces(Observer):
    def __init__(self, host: Host) -> None:
        self._interval = 1 / host.settings.traces_per_second
        self.next_due = time.monotonic() - BURST_SECONDS + self._interval  # No request before then is sampled.
        # A sampler that the operator names decides among the requests that the cap lets through.
        sampler = None if os.environ.get("OTEL_TRACES_SAMPLER") else _Sampler()
        self.provider = TracerProvider(sampler, resource(), shutdown_on_exit=False)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self.provider)
        self._tracer = self.provider.get_tracer("moorage", __version__)
        self._spans: dict[Call, trace.Span] = {}
        self._http = self._instrumented_app()
        host.observers.append(self)
        host.router.trace = self.call

    def _instrumented_app(self) -> Starlette:
        paths = [f"{folder}/{endpoint}" for folder in ("", "/{server}") for endpoint in ("mcp", "messages")]
        app = Starlette(routes=[Route(path, _Proceed()) for path in paths])
        StarletteInstrumentor.instrument_app(app, tracer_provider=self.provider, meter_provider=NoOpMeterProvider())
        app.user_middleware[0].kwargs["exclude_spans"] = ["receive", "send"]  # Otherwise each chunk gets a span.
        return app

    def wants_another(self, now: float) -> bool:
        if now < self.next_due:
            return False
        self.next_due = max(self.next_due, now - BURST_SECONDS + self._interval) + self._interval
        return True

    async def request(
        self,
        scope: Scope,
        path: str,
        receive: Receive,
        send: Send,
        meta: wire.Json,
        proceed: Callable[[Send], Awaitable[None]],
    ) -> None:
        """Runs `proceed` inside the span of an HTTP request."""
        headers = scope["headers"]
        if isinstance(parent := meta.get("traceparent"), str) and all(name != b"traceparent" for name, _ in headers):
            headers = [*headers, (b"traceparent", parent.encode(errors="replace"))]
        _chosen.set(True)
        # The query is left out because it holds session ids.
        await self._http(
            {**scope, "path": path, "query_string": b"", "headers": headers, _PROCEED: proceed}, receive, send
        )

    @contextmanager
    def hop(self, worker: str) -> Iterator[str]:
        """The span of carrying a request to another worker. Yields the `traceparent` for that worker."""
        with self._tracer.start_as_current_span("forward", attributes={"moorage.worker": worker}):
            yield self.current()

    def current(self) -> str:
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        return carrier.get("traceparent", "")

    def arrive(self, traceparent: str) -> None:
        """On the other side of a hop, in the task that serves the request."""
        _chosen.set(True)
        context.attach(propagate.extract({"traceparent": traceparent}))

    def call(self, server: Server, call: Call, start: Callable[[Server, Call], None]) -> None:
        """Starts a call, inside a span if it is sampled."""
        on_stdio = call.front == "stdio" and call.method != wire.LISTEN
        if call.internal or not (_chosen.get() or (on_stdio and self.wants_another(call.started))):
            start(server, call)
            return
        token = _chosen.set(True)
        self._spans[call] = span = self._begin(server, call)
        call.meta = dict(call.meta)
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            propagate.inject(call.meta)  # So that a child or remote server goes on with the trace.
            call.params = (call.params or {}) | {"_meta": call.meta}
            try:
                start(server, call)
            finally:
                _chosen.reset(token)

    def _begin(self, server: Server, call: Call) -> trace.Span:
        attributes = {
            "mcp.method.name": call.method,
            "mcp.protocol.version": call.version,
            "jsonrpc.request.id": str(call.id),
            "network.transport": "tcp" if call.request else "pipe",
            "moorage.server": server.name,
            "moorage.request.id": call.ref,
        }
        if call.session:
            attributes["mcp.session.id"] = call.session.short_id
        name = call.method
        if call.method in ("tools/call", "prompts/get") and isinstance(target := call.param("name"), str):
            name += f" {target[:128]}"
            attributes["gen_ai.tool.name" if call.method == "tools/call" else "gen_ai.prompt.name"] = target[:128]
        if call.method == "tools/call":
            attributes["gen_ai.operation.name"] = "execute_tool"
        parent, transport = _context_in(call.meta), trace.get_current_span().get_span_context()
        links = [trace.Link(transport)] if parent and transport.is_valid else []
        return self._tracer.start_span(name, parent, trace.SpanKind.SERVER, attributes, links)

    def call_ended(self, server: Server, call: Call) -> None:
        if self._spans and (span := self._spans.pop(call, None)):
            if outcome := call.outcome:
                span.set_attribute("error.type", outcome)
                if call.error:
                    span.set_attribute("rpc.response.status_code", outcome)
                span.set_status(trace.StatusCode.ERROR)  # No message: a server's may quote the arguments.
            span.end()
