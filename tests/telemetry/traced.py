"""A child that exports its own spans, and a FastMCP server that makes one inside a tool."""

from opentelemetry import trace

from tests.servers.sample import server

if __name__ == "__main__":
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    server.run()
else:
    from fastmcp import FastMCP

    fast = FastMCP("fast")

    @fast.tool
    def work() -> str:
        with trace.get_tracer("app").start_as_current_span("inner work"):
            return "done"
