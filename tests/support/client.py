"""A bare MCP client for every front, so that tests see exactly what is on the wire.

Each HTTP request uses a new connection, as behind a load balancer that knows nothing of sessions.
"""

import contextlib
import http.client
import itertools
import json
import queue
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from tests.support.host import MOORAGE, ROOT, environment

MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
HTTP_FRONTS = ("sessions", "stateless", "sse")
CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
    "sampling/createMessage": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled"}},
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}
WAIT = 20


class Response:
    def __init__(self, method, url, body=None, headers=None):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = ({"content-type": "application/json"} if data is not None else {}) | (headers or {})
        connection.request(method, url.split(parts.netloc, 1)[1] or "/", data, headers)
        self._socket = connection.sock
        self.raw = connection.getresponse()
        self.status, self.headers = self.raw.status, self.raw.headers
        self.is_stream = self.headers.get_content_type() == "text/event-stream"

    def text(self):
        with contextlib.closing(self):
            return self.raw.read().decode()

    def json(self):
        return json.loads(self.text())

    def events(self):
        """Each block of an event stream, as a dict of its fields. A comment has the field ''."""
        fields = {}
        for line in self.raw:
            if line := line.decode().rstrip("\r\n"):
                name, _, value = line.partition(":")
                fields[name] = value.removeprefix(" ")
            elif fields:
                yield fields
                fields = {}

    def messages(self):
        if not self.is_stream:
            yield self.json()
            return
        yield from (json.loads(event["data"]) for event in self.events() if event.get("data"))

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


def status(url, headers=None, method="GET", body=None):
    """Of a response that is left unread, since it may be a stream."""
    with contextlib.closing(Response(method, url, body, headers)) as response:
        return response.status


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def request(request_id, method, params=None):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}


def handshake(version="2025-11-25", capabilities=CAPABILITIES):
    client = {"name": "tests", "version": "1"}
    return request(0, "initialize", {"protocolVersion": version, "capabilities": capabilities, "clientInfo": client})


def text_of(reply):
    assert "result" in reply and not reply["result"].get("isError"), reply
    return reply["result"]["content"][0]["text"]


def refusal(response, status):
    """The message of an error that the host made, once its status and its shape have been checked."""
    body = response.text()
    assert response.status == status, body
    return host_error(json.loads(body))


def host_error(reply):
    error = reply["error"]
    assert {"version", "requestId", "elapsedMs"} <= error["data"].keys(), reply
    assert "Traceback" not in json.dumps(reply)
    return error["message"]


class Inbox(queue.Queue):
    """Messages in the order they came. None marks the end of a stream."""

    response = None

    def next(self):
        return self.get(timeout=WAIT)

    def until(self, method):
        while (message := self.next()).get("method") != method:
            assert "method" in message, f"The call ended before {method}: {message}"
        return message


