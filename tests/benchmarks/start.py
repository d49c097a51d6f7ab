"""The group `start`: how long `serve` takes to answer a first call, and `--help` to print."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import contenders as c
from tests.benchmarks.plan import interleaved
from tests.benchmarks.scrape import confirm
from tests.benchmarks.tables import WALL, Row, print_table
from tests.benchmarks.workloads import SESSIONS, TINY
from tests.support.host import environment


def serving_ms(contender):
    started = time.perf_counter()
    with contender.start(False) as running:
        running.caller(SESSIONS).call(TINY)
        return (time.perf_counter() - started) * 1e3


def help_ms(contender):
    with tempfile.TemporaryDirectory() as scratch:
        command = [Path(sys.executable).with_name(contender.name), "--help"]
        started = time.perf_counter()
        page = subprocess.check_output(command, env=environment(scratch), text=True, timeout=60)
        elapsed = time.perf_counter() - started
    confirm("Usage" in page, page[:300])
    return elapsed * 1e3


def start_group(plan):
    for title, measure, candidates in [
        ("Start-up over HTTP, polled every 20 ms", serving_ms, [c.MOORAGE, c.SDK_JSON, c.FASTMCP, c.TYPESCRIPT]),
        ("Start-up: `--help`", help_ms, [c.MOORAGE, c.FASTMCP]),
    ]:
        if entries := [(Row(each.title.partition(",")[0]), each) for each in plan.among(candidates)]:
            for row, contender in interleaved(entries, plan.repeats):
                row.samples.append({WALL: measure(contender)})
            print_table(title, [row for row, _ in entries], WALL)
