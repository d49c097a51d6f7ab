"""Serves a server object with its own framework's HTTP transport: `remote.py MODULE:ATTR PORT [both|old|new|sse]`."""

import importlib
import json
import sys

import uvicorn
from starlette.responses import JSONResponse


def only(era, app):
    """Turns the other era away, as a server that has never heard of it does."""

    async def filtered(scope, receive, send):
        if scope["type"] == "http" and (dict(scope["headers"]).get(b"mcp-protocol-version") == b"2026-07-28") != (
            era == "new"
        ):
            body = json.loads((await receive())["body"] or "{}")
            error = {"code": -32022 if era == "new" else -32000, "message": "Unsupported protocol version"}
            reply = {"jsonrpc": "2.0", "id": body.get("id") if era == "new" else None, "error": error}
            await JSONResponse(reply, 400)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return filtered


if __name__ == "__main__":
    reference, port, kind = sys.argv[1:]
    module, _, attribute = reference.partition(":")
    server = getattr(importlib.import_module(module), attribute)
    if hasattr(server, "http_app"):
        app = server.http_app(transport="sse" if kind == "sse" else "http")
    elif kind == "sse-at-events":  # Nothing in its URL tells a client which transport this is.
        app = server.sse_app(sse_path="/events")
    else:
        app = server.sse_app() if kind == "sse" else server.streamable_http_app()
    app = only(kind, app) if kind in ("old", "new") else app
    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", timeout_graceful_shutdown=1)
