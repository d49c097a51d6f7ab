"""Every metric, and this process's values of them.

Values are added up here, in plain numbers, and handed to OpenTelemetry's SDK or Prometheus only when they are
collected: one recording through the SDK's own instruments costs a quarter of a whole call.
"""

import functools
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Kind = Literal["counter", "gauge", "histogram"]
Labels = tuple[str, ...]

# The MCP conventions' buckets, with finer ones below and between them.
SECONDS = (
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75, 1, 1.5,
    2, 3, 5, 10, 30, 60, 120, 300,
)  # fmt: skip
SESSION_SECONDS = (1, 10, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600)

ALL: dict[str, "Metric"] = {}


class Metric:
    """A series is one number, or for a histogram the count of each bucket, then of the rest, then the sum."""

    def __init__(
        self, kind: Kind, name: str, unit: str, about: str, labels: Labels = (), bounds: tuple[float, ...] = SECONDS
    ) -> None:
        self.kind, self.name, self.unit, self.about, self.labels, self.bounds = kind, name, unit, about, labels, bounds
        size = len(bounds) + 2 if kind == "histogram" else 1
        self.series: defaultdict[Labels, list[float]] = defaultdict(lambda: [0] * size)
        ALL[name] = self

    def add(self, labels: Labels = (), amount: float = 1) -> None:
        self.series[labels][0] += amount

    def observe(self, labels: Labels, seconds: float) -> None:
        series = self.series[labels]
        series[bisect_left(self.bounds, seconds)] += 1
        series[-1] += seconds

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.observe((), time.monotonic() - began)


_SERVER = ("server",)
_FRONT = ("server", "transport")
_CALL = (*_FRONT, "mcp.method.name", "gen_ai.tool.name")

connect_duration = Metric(
    "histogram", "moorage.connect.duration", "s", "How long `initialize` or `server/discover` took.", _FRONT
)
start_duration = Metric(
    "histogram", "moorage.instance.start.duration", "s", "From starting an instance to its first answer.", _SERVER
)
call_duration = Metric(
    "histogram",
    "mcp.server.operation.duration",
    "s",
    "From a request's arrival to its answer. `error.type` is the error's code, or `tool_error`.",
    (*_CALL, "error.type"),
)
first_event_duration = Metric(
    "histogram", "moorage.first_event.duration", "s", "Until the first event, for calls that had any.", _CALL
)
overhead_duration = Metric(
    "histogram", "moorage.overhead.duration", "s", "The part of a call spent in Moorage, not in the server.", _FRONT
)
session_duration = Metric(
    "histogram", "mcp.server.session.duration", "s", "How long sessions stayed on a worker.", _FRONT, SESSION_SECONDS
)
messages = Metric("counter", "moorage.messages", "", "Messages from and to clients.", (*_FRONT, "direction"))
message_bytes = Metric("counter", "moorage.message", "By", "The size of those messages.", (*_FRONT, "direction"))

calls_in_flight = Metric("gauge", "moorage.calls.in_flight", "", "Calls that have not ended.", _SERVER)
sessions = Metric("gauge", "moorage.sessions", "", "Open sessions, counted by the worker that opened them.", _FRONT)
streams = Metric("gauge", "moorage.streams", "", "Open event streams.", _FRONT)
streams_ended = Metric(
    "counter",
    "moorage.streams.ended",
    "",
    "Event streams that ended: `completed`, `client_left`, `replaced` by a newer connection, or `closed` by us.",
    (*_FRONT, "reason"),
)
refusals = Metric(
    "counter", "moorage.refusals", "", "Requests that met a limit or an access check, by its setting.", ("limit",)
)

server_failed = Metric("gauge", "moorage.server.failed", "", "Workers on which the server cannot serve.", _SERVER)
instances = Metric("gauge", "moorage.instances", "", "Instances in use.", _SERVER)
instance_starts = Metric("counter", "moorage.instance.starts", "", "Instances started.", _SERVER)
instance_crashes = Metric("counter", "moorage.instance.crashes", "", "Instances that died or failed to start.", _SERVER)
instance_memory = Metric("gauge", "moorage.instance.memory", "By", "Resident memory of child processes.", _SERVER)

workers = Metric("gauge", "moorage.workers", "", "Workers: `starting`, `ready` or `draining`.", ("standing",))
worker_memory = Metric("gauge", "moorage.worker.memory", "By", "Resident memory of the workers.")
capacity = Metric("gauge", "moorage.capacity", "", "What the workers' limits add up to.", ("limit",))
forwarded = Metric("counter", "moorage.forwarded", "", "Requests carried to another worker.", _SERVER)
store_duration = Metric("histogram", "moorage.store.duration", "s", "How long the store took to answer.")
store_unreachable = Metric("gauge", "moorage.store.unreachable", "", "Workers that are cut off from the store.")
loop_lag = Metric("histogram", "moorage.event_loop.lag", "s", "How late the event loop ran a timer.")

# A refusal names the setting behind it.
LIMITS = tuple(
    f"MOORAGE_{name}"
    for name in (
        "MAX_BODY_BYTES", "MAX_JSON_DEPTH", "MAX_RESULT_BYTES", "MAX_BACKLOG_BYTES", "MAX_SESSIONS", "MAX_CALLS",
        "MAX_STREAMS", "MAX_INSTANCES", "MAX_CALLER_CALLS", "MAX_CALLER_SESSIONS", "MAX_CALLER_STREAMS",
        "MAX_CALLER_RATE", "CALL_TIMEOUT_SECONDS", "UPLOAD_SECONDS", "DRAIN_SECONDS", "REPLAY_BYTES", "STORE_URL",
        "PUBLIC_URL", "ALLOWED_ORIGINS", "ALLOWED_IPS",
    )
)  # fmt: skip
ACCESS = {401: "credentials", 403: "policy"}
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def count_refusal(status: int, message: str) -> None:
    ours = _QUOTED.sub("", message)  # A client's text may name a setting too.
    if limit := next((limit for limit in LIMITS if limit in ours), None) or ACCESS.get(status):
        refusals.add((limit,))


class Traffic:
    """The throughput counters of one server on one front."""

    __slots__ = ("_bytes_in", "_bytes_out", "_in", "_out", "labels")

    def __init__(self, server: str, front: str) -> None:
        self.labels = server, front
        self._in, self._out = (messages.series[server, front, way] for way in ("in", "out"))
        self._bytes_in, self._bytes_out = (message_bytes.series[server, front, way] for way in ("in", "out"))

    def received(self, size: int) -> None:
        self._in[0] += 1
        self._bytes_in[0] += size

    def sent(self, count: int, size: int) -> None:
        self._out[0] += count
        self._bytes_out[0] += size


traffic = functools.cache(Traffic)
