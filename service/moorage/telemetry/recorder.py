"""Turns what the host does into metrics. A client chooses methods and tool names, but cannot mint labels with them."""

import asyncio
import contextlib
import os
import re
import time
from collections import Counter, defaultdict

from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.protocol import ids, wire
from moorage.protocol.call import Call
from moorage.protocol.session import STREAMABLE, Session
from moorage.servers.base import Server
from moorage.telemetry import metrics
from moorage.telemetry.endings import Ending

OTHER = "other"
MAX_TOOLS = 500
MAX_UNCONFIRMED_TOOLS = 20
MAX_EXTRAS = 50  # Methods and error codes of the servers' own.
MEMORY_SECONDS = 5

_METHODS = {
    "initialize", "server/discover", "ping", "tools/list", "tools/call", "resources/list", "resources/read",
    "resources/templates/list", "resources/subscribe", "resources/unsubscribe", "prompts/list", "prompts/get",
    "completion/complete", "logging/setLevel", "tasks/get", "tasks/result", "tasks/list", "tasks/cancel",
}  # fmt: skip
_NAME = re.compile(r"[\w./:-]{1,128}")
_NO_SUCH_TOOL = re.compile(r"unknown tool|not found|no such tool", re.IGNORECASE)


class Recorder(Observer):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._methods = set(_METHODS)
        self._codes: set[str] = set()
        self._tools: defaultdict[str, set[str]] = defaultdict(set)
        self._listed: set[str] = set()
        self._unconfirmed: Counter[str] = Counter()
        self._measured = -MEMORY_SECONDS * 2.0
        for limit in (*metrics.LIMITS, *metrics.ACCESS.values()):
            metrics.refusals.add((limit,), 0)
        host.observers.append(self)
        host.chores.append(self._read_gauges)

    def note(self, endings: list[Ending]) -> None:
        for server, call, now in endings:
            if call.method != wire.LISTEN:
                self._measure(server, call, now)

    def _measure(self, server: Server, call: Call, now: float) -> None:
        method, front = call.method, (server.name, call.front)
        tool, error = "", call.outcome
        if method == "tools/call":
            tool = call.name if call.name and call.name in self._tools[server.name] else self._new_tool(server, call)
        elif method == "tools/list" and call.result:
            self._learn_tools(server, call.result)
        elif method in ("initialize", "server/discover") and not error:
            metrics.connect_duration.observe(front, now - call.started)
        elif method not in self._methods:
            method = _admit(self._methods, method, len(_METHODS) + MAX_EXTRAS) if call.result is not None else OTHER
        if error and call.failure is None:
            error = _admit(self._codes, error, MAX_EXTRAS)
        metrics.call_duration.observe((server.name, call.front, method, tool, error), now - call.started)
        if call.handed:
            metrics.overhead_duration.observe(front, call.handed - call.started + now - call.answered)
        if call.first_event:
            metrics.first_event_duration.observe((*front, method, tool), call.first_event - call.started)

    def _new_tool(self, server: Server, call: Call) -> str:
        """A name becomes a label once the server has shown that it has such a tool."""
        if (tool := call.name) is None:
            return OTHER
        if call.outcome:
            schema = server.input_schema(tool) if call.handed or server.state == "ready" else {}
            if schema is None and call.handed and server.name not in self._listed:
                said = str(call.error or call.result)[:1000]
                if _NO_SUCH_TOOL.search(said) or self._unconfirmed[server.name] >= MAX_UNCONFIRMED_TOOLS:
                    return OTHER
                self._unconfirmed[server.name] += 1
            elif not schema:
                return OTHER
        return _admit(self._tools[server.name], tool, MAX_TOOLS)

    def _learn_tools(self, server: Server, result: wire.Json) -> None:
        known = self._tools[server.name]
        for tool in wire.objects(result.get("tools"))[:MAX_TOOLS]:
            if type(name := tool.get("name")) is str and name not in known:
                _admit(known, name, MAX_TOOLS)
        if "nextCursor" not in result:
            self._listed.add(server.name)

    def session_ended(self, session: Session) -> None:
        if ids.worker_of(session.id) == ids.worker:
            metrics.session_duration.observe((session.server, session.front), time.monotonic() - session.opened)

    def _read_gauges(self) -> None:
        host, settings = self._host, self._host.settings
        servers = host.catalog.servers
        for gauge in (metrics.calls_in_flight, metrics.server_failed, metrics.instances, metrics.sessions):
            gauge.series.clear()
        for name, server in servers.items():
            metrics.calls_in_flight.add((name,), server.calls)
            metrics.server_failed.add((name,), int(server.state == "failed"))
            metrics.instances.add((name,), server.instance_count())
            metrics.sessions.add((name, STREAMABLE), 0)
            for counter in (metrics.instance_starts, metrics.instance_crashes, metrics.forwarded):
                counter.add((name,), 0)
        for labels, count in host.sessions.opened_here.items():
            metrics.sessions.add(labels, count)
        for field in ("max_sessions", "max_calls", "max_streams", "max_instances"):
            metrics.capacity.series[(settings.variable(field),)][0] = getattr(settings, field)
        if time.monotonic() - self._measured > MEMORY_SECONDS:
            self._measured = time.monotonic()
            groups = {group: name for name, server in servers.items() for group in server.process_groups()}
            measuring = asyncio.get_running_loop().run_in_executor(None, _measure_memory, groups)
            measuring.add_done_callback(_note_memory)


def _admit(known: set[str], name: str, limit: int) -> str:
    if name not in known and (len(known) >= limit or not _NAME.fullmatch(name)):
        return OTHER
    known.add(name)
    return name


def _measure_memory(groups: dict[int, str]) -> tuple[int, Counter[str]]:
    import psutil

    worker, by_server = psutil.Process(), Counter[str]()
    for process in worker.children(recursive=True) if groups else ():
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            by_server[groups[os.getpgid(process.pid)]] += process.memory_info().rss
    return worker.memory_info().rss, by_server


def _note_memory(measuring: "asyncio.Future[tuple[int, Counter[str]]]") -> None:
    if not measuring.cancelled():
        metrics.worker_memory.series[()][0], by_server = measuring.result()
        metrics.instance_memory.series.clear()
        for server, size in by_server.items():
            metrics.instance_memory.add((server,), size)
