"""The group `latency`: how long calls wait at a fixed rate, which is half of what the best peer can take."""

import contextlib
import time
from collections import deque

from tests.benchmarks import contenders as c
from tests.benchmarks.load import Burst
from tests.benchmarks.plan import interleaved
from tests.benchmarks.tables import P99, Row, print_table
from tests.benchmarks.throughput import Entry
from tests.benchmarks.wires import Wire, readable
from tests.benchmarks.workloads import SESSIONS, TINY, fill

NOTE = (
    "A call is timed from when it was due, so one that waits for a free connection is charged for the wait. "
    "A server that cannot keep up shows fewer calls per second, and a wait that grows with the round's length."
)


def at_rate(caller, workload, rate, calls):
    request, headers = workload.request(caller.era), caller.headers_for(workload)
    with contextlib.ExitStack() as stack:
        free = deque(stack.enter_context(contextlib.closing(Wire(caller.port))) for _ in range(workload.connections))
        busy, waits, sent, began = {}, [], 0, time.perf_counter()
        while len(waits) < calls:
            due = began + sent / rate
            pause = max(0, due - time.perf_counter()) if free and sent < calls else None
            for wire in readable(list(busy), pause):
                if wire.receive():
                    call_id, was_due = busy.pop(wire)
                    waits.append(time.perf_counter() - was_due)
                    workload.check(call_id, wire.body.decode())
                    free.append(wire)
            if free and sent < calls and time.perf_counter() >= due:
                sent, caller.calls = sent + 1, caller.calls + 1
                busy[wire := free.popleft()] = caller.calls, due
                wire.send("POST", "/mcp", headers, fill(request, caller.calls))
        return Burst.of(time.perf_counter() - began, waits)


def compare_waits(plan, heading, candidates, served, era):
    chosen = plan.among(candidates)
    with contextlib.ExitStack() as stack:
        entries = [Entry(each, stack.enter_context(each.start(served)), TINY, era) for each in chosen]
        for entry in entries:
            entry.warm_up(plan.warm_up_seconds)
            entry.measure(plan.round_seconds)
        working = [(Row(entry.row.title), entry) for entry in entries if not entry.row.failure]
        peers = [entry.row for row, entry in working if not row.is_ours]
        if not peers:
            return
        best = max(peers, key=lambda row: row.median("Calls per second"))
        rate = best.median("Calls per second") / 2
        calls = max(100, round(rate * plan.round_seconds * 2))
        for row, entry in interleaved(working, plan.rounds):
            burst = at_rate(entry.caller, TINY, rate, calls)
            row.samples.append({"Calls per second": calls / burst.seconds, "p50, ms": burst.p50_ms, P99: burst.p99_ms})
    rows = [row for row, _ in working] + [entry.row for entry in entries if entry.row.failure]
    title = f"{heading}: {TINY.title}, {era}, {rate:,.0f} a second, half the top rate of {best.title}"
    print_table(title, rows, P99, NOTE)


def latency_group(plan):
    for era in plan.eras:
        compare_waits(plan, "Server in process", [c.MOORAGE, c.SDK_JSON, c.TYPESCRIPT], False, era)
        # supergateway starts a process for each 2026-07-28 request, so it would not get through a round.
        bridges = [c.MOORAGE_BRIDGE, c.NPM_PROXY, c.PYPI_PROXY, *([c.SUPERGATEWAY] if era == SESSIONS else [])]
        compare_waits(plan, "Bridge to a stdio child", bridges, c.child_command(), era)
