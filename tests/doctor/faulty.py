"""An HTTP server in a thread, for the faults that no SDK can be made to have."""

import contextlib
import json

from tests.support.mocks import Mock, QuietHandler

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "faulty"}}
TOOL = {"name": "noop", "inputSchema": {"type": "object"}}


def answer(message, results=None):
    """A sound reply, as (status, headers, body). `results` replaces the result of a method."""
    if "id" not in message:
        return (202 if message else 405), {}, ""
    result = ({"initialize": HELLO, "tools/list": {"tools": [TOOL]}} | (results or {})).get(message["method"], {})
    return 200, {}, {"jsonrpc": "2.0", "id": message["id"], "result": result}


@contextlib.contextmanager
def faulty(respond):
    """`respond(request, message)` gives each reply. The server keeps every request in `seen`."""

    class Handler(QuietHandler):
        def do_POST(self):
            self.message = json.loads(self.body() or "{}")
            server.seen.append(self)
            status, headers, body = respond(self, self.message)
            kind = "text/plain" if isinstance(body, str) else "application/json"
            self.send_response(status)
            for name, value in ({"content-type": kind, "connection": "close"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_DELETE = do_OPTIONS = do_POST

    with Mock(Handler) as server:
        server.seen, server.mcp = [], f"{server.url}/mcp"
        yield server
