"""The groups `python`, `child`, `remote` and `extremes`: what a call over HTTP costs, at the server's top rate."""

import contextlib
import time

from tests.benchmarks import contenders as c
from tests.benchmarks.plan import interleaved
from tests.benchmarks.processes import allow_open_files
from tests.benchmarks.tables import CPU, Row, call_costs, print_table
from tests.benchmarks.workloads import (
    HUGE,
    LARGE,
    LIST,
    ONE_CLIENT,
    PROGRESS,
    STATELESS,
    THOUSAND_CLIENTS,
    TINY,
    WITH_CONTEXT,
    WrongAnswer,
)


class Entry:
    """One server's part in one table."""

    def __init__(self, contender, running, workload, era):
        self.row = Row(contender.title)
        self._contender = contender
        self._processes = running.processes
        self._edge = running.edge
        self._workload = workload
        self.caller = running.caller(era)
        self._connections = workload.connections
        self._calls_per_second = 0
        if (contender, era) == (c.SUPERGATEWAY, STATELESS):
            # 32 processes starting at once would swamp the machine.
            self._connections = 1
            self.row.title += " (a process per request, so one at a time)"

    def warm_up(self, seconds):
        """Also finds the rate, from which the size of a round follows."""
        deadline = time.monotonic() + seconds
        with self._noting_failure():
            while time.monotonic() < deadline:
                self._burst(seconds / 4)

    def measure(self, seconds):
        if self.row.failure:
            return
        with self._noting_failure():
            before = self._processes.cpu_seconds()
            edge_before = self._edge and self._edge.cpu_seconds()
            calls, burst = self._burst(seconds)
            spent = self._processes.cpu_seconds() - before
            sample = call_costs(calls, spent, burst, self._processes)
            if self._edge:
                sample["nginx's part, CPU µs per call"] = (self._edge.cpu_seconds() - edge_before) / calls * 1e6
            self.row.samples.append(sample)

    def _burst(self, seconds):
        calls = max(self._connections, round(self._calls_per_second * seconds))
        burst = self.caller.burst(self._workload, calls, self._connections)
        self._calls_per_second = calls / burst.seconds
        return calls, burst

    @contextlib.contextmanager
    def _noting_failure(self):
        """A peer's wrong answer goes in the report. Moorage's ends the run."""
        try:
            yield
        except WrongAnswer as wrong:
            if self._contender.name == "moorage":
                raise
            self.row.failure = str(wrong)


def compare(plan, heading, workload, candidates, served, *notes):
    chosen = plan.among(candidates)
    if not (chosen and plan.wants("workload", workload.name)):
        return
    for era in plan.eras:
        # New processes for each table, so that none inherits another's heap.
        with contextlib.ExitStack() as stack:
            entries = [Entry(each, stack.enter_context(each.start(served)), workload, era) for each in chosen]
            for entry in entries:
                entry.warm_up(plan.warm_up_seconds)
            for entry in interleaved(entries, plan.rounds):
                entry.measure(plan.round_seconds)
        title = f"{heading}: {workload.title}, {era}, {workload.connections} at a time"
        print_table(title, [entry.row for entry in entries], CPU, *notes)


def python_group(plan):
    for workload, peers in [
        (TINY, [c.SDK, c.SDK_JSON, c.SDK_TRACED, c.FASTMCP, c.TYPESCRIPT]),
        (WITH_CONTEXT, [c.SDK_JSON, c.TYPESCRIPT]),
        (LARGE, [c.SDK_JSON, c.TYPESCRIPT]),
        (LIST, [c.SDK_JSON, c.TYPESCRIPT]),
        # JSON replies drop progress.
        (PROGRESS, [c.SDK, c.TYPESCRIPT_STREAMS]),
    ]:
        compare(plan, "Server in process", workload, [c.MOORAGE, *peers], workload.wide)


def child_group(plan):
    for workload in (TINY, LARGE, LIST, PROGRESS):
        # The PyPI proxy drops progress.
        peers = [c.SUPERGATEWAY, c.NPM_PROXY, *([] if workload is PROGRESS else [c.PYPI_PROXY])]
        compare(plan, "Bridge to a stdio child", workload, [c.MOORAGE_BRIDGE, *peers], c.child_command(workload.wide))


def extremes_group(plan):
    allow_open_files(THOUSAND_CLIENTS.connections)
    for workload in (ONE_CLIENT, THOUSAND_CLIENTS, HUGE):
        notes = ["Each round opens its connections afresh, which is counted."] if workload is THOUSAND_CLIENTS else []
        compare(plan, "Server in process", workload, [c.MOORAGE, c.SDK_JSON, c.TYPESCRIPT], workload.wide, *notes)
        bridges = [c.MOORAGE_BRIDGE, c.SUPERGATEWAY, c.NPM_PROXY, c.PYPI_PROXY]
        if workload is HUGE:
            bridges.remove(c.SUPERGATEWAY)
            notes.append("supergateway is left out: it refuses a body of over 100 KB.")
        compare(plan, "Bridge to a stdio child", workload, bridges, c.child_command(), *notes)


def remote_group(plan):
    with c.TYPESCRIPT.start(False) as remote:
        url = f"http://127.0.0.1:{remote.port}/mcp"
        note = "The remote server is the TypeScript SDK's, on loopback. Its CPU is not counted."
        compare(plan, "Proxy to a remote server", TINY, [c.MOORAGE_PROXY, c.FASTMCP_PROXY], url, note)
