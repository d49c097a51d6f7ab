"""The group `stdio`: `moorage stdio` beside the SDK's own stdio, serving the same server object."""

import contextlib
import subprocess
import sys
import tempfile
import time

from tests.benchmarks.contenders import Contender
from tests.benchmarks.install import PEERS
from tests.benchmarks.load import Burst
from tests.benchmarks.plan import interleaved
from tests.benchmarks.processes import Processes
from tests.benchmarks.tables import CPU, WALL, Row, call_costs, print_table
from tests.benchmarks.workloads import INITIALIZE, INITIALIZED, SESSIONS, TINY, fill
from tests.support.host import MOORAGE, environment


class Pipe:
    """A client that makes one call at a time, as an editor does."""

    def __init__(self, process, era):
        self.processes = Processes(process.pid)
        self._process = process
        self._request = TINY.request(era)
        self._last_id = 0
        if era == SESSIONS:
            self._send(INITIALIZE)
            process.stdout.readline()
            self._send(INITIALIZED)

    def call(self):
        """Returns the seconds that it took."""
        self._last_id += 1
        request = fill(self._request, self._last_id)
        started = time.perf_counter()
        self._send(request)
        answer = self._process.stdout.readline()
        elapsed = time.perf_counter() - started
        TINY.check(self._last_id, answer)
        return elapsed

    def call_for(self, seconds):
        before, started = self.processes.cpu_seconds(), time.monotonic()
        waits = []
        while (elapsed := time.monotonic() - started) < seconds:
            waits.append(self.call())
        spent = self.processes.cpu_seconds() - before
        return call_costs(len(waits), spent, Burst.of(elapsed, waits), self.processes)

    def _send(self, line):
        print(line, file=self._process.stdin, flush=True)


@contextlib.contextmanager
def pipe(era, *command):
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(command, env=environment(scratch), text=True, **streams) as process:
            try:
                yield Pipe(process, era)
            finally:
                process.kill()


CONTENDERS = [
    Contender("moorage", "Moorage", lambda era: pipe(era, *MOORAGE, "stdio", f"{PEERS}/tools.py:server")),
    Contender("sdk", "mcp SDK", lambda era: pipe(era, sys.executable, PEERS / "tools.py")),
]


def compare_calls(plan, chosen, era):
    with contextlib.ExitStack() as stack:
        entries = [(Row(each.title), stack.enter_context(each.start(era))) for each in chosen]
        for _, client in entries:
            client.call()
            client.call_for(plan.round_seconds)
        for row, client in interleaved(entries, plan.rounds):
            row.samples.append(client.call_for(plan.round_seconds))
    print_table(f"stdio: {TINY.title}, {era}, one at a time", [row for row, _ in entries], CPU)


def compare_start_up(plan, chosen):
    entries = [(Row(each.title), each) for each in chosen]
    for row, contender in interleaved(entries, plan.repeats):
        started = time.perf_counter()
        with contender.start(SESSIONS) as client:
            client.call()
            elapsed = time.perf_counter() - started
            row.samples.append({WALL: elapsed * 1e3, "CPU, ms": client.processes.cpu_seconds() * 1e3})
    print_table("stdio: start-up", [row for row, _ in entries], WALL)


def stdio_group(plan):
    if chosen := plan.among(CONTENDERS):
        for era in plan.eras:
            compare_calls(plan, chosen, era)
        compare_start_up(plan, chosen)
