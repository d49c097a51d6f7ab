"""The group `connect`: what a new client costs a server in process, and how long it waits for a child of its own.

Of the bridges only supergateway is compared, as the others give every client the same child.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from tests.benchmarks.contenders import MOORAGE, MOORAGE_BRIDGE, SDK_JSON, SUPERGATEWAY, TYPESCRIPT, child_command
from tests.benchmarks.load import Burst, Caller, visit
from tests.benchmarks.plan import interleaved
from tests.benchmarks.tables import WALL, Row, print_table
from tests.benchmarks.throughput import compare
from tests.benchmarks.workloads import SESSIONS, TINY, VISIT, tool_call
from tests.support.node import node_command

ECHO = tool_call("echo", "an echo", "echo", {"message": "@ID@"}, "Echo: @ID@")
VISIT_NOTE = (
    "A call here is a whole visit on a new connection. In sessions that is the handshake, a tiny call and DELETE. "
    "The client is in Python, and may be what limits the calls per second."
)


@dataclass
class Visitors:
    """Each call of a burst is made by a new client."""

    port: int
    era: str
    calls: int = 0

    def burst(self, workload, calls, connections):
        ids = range(self.calls + 1, self.calls + calls + 1)
        self.calls += calls
        began = time.perf_counter()
        with ThreadPoolExecutor(connections) as pool:
            waits = list(pool.map(lambda call_id: visit(self.port, self.era, workload, call_id), ids))
        return Burst.of(time.perf_counter() - began, waits)


def visited(contender):
    @contextlib.contextmanager
    def start(served):
        with contender.start(served) as running:
            yield replace(running, new_caller=lambda era: Visitors(running.port, era))

    return replace(contender, start=start)


def first_answer_ms(running, workload):
    """From nothing to a tool's result: the handshake alone could be answered before any child is ready."""
    running.processes.settle()
    started = time.perf_counter()
    caller = Caller(running.port, SESSIONS)
    caller.call(workload)
    elapsed = time.perf_counter() - started
    caller.end_session()
    # The next spare starts now, and must not take a core from whoever is timed next.
    running.processes.settle()
    return elapsed * 1e3


def connect_group(plan):
    servers = [visited(each) for each in (MOORAGE, SDK_JSON, TYPESCRIPT)]
    compare(plan, "Server in process", VISIT, servers, False, VISIT_NOTE)
    chosen = plan.among([MOORAGE_BRIDGE, SUPERGATEWAY])
    if not (chosen and plan.wants("workload", TINY.name)):
        return
    for name, child, workload in [
        ("server-everything", node_command("mcp-server-everything"), ECHO),
        ("a minimal Node server", child_command(), TINY),
    ]:
        with contextlib.ExitStack() as stack:
            entries = [(Row(each.title), stack.enter_context(each.start(child))) for each in chosen]
            for _, running in entries:
                first_answer_ms(running, workload)
            for row, running in interleaved(entries, plan.repeats):
                row.samples.append({WALL: first_answer_ms(running, workload)})
        print_table(f"A new session on an idle bridge: {name}", [row for row, _ in entries], WALL)
