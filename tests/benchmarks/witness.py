"""A client that makes one call at a time across failures, and says exactly how each ended."""

import contextlib
import http.client
import queue
import threading
import time
from urllib.parse import urlsplit

from tests.benchmarks.ledger import RESUMED, RIGHT
from tests.support.client import Client, Response

# What Response allows a quiet socket.
SILENCE_SECONDS = 60
STEPS = [1, 2, 3, 4]
BROKEN = (ConnectionError, http.client.HTTPException)


class Unaccounted(Exception):
    pass


class Watched(Response):
    """Tells a stream that broke from one that ended, which reading by lines hides, and keeps its last event's id."""

    ending = last_id = None

    def events(self):
        if isinstance(self.raw, http.client.HTTPResponse):
            self.raw = self._lines(self.raw)
        for event in super().events():
            self.last_id = event.get("id", self.last_id)
            yield event

    def _lines(self, raw):
        rest = b""
        try:
            while data := raw.read1():
                *lines, rest = (rest + data).split(b"\n")
                yield from lines
        except BROKEN:
            self.ending = "reset"
        else:
            self.ending = "clean"


class Witness(Client):
    """Each request goes to the node that `pick_node` names."""

    def __init__(self, front, server, pick_node):
        self._pick_node = pick_node
        self._responses = []
        try:
            super().__init__(front, f"{pick_node()}/{server}")
        except BaseException:
            self.cut()
            raise

    def cut(self):
        for response in self._responses[-1:] + self._responses[:1]:
            response.close()

    def _open(self, method, url, body=None, headers=None):
        url = self._pick_node() + url.split(urlsplit(url).netloc, 1)[1]
        response = Watched(method, url, body, self.headers | (headers or {}))
        # The first is the stream of HTTP+SSE. Any other has been read by the time that the next is made.
        self._responses[1:] = [response]
        return response

    def hold_for(self, seconds, label, gate):
        """Returns the outcome, or raises Unaccounted."""
        arguments = {"gate": str(gate), "label": label, "before": 2, "after": 2}
        message = self.message("tools/call", {"name": "hold", "arguments": arguments})
        threading.Timer(seconds, gate.touch).start()
        heard = []
        try:
            ending = (self._hear_beside if self.front == "sse" else self._hear)(message, heard)
        except TimeoutError:
            raise Unaccounted(f"Silence after {heard}") from None
        return judge(message["id"], label, heard, ending)

    def _hear(self, message, heard):
        """Reads to the end and not just to the reply, so that a second reply is seen."""
        deadline, last_id, resumed = time.monotonic() + SILENCE_SECONDS, None, False
        while time.monotonic() < deadline:
            try:
                with contextlib.closing(self.get(last_id) if resumed else self.post(message)) as response:
                    if response.status != 200:
                        ending = refusal(response) + " to a resumption" * resumed
                        if not (resumed and response.status == 503):
                            return ending
                    else:
                        for each in response.messages():
                            if "method" not in each or each["method"] == "notifications/progress":
                                heard.append(each)
                            if time.monotonic() > deadline:
                                raise TimeoutError
                        ending, last_id = response.ending or "clean", response.last_id or last_id
            except BROKEN:
                ending = "reset"
            if any("method" not in each for each in heard):
                return "resumed" if resumed else "answered"
            if last_id is None:
                return ending
            resumed = True
            time.sleep(0.1)
        raise TimeoutError

    def _hear_beside(self, message, heard):
        """HTTP+SSE, where the reply comes on the session's stream."""
        inbox = self._inboxes[message["id"]] = queue.Queue()
        try:
            with contextlib.closing(self.post(message)) as response:
                if response.status != 202:
                    return refusal(response)
        except BROKEN:
            return "reset"
        deadline = time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            # Read first: whatever came before the end is then already in the inbox.
            ending = self.stream.ending
            try:
                each = inbox.get(timeout=0.05)
            except queue.Empty:
                if ending:
                    return ending
                continue
            if each is not None:
                heard.append(each)
                if "method" not in each:
                    return "answered"
        raise TimeoutError

    def stray_replies(self):
        """On HTTP+SSE, replies to calls that already had one."""
        return [each for each in list(self.unrelated.queue) if each and "method" not in each]


def refusal(response):
    body = response.json() if response.headers.get_content_type() == "application/json" else {}
    if "error" not in body:
        raise Unaccounted(f"HTTP {response.status} without a JSON-RPC error")
    return f"JSON-RPC error {body['error']['code']}" if response.status == 200 else f"HTTP {response.status}"


def judge(call_id, label, heard, ending):
    replies = [each for each in heard if "method" not in each]
    steps = [each["params"]["progress"] for each in heard if each.get("method") == "notifications/progress"]
    if len(replies) > 1 or any(reply.get("id") != call_id for reply in replies):
        raise Unaccounted(f"Doubled or misdirected replies: {replies}")
    if steps != STEPS[: len(steps)]:
        raise Unaccounted(f"Events were skipped or doubled: {steps}")
    if not replies:
        if ending == "clean":
            raise Unaccounted(f"Its stream ended cleanly with no reply, after the events {steps}")
        return "A broken connection" if ending == "reset" else ending
    if "error" in replies[0]:
        return f"JSON-RPC error {replies[0]['error']['code']}"
    result = replies[0]["result"]
    if result.get("isError") or [part["text"] for part in result["content"]] != [label] or steps != STEPS:
        raise Unaccounted(f"A wrong result: {result}, after the events {steps}")
    return RESUMED if ending == "resumed" else RIGHT
