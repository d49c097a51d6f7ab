"""A remote server of the sessions era, run in a thread of the test, which misbehaves as the called tool says."""

import contextlib
import itertools
import json
import threading
import time
from typing import NamedTuple

from tests.support.mocks import Mock, QuietHandler


class Seen(NamedTuple):
    verb: str
    message: dict
    headers: dict
    port: int


def result(request_id, text):
    return {"jsonrpc": "2.0", "id": request_id, "result": {"content": [{"type": "text", "text": text}]}}


class Handler(QuietHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def note(self):
        message = json.loads(self.body() or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, message, headers, self.client_address[1]))
        return message

    def reply(self, status, value=None, headers=None):
        body = json.dumps(value).encode() if value else b""
        self.send_response(status)
        for name, text in ({"content-type": "application/json", "content-length": len(body)} | (headers or {})).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, text):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_DELETE(self):
        self.note()
        self.reply(200)

    def do_GET(self):
        self.note()
        if rest := self.server.unsent.pop(self.headers.get("last-event-id"), None):
            self.stream(rest)
        elif self.path == "/streaming" and (session := self.headers["mcp-session-id"]) in self.server.sessions:
            self.stream("retry: 10\n\n")
            while session in self.server.sessions and not self.server.released.is_set():
                time.sleep(0.02)
        elif self.path == "/streaming":
            self.reply(404)
        else:
            self.reply(405)

    def do_POST(self):
        server, message = self.server, self.note()
        method = message.get("method")
        if self.path == "/moved":
            self.reply(307, headers={"location": "/mcp"})
        elif self.path == "/elsewhere":
            self.reply(307, headers={"location": f"http://localhost:{server.server_port}/leaked"})
        elif self.path.startswith("/locked"):
            self.reply(401)
        elif method == "server/discover":
            self.reply(400)
        elif status := server.outages.pop(method, None):
            self.reply(status)
        elif method == "initialize":
            server.sessions[session := f"s{next(server.numbers)}"] = False
            welcome = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            headers = {"mcp-session-id": session, "set-cookie": f"session={session}"}
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": welcome}, headers)
        elif (session := self.headers.get("mcp-session-id")) not in server.sessions:
            self.reply(404)
        elif "id" not in message:
            server.sessions[session] |= method == "notifications/initialized"
            self.reply(202)
        elif not server.sessions[session]:
            self.reply(400)
        elif method == "tools/call":
            self.call_tool(message["id"], message["params"], session)
        else:
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": {}})

    def call_tool(self, request_id, params, session):
        def progress(step):
            report = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            return json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": report})

        done = json.dumps(result(request_id, "done"))
        match params["name"]:
            case "session":
                self.reply(200, result(request_id, session))
            case "hang_up":
                self.close_connection = True
            case "status":
                self.reply(params["arguments"]["code"])
            case "web_page":
                self.reply(200, "<html>", {"content-type": "text/html"})
            case "cut_for_good":
                self.stream(f"data: {progress(1)}\n\n")
            case "cut":
                self.server.unsent["e1"] = f"id: e2\ndata: {progress(2)}\n\n"
                self.server.unsent["e2"] = f"id: e3\ndata: {done}\n\n"
                self.stream(f"id: e1\nretry: 10\ndata: {progress(1)}\n\nid: half\ndata: {{")
            case "spelled":
                self.stream(params["arguments"]["stream"].replace("DONE", done[1:]))
            case "silent":
                self.server.released.wait(60)
                self.close_connection = True


@contextlib.contextmanager
def scripted():
    with Mock(Handler) as server:
        server.seen, server.sessions, server.unsent, server.outages = [], {}, {}, {}
        server.numbers, server.released = itertools.count(1), threading.Event()
        try:
            yield server
        finally:
            server.released.set()
