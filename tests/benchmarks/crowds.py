"""What many open streams and sessions cost one worker."""

import contextlib
import json
from typing import NamedTuple

from tests.benchmarks.contenders import MOORAGE, configured
from tests.benchmarks.load import Caller, connect
from tests.benchmarks.pairs import difference, print_differences
from tests.benchmarks.processes import allow_open_files
from tests.benchmarks.scrape import confirm, total
from tests.benchmarks.tables import figure, print_cells
from tests.benchmarks.workloads import SESSIONS, STATELESS

# Opened before the first reading, so that imports and caches are not charged to the rest.
FIRST_FEW = 200


class Cost(NamedTuple):
    cpu_seconds: float
    mb: float


def cost_of_opening(running, count, open_one, gauges):
    """Of all `count` together."""
    for _ in range(FIRST_FEW):
        open_one()
    running.processes.settle()
    seconds, mb = running.processes.cpu_seconds(), running.processes.rss_mb()
    for _ in range(count):
        open_one()
    running.processes.settle()
    cost = Cost(running.processes.cpu_seconds() - seconds, running.processes.rss_mb() - mb)
    for gauge in gauges:
        held = total(running.host, gauge)
        confirm(held == FIRST_FEW + count, f"{FIRST_FEW + count} were opened, but {gauge} is {held:g}")
    return cost


def cost_of_streams(count, isolation, era):
    with configured(isolation) as running, contextlib.ExitStack() as connections:

        def open_stream():
            connection = connections.enter_context(contextlib.closing(connect(running.port)))
            response = connections.enter_context(Caller(running.port, era, connection).listen())
            if era == STATELESS:
                first = json.loads(next(line for line in response if line.startswith(b"data:"))[5:])
                confirm(first.get("method") == "notifications/subscriptions/acknowledged", str(first))

        gauges = ["moorage_streams", *(["moorage_sessions"] if era == SESSIONS else [])]
        return cost_of_opening(running, count, open_stream, gauges)


def cost_of_idle_sessions(count, running):
    with contextlib.closing(connect(running.port)) as connection:
        return cost_of_opening(running, count, lambda: Caller(running.port, SESSIONS, connection), ["moorage_sessions"])


def measure_crowds(plan):
    count = plan.crowd
    allow_open_files(count + FIRST_FEW)
    rows = [
        ("A GET stream and its session, isolation `session`", cost_of_streams(count, "session", SESSIONS), 25),
        ("A GET stream and its session, isolation `stateless`", cost_of_streams(count, "stateless", SESSIONS), 25),
        ("A `subscriptions/listen` stream", cost_of_streams(count, "stateless", STATELESS), 25),
    ]
    with configured("stateless") as empty, configured("stateless") as crowded:
        rows.append(("An idle session of a `stateless` server", cost_of_idle_sessions(count, crowded), 4))
        print_cells(
            f"Memory with {count:,} open on one worker",
            ["", "KB each", "Target"],
            [[title, figure(cost.mb * 1e3 / count), f"at most {target}"] for title, cost, target in rows],
            "The growth of RSS, which leaves out the kernel's socket buffers. The server is in process.",
        )
        found = difference(plan, MOORAGE, [empty, crowded], SESSIONS, plan.short_rounds)
    print_differences(f"A tiny call among many sessions, {SESSIONS}", [(f"{count:,} idle sessions", found, "none")])
