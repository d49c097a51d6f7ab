"""A Python peer under uvicorn, with no access log.

python -m tests.benchmarks.peers.python_http KIND PORT [wide | URL | STYLE]
"""

import sys

import uvicorn

from tests.benchmarks.peers import tools


def sdk(wide):
    return tools.build(wide).streamable_http_app()


def sdk_json(wide):
    return tools.build(wide).streamable_http_app(json_response=True)


def sdk_sse(wide):
    return tools.build(wide).sse_app()


def sdk_traced(wide):
    from opentelemetry import trace
    from opentelemetry.instrumentation.starlette import StarletteInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    # Every span is built and none is exported, so this is the least that tracing can cost.
    trace.set_tracer_provider(TracerProvider())
    app = sdk_json(wide)
    StarletteInstrumentor.instrument_app(app)
    return app


def fastmcp(wide):
    return style("wide_fastmcp" if wide else "fastmcp")


def style(name):
    from tests.benchmarks.peers import styles  # No part of the start-up that is timed.

    server = getattr(styles, f"{name}_server")
    return (server.http_app if "fastmcp" in name else server.streamable_http_app)(json_response=True)


def fastmcp_proxy(url):
    from fastmcp.server import create_proxy

    return create_proxy(url).http_app(json_response=True)


if __name__ == "__main__":
    kind, port, *flags = sys.argv[1:]
    servers = {"sdk": sdk, "sdk-json": sdk_json, "sdk-sse": sdk_sse, "sdk-traced": sdk_traced, "fastmcp": fastmcp}
    with_argument = {"fastmcp-proxy": fastmcp_proxy, "style": style}
    app = with_argument[kind](*flags) if kind in with_argument else servers[kind]("wide" in flags)
    uvicorn.run(app, host="127.0.0.1", port=int(port), loop="uvloop", http="httptools", log_level="warning")
