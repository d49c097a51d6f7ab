"""The group `connect`: how long a new client waits for a child of its own.

Only supergateway is compared, as the other bridges give every client the same child.
"""

import contextlib
import time

from tests.benchmarks.contenders import MOORAGE_BRIDGE, SUPERGATEWAY, child_command
from tests.benchmarks.load import Caller
from tests.benchmarks.plan import interleaved
from tests.benchmarks.tables import WALL, Row, print_table
from tests.benchmarks.workloads import SESSIONS, TINY, tool_call
from tests.support.node import node_command

ECHO = tool_call("echo", "an echo", "echo", {"message": "@ID@"}, "Echo: @ID@")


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
    if not (chosen := plan.among([MOORAGE_BRIDGE, SUPERGATEWAY])):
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
