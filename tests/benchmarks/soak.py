"""The group `soak`: whether one worker's memory and descriptors stay flat under a long, mixed load."""

import contextlib
import itertools
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from statistics import linear_regression
from typing import NamedTuple

from tests.benchmarks import contenders as c
from tests.benchmarks.load import Caller, connect, visit
from tests.benchmarks.processes import rss_mb
from tests.benchmarks.scrape import confirm, total
from tests.benchmarks.tables import figure, print_cells
from tests.benchmarks.workloads import LARGE, LIST, PROGRESS, TINY
from tests.support.host import wait_for
from tests.support.targets import entry, workers

IN_PROCESS, CHILD = "/bench/mcp", "/child/mcp"
# The calls of one turn, and how many are made at a time.
BURSTS = [(TINY, 500, 16), (LARGE, 20, 4), (LIST, 4, 2), (PROGRESS, 2, 2)]
# A session with the child takes a process, so there are few of them.
NEWCOMERS = {IN_PROCESS: 20, CHILD: 1}
# At most one turn is begun in this time, which keeps the abandoned children under MOORAGE_MAX_INSTANCES.
TURN_SECONDS = 1
# Far below the default, so that abandoned sessions end as fast as they come well within the warm-up.
IDLE_SECONDS = 8
READINGS, PRINTED_EVERY, WARM_UP_SHARE = 100, 5, 0.2


class Reading(NamedTuple):
    seconds: float
    calls: int
    rss_mb: float
    descriptors: int
    sessions: float

    def cells(self, title=None):
        counts = [f"{count:,.0f}" for count in (self.descriptors, self.sessions)]
        return [title or f"{self.seconds:.0f}", f"{self.calls:,}", f"{self.rss_mb:.1f}", *counts]


class Lane:
    """The clients of one server in one era: one that stays throughout, and others that come and go."""

    def __init__(self, port, path, era):
        self._port, self._path, self._era = port, path, era
        self._ids = itertools.count(1)
        self.done = Counter({"calls": 0})

    def run(self, stop):
        # Its open stream keeps the resident from counting as idle, however long a turn takes.
        with self._newcomer() as resident, resident.listen():
            while not stop.is_set():
                began = time.monotonic()
                self._turn(resident)
                stop.wait(began + TURN_SECONDS - time.monotonic())

    def _turn(self, resident):
        for workload, calls, connections in BURSTS:
            resident.burst(workload, calls, connections)
            self.done["calls"] += calls
        for _ in range(NEWCOMERS[self._path]):
            visit(self._port, self._era, TINY, next(self._ids), self._path)
            with self._newcomer() as caller:
                caller.call(TINY)
                caller.listen().close()
            self.done.update({"calls": 2, "clients that left in order": 1, "clients that dropped a stream": 1})
        with self._newcomer() as caller, caller.start(PROGRESS) as response:
            confirm(any(b"notifications/progress" in line for line in response), "A call sent no progress")
        self.done["clients that left in mid-call"] += 1

    @contextlib.contextmanager
    def _newcomer(self):
        """Its session is abandoned."""
        with contextlib.closing(connect(self._port)) as connection:
            yield Caller(self._port, self._era, connection, self._path)


def under_load(lanes, seconds, read):
    stop, readings, deadline = threading.Event(), [], time.monotonic() + seconds
    with ThreadPoolExecutor(len(lanes)) as pool:
        running = [pool.submit(lane.run, stop) for lane in lanes]
        try:
            # Only a failure ends a lane early.
            while time.monotonic() < deadline and not wait(running, seconds / READINGS, FIRST_EXCEPTION).done:
                readings.append(read())
        finally:
            stop.set()
        for lane in running:
            lane.result()
    return readings


def slopes(readings):
    steady = readings[round(len(readings) * WARM_UP_SHARE) :]
    for title, values in [
        ("RSS, MB", [each.rss_mb for each in steady]),
        ("Descriptors", [each.descriptors for each in steady]),
    ]:
        slope = linear_regression([each.seconds / 60 for each in steady], values).slope
        yield [title, f"{slope:+.3f}", figure(min(values)), figure(max(values))]


def soak_group(plan):
    if not plan.wants("server", "moorage"):
        return
    env = c.KEYS | {"MOORAGE_SESSION_IDLE_SECONDS": IDLE_SECONDS}
    child = {"child": entry(c.child_command(wide=True))}
    with c.configured(env=env, tools="tools.py:server_of_200", others=child) as running:
        host, began = running.host, time.monotonic()
        (worker,) = workers(host)
        lanes = [Lane(host.port, path, era) for path in (IN_PROCESS, CHILD) for era in plan.eras]

        def read():
            calls, sessions = sum(lane.done["calls"] for lane in lanes), total(host, "moorage_sessions")
            return Reading(time.monotonic() - began, calls, rss_mb(worker), worker.num_fds(), sessions)

        running.processes.settle()
        before = read()
        readings = under_load(lanes, plan.soak_seconds, read)
        for gauge in ("moorage_sessions", "moorage_streams", "moorage_calls_in_flight"):
            wait_for(lambda gauge=gauge: total(host, gauge) == 0, IDLE_SECONDS + 60, f"{gauge} to return to 0")
        running.processes.settle()
        after = read()

    shown = [each.cells() for each in readings[::-PRINTED_EVERY][::-1]]
    done = sum((lane.done for lane in lanes), Counter())
    print_cells(
        f"Soak: one worker for {plan.soak_seconds:g} s",
        ["Seconds", "Calls so far", "Worker's RSS, MB", "Descriptors", "Sessions"],
        [before.cells("Before"), *shown, after.cells("At rest")],
        f"A server in process and a child, in {' and '.join(plan.eras)}: tiny calls, 100 KB, lists and progress. "
        f"In all, {', '.join(f'{count:,} {what}' for what, count in done.items())}. "
        f"An abandoned session ends after {IDLE_SECONDS} s.",
    )
    print_cells(
        f"Soak: after the first {WARM_UP_SHARE:.0%}",
        ["", "Slope, a minute", "Least", "Most"],
        list(slopes(readings)),
        "The slope is a least-squares line's. The target is flat. RSS rises until the events kept for resuming fill "
        "their share of MOORAGE_REPLAY_BYTES, which may take longer than a quick run.",
    )
