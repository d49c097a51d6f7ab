"""The group `growth`: what ten times the payload, sessions, tools or servers costs Moorage.

Each dimension is measured on two hosts that differ in nothing else, and yields rows of a title and two costs.
"""

import contextlib
from dataclasses import replace

from tests.benchmarks import contenders as c
from tests.benchmarks.crowds import cost_of_idle_sessions
from tests.benchmarks.load import Caller
from tests.benchmarks.pairs import difference
from tests.benchmarks.scrape import OPERATOR
from tests.benchmarks.tables import figure, print_cells
from tests.benchmarks.workloads import SESSIONS, TINY, echo_of, list_of
from tests.support.host import key_of, wait_for
from tests.support.targets import statuses

FACTOR = 10
PAYLOAD_BYTES, TOOLS, SERVERS = 100_000, 200, 10
NOTE = (
    f"The target is a ratio of at most {FACTOR}x, and of 1x for a call among more sessions. Work that is linear comes "
    f"out on either side of {FACTOR}x by chance, so read it with its margin: two standard errors of the rounds' "
    "ratios. A row without one is measured once. Opening sessions and holding them leave out an empty host's cost."
)


@contextlib.contextmanager
def both(start, size):
    with start(size) as small, start(size * FACTOR) as large:
        yield small, large


def row(title, small, large, margin=None):
    # A few sessions can fit in memory that the worker already has.
    ratio = f"{large / small:.2f}x" if small > 0 else ""
    return [title, figure(small), figure(large), ratio, "" if margin is None else f"±{margin:.2f}"]


def call_rows(plan, title, hosts, workloads=(TINY, TINY), eras=None):
    for era in eras or plan.eras:
        found = difference(plan, c.MOORAGE, hosts, era, max(2, plan.short_rounds // 2), workloads)
        yield row(f"{title}, {era}, CPU µs", found.without_us, found.with_us, found.margin)


def payload(plan):
    echoes = [echo_of("payload", "", size, connections=4) for size in (PAYLOAD_BYTES, PAYLOAD_BYTES * FACTOR)]
    for where, start in [
        ("in process", lambda _: c.MOORAGE.start(False)),
        ("to a child", lambda _: c.MOORAGE_BRIDGE.start(c.child_command())),
    ]:
        with both(start, PAYLOAD_BYTES) as hosts:
            yield from call_rows(plan, f"{PAYLOAD_BYTES // 1000} KB each way: a call {where}", hosts, echoes)


def sessions(plan):
    if SESSIONS not in plan.eras:
        return
    count = plan.crowd // FACTOR
    with both(lambda _: c.configured(), count) as hosts:
        costs = [cost_of_idle_sessions(each, host) for each, host in zip((count, plan.crowd), hosts, strict=True)]
        yield row(f"{count:,} sessions: opening them, CPU ms", *(cost.cpu_seconds * 1e3 for cost in costs))
        yield row(f"{count:,} sessions: holding them, MB", *(cost.mb for cost in costs))
        yield from call_rows(plan, f"{count:,} sessions: a tiny call", hosts, eras=[SESSIONS])


def tools(plan):
    with both(c.with_tools, TOOLS) as hosts:
        yield from call_rows(plan, f"{TOOLS} tools: a tiny call", hosts)
        lists = [replace(list_of(count), connections=4) for count in (TOOLS, TOOLS * FACTOR)]
        yield from call_rows(plan, f"{TOOLS} tools: the list", hosts, lists)


@contextlib.contextmanager
def with_servers(count):
    """Each is an object of its own, and has answered a call."""
    others = {f"other-{number}": c.in_process("tools.py:server_of_3") for number in range(1, count)}
    with c.configured(others=others) as running:
        wait_for(lambda: all(each["state"] == "ready" for each in statuses(running.host, key_of(OPERATOR)).values()))
        for name in others:
            Caller(running.port, SESSIONS, path=f"/{name}/mcp").call(TINY)
        yield running


def servers(plan):
    with both(with_servers, SERVERS) as hosts:
        spent = [host.processes.cpu_seconds() * 1e3 for host in hosts]
        yield row(f"{SERVERS} servers: starting, and a first call to each, CPU ms", *spent)
        yield row(f"{SERVERS} servers: the worker's peak RSS, MB", *(host.processes.worker_peak_mb() for host in hosts))
        yield from call_rows(plan, f"{SERVERS} servers: a tiny call", hosts)


def growth_group(plan):
    if plan.wants("server", "moorage"):
        rows = [each for dimension in (payload, sessions, tools, servers) for each in dimension(plan)]
        heads = ["From", "Cost", f"With {FACTOR} times as much", "Ratio", "Margin"]
        print_cells(f"Growth: {FACTOR} times as much", heads, rows, NOTE)
