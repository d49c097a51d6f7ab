"""What is asked in each measurement, and what a right answer holds.

Requests and answers are templates. Each call has an id of its own, which is also part of its arguments,
so an answer that is cached, or meant for another call, is caught.
"""

import json
from dataclasses import dataclass, replace

SESSIONS, STATELESS = ERAS = ("2025-11-25", "2026-07-28")
CLIENT = {"name": "bench", "version": "1"}


class WrongAnswer(Exception):
    pass


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def fill(template, call_id):
    return template.replace("@ID@", str(call_id)).replace("@NEXT@", str(call_id + 1))


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    method: str
    params: dict
    # An answer holds `expected`, and holds `marker` exactly `markers` times.
    expected: str
    marker: str = '"content"'
    markers: int = 1
    connections: int = 32
    wide: bool = False

    def request(self, era):
        params = dict(self.params)
        if era == STATELESS:
            envelope = {"protocolVersion": era, "clientInfo": CLIENT, "clientCapabilities": {}}
            params["_meta"] = params.get("_meta", {}) | {f"io.modelcontextprotocol/{k}": v for k, v in envelope.items()}
        message = {"jsonrpc": "2.0", "id": "#", "method": self.method, "params": params}
        return compact(message).replace('"#"', "@ID@")

    def check(self, call_id, answer):
        """The check that load.lua makes, for the calls that do not go through wrk."""
        found = all(fill(part, call_id) in answer for part in ('"id":@ID@', self.expected))
        if not found or answer.count(fill(self.marker, call_id)) != self.markers:
            raise WrongAnswer(answer[:300])


def text(value):
    return f'"text":{compact(value)}'


def tool_call(name, title, tool, arguments, expected, meta=None, **options):
    params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
    return Workload(name, title, "tools/call", params, text(expected), **options)


# Quotes and line ends, as in source code, so that the payload has to be escaped.
LINE = '    print("the quick brown fox jumps over the lazy dog", number)\n'


def echo_of(name, title, escaped_bytes, **options):
    payload = "@ID@ " + LINE * (escaped_bytes // len(compact(LINE)[1:-1]))
    return tool_call(name, title, "echo", {"text": payload}, payload, **options)


def list_of(count):
    last = f'"name":"add_{count - 1}"'
    return Workload("list", f"a list of {count:,} tools", "tools/list", {}, last, '"inputSchema"', count, wide=True)


def count_of(name, title, events, **options):
    arguments = {"label": "call @ID@", "events": events}
    return tool_call(name, title, "count", arguments, "call @ID@", meta={"progressToken": "token @ID@"}, **options)


TINY = tool_call("tiny", "a tiny call", "add", {"a": "#", "b": 1}, "@NEXT@")
ONE_CLIENT = replace(TINY, name="one-client", connections=1)
THOUSAND_CLIENTS = replace(TINY, name="thousand-clients", connections=1000)
VISIT = replace(TINY, name="visit", title="connect, call, close", connections=8)
# Just under supergateway's limit for a body.
LARGE = echo_of("payload", "100 KB each way", 100_000)
HUGE = echo_of("huge", "2 MB each way", 2_000_000, connections=4)
LIST = list_of(200)
PROGRESS = count_of(
    "progress",
    "1,000 progress events",
    1000,
    marker='"progressToken":"token @ID@"',
    markers=1000,
    # supergateway does not deliver every event on its own call's stream when calls overlap.
    connections=1,
)
WITH_CONTEXT = count_of("context", "a tiny call to a tool that takes a context", 0)
ROWS = Workload(
    "rows",
    "100 rows, as text and as structured content",
    "tools/call",
    {"name": "orders", "arguments": {"label": "call @ID@"}},
    '"label":"call @ID@"',
    marker="Customer ",
    markers=200,
)
NOTE = Workload("note", "a short read", "resources/read", {"uri": "notes://tides"}, text("A note on tides"), '"uri"')
WORKLOADS = [TINY, WITH_CONTEXT, ONE_CLIENT, THOUSAND_CLIENTS, VISIT, LARGE, HUGE, LIST, PROGRESS, ROWS, NOTE]
LISTEN = Workload("listen", "a stream", "subscriptions/listen", {"notifications": {"toolsListChanged": True}}, "")

INITIALIZE = compact(
    {
        "jsonrpc": "2.0",
        "id": 0,
        "method": "initialize",
        "params": {"protocolVersion": SESSIONS, "capabilities": {}, "clientInfo": CLIENT},
    }
)
INITIALIZED = compact({"jsonrpc": "2.0", "method": "notifications/initialized"})