class Client:
    """`front` is one of HTTP_FRONTS, "stdio" or "stdio-modern". `base` is a URL, or the stdio process."""

    def __init__(self, front, base, *, headers=None, version="2025-11-25", capabilities=CAPABILITIES):
        self.front, self.base, self.capabilities = front, base, capabilities
        self.modern = front in ("stateless", "stdio-modern")
        self.headers = {"accept": "application/json, text/event-stream"} | (headers or {})
        self.unrelated = Inbox()
        self._inboxes, self._latest, self._responses = {}, None, []
        self._ids = itertools.count(1)
        self.url = f"{base}/mcp"
        if front == "sse":
            self.stream = self._open("GET", f"{base}/sse")
            assert self.stream.status == 200, self.stream.text()
            self.url = urljoin(base, next(self.stream.events())["data"])
            self._pump(self.stream.messages(), self._sort)
        elif front.startswith("stdio"):
            self._pump(map(json.loads, base.stdout), self._sort)
        if not self.modern:
            inbox = self.begin(handshake(version, capabilities))
            self.welcome = self.finish(inbox)
            assert "result" in self.welcome, self.welcome
            if front == "sessions":
                self.headers["mcp-session-id"] = inbox.response.headers["mcp-session-id"]
                self.headers["mcp-protocol-version"] = self.welcome["result"]["protocolVersion"]
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for response in self._responses:
            response.close()

    def _open(self, method, url, body=None, headers=None):
        self._responses.append(Response(method, url, body, self.headers | (headers or {})))
        return self._responses[-1]

    @staticmethod
    def _pump(messages, deliver):
        def run():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for message in messages:
                    deliver(message)
            deliver(None)

        threading.Thread(target=run, daemon=True).start()

    def _sort(self, message):
        """On a front with one stream, finds the call that a message belongs to."""
        if message is None:
            for inbox in (*self._inboxes.values(), self.unrelated):
                inbox.put(None)
            return
        params = message.get("params", {})
        if "method" not in message:
            inbox = self._inboxes.pop(message["id"], None)
        elif (key := params.get("progressToken", params.get("_meta", {}).get(META + "subscriptionId"))) is not None:
            inbox = self._inboxes.get(key)
        elif message["method"].endswith(("list_changed", "resources/updated")):
            inbox = None
        else:
            inbox = self._inboxes.get(self._latest)
        (inbox or self.unrelated).put(message)

    def post(self, message):
        mirrored = {}
        if self.modern and "method" in message:
            params = message.get("params", {})
            mirrored = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
            if name := params.get("name", params.get("uri", params.get("taskId"))):
                mirrored["mcp-name"] = name
        return self._open("POST", self.url, message, mirrored)

    def send(self, message):
        if self.front.startswith("stdio"):
            self.base.stdin.write(json.dumps(message).encode() + b"\n")
            self.base.stdin.flush()
        else:
            response = self.post(message)
            assert (response.status, response.text()) == (202, "")

    def message(self, method, params=None, request_id=None, **meta):
        request_id = next(self._ids) if request_id is None else request_id
        meta = {"progressToken": request_id} | {META + name: value for name, value in meta.items()}
        if self.modern:
            meta |= {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
        return request(request_id, method, (params or {}) | {"_meta": meta})

    def begin(self, message):
        inbox = Inbox()
        inbox.message, inbox.events, inbox.opened = message, [], threading.Event()
        if self.front in ("sessions", "stateless"):

            def messages():
                inbox.response = self.post(message)
                inbox.opened.set()
                yield from inbox.response.messages()

            self._pump(messages(), inbox.put)
        else:
            self._inboxes[message["id"]], self._latest = inbox, message["id"]
            self.send(message)
        return inbox

    def start(self, tool, request_id=None, **arguments):
        return self.begin(self.message("tools/call", {"name": tool, "arguments": arguments}, request_id))

    def hold(self, gate, **arguments):
        """Starts a call that runs until the file `gate` exists, and returns once it is running."""
        inbox = self.start("hold", gate=str(gate), **arguments)
        inbox.until("notifications/progress")
        return inbox

    def ping(self):
        """The HTTP status of a request in this session."""
        response = self.post(self.message("ping"))
        response.text()
        return response.status

    def answer(self, question):
        self.send({"jsonrpc": "2.0", "id": question["id"], "result": ANSWERS[question["method"]]})

    def retry(self, inbox, result):
        """Sends a call again with the input that `result` asks for."""
        inputs = {"inputResponses": {key: ANSWERS[ask["method"]] for key, ask in result["inputRequests"].items()}}
        inputs |= {"requestState": result["requestState"]} if "requestState" in result else {}
        return self.begin(self.message(inbox.message["method"], inbox.message["params"] | inputs))

    def finish(self, inbox):
        """The call's reply, once its questions are answered. What came before it is left in `inbox.events`."""
        while True:
            message = inbox.next()
            assert message is not None, "The stream ended without a reply"
            if "method" not in message:
                if message.get("result", {}).get("resultType") == "input_required":
                    return self.finish(self.retry(inbox, message["result"]))
                assert message["id"] == inbox.message["id"], message
                return message
            inbox.events.append(message)
            if "id" in message:
                self.answer(message)

    def call(self, method, params=None, **meta):
        return self.finish(self.begin(self.message(method, params, **meta)))

    def tool(self, tool, **arguments):
        return text_of(self.finish(self.start(tool, **arguments)))

    def cancel(self, inbox):
        if self.front == "stateless":
            inbox.response.close()
        else:
            params = {"requestId": inbox.message["id"]}
            self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})

    def subscribe(self, *uris):
        """Returns the inbox that gets list changes, and updates of `uris`."""
        if self.modern:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": list(uris)}
            inbox = self.begin(self.message("subscriptions/listen", {"notifications": wanted}))
            assert inbox.next()["method"] == "notifications/subscriptions/acknowledged"
            return inbox
        if self.front == "sessions":
            self.stream = self.get()
            assert self.stream.status == 200
            self._pump(self.stream.messages(), self.unrelated.put)
        for uri in uris:
            assert self.call("resources/subscribe", {"uri": uri})["result"] == {}
        return self.unrelated

    def get(self, last_event_id=None):
        return self._open("GET", self.url, None, {"last-event-id": last_event_id} if last_event_id else None)

    def delete(self):
        return self._open("DELETE", self.url)


@contextlib.contextmanager
def stdio(*args, env=None):
    """Runs `moorage stdio ARGS`. `process.log()` is its stderr."""
    with tempfile.TemporaryDirectory() as state, open(Path(state, "log"), "wb") as log:
        command = [*MOORAGE, "stdio", *map(str, args)]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, env=environment(state, env), cwd=ROOT, stdin=pipe, stdout=pipe, stderr=log)
        process.log = Path(state, "log").read_text
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(WAIT)
            finally:
                process.kill()
