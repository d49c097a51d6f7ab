"""The group `chaos`: every call ends in one right result or one explicit error, whatever fails around it.

The seed fixes the faults, their order and each caller's choices. It cannot fix which calls a fault meets.
"""

import contextlib
import itertools
import queue
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.benchmarks import ledger
from tests.benchmarks.tables import print_cells
from tests.benchmarks.witness import BROKEN, Unaccounted, Witness
from tests.cluster.deployments import CHILDREN, PYTHON, node, wait_for_workers
from tests.support.client import HTTP_FRONTS
from tests.support.host import ROOT, wait_for
from tests.support.store import ValkeyServer
from tests.support.targets import workers

SERVERS = PYTHON | CHILDREN
RELOADS, EVERYTHING, AFTERWARDS = PHASES = ("Reloads alone", "Every fault", "Afterwards")
NODES = WORKERS = 2
FAULTS = {"kill": 4, "reload": 2, "cut": 6, "restart_store": 1}
LONGEST_CALL_SECONDS = 0.8
# A draining worker serves an instance that is never idle for half of this.
DRAIN_SECONDS = 10
RECOVERY_SECONDS = 90
LOGS = ROOT / ".cache" / "chaos"


class Lane:
    """One caller, on one front of one server. It opens a new session after any error, and never repeats a call."""

    def __init__(self, run, front, server):
        self.name = f"{front} to {server}"
        self.client = None
        self.record = None
        self._run, self._front, self._server = run, front, server
        self._random = random.Random(f"{run.seed} {self.name}")

    def keep_calling(self):
        while not self._run.over.is_set():
            try:
                self.client = Witness(self._front, self._server, lambda: self._random.choice(self._run.hosts).url)
            except (queue.Empty, TimeoutError):
                self._new_record().fault = "Silence in the handshake"
            except (AssertionError, StopIteration, *BROKEN):
                self._run.failed_handshakes.append(self._run.phase)
            else:
                with self.client:
                    self._use_session()
            self._run.over.wait(0.2)

    def _use_session(self):
        while not self._run.over.is_set():
            record = self.record = self._new_record()
            try:
                seconds = self._random.uniform(0, LONGEST_CALL_SECONDS)
                record.outcome = self.client.hold_for(seconds, record.label, record.gate)
            except Unaccounted as fault:
                record.fault = str(fault)
            if not record.is_right:
                break
        if strays := self.client.stray_replies():
            self.record.fault = f"Doubled replies in its session: {strays}"

    def _new_record(self):
        label = f"call-{next(self._run.numbers)}"
        record = ledger.Record(label, self._run.folder / label, self._run.phase, self.name, time.time())
        self._run.records.append(record)
        return record


class Run:
    def __init__(self, seed, folder, store, hosts):
        self.seed, self.folder, self.hosts = seed, folder, hosts
        self.phase = RELOADS
        self.over = threading.Event()
        self.numbers = itertools.count(1)
        self.records, self.failed_handshakes, self.history = [], [], []
        self._store = store
        self._random = random.Random(seed)
        self._lanes = [Lane(self, front, server) for front in HTTP_FRONTS for server in SERVERS]

    def play(self, seconds):
        with ThreadPoolExecutor(len(self._lanes)) as pool:
            calling = [pool.submit(lane.keep_calling) for lane in self._lanes]
            try:
                self._wait_until_all_are_served()
                self._reloads_alone()
                self._enter(EVERYTHING)
                self._every_fault(seconds)
                self._enter(AFTERWARDS)
                self._wait_until_all_are_served()
            finally:
                self.over.set()
        for each in calling:
            each.result()

    def _reloads_alone(self):
        for host in self.hosts:
            self.reload(host)
            wait_for(lambda host=host: "Reloaded" in host.log(), RECOVERY_SECONDS, "the reload")
            wait_for_workers(host, WORKERS)

    def _every_fault(self, seconds):
        faults = [name for name, times in FAULTS.items() for _ in range(times)]
        self._random.shuffle(faults)
        for fault in faults:
            getattr(self, fault)(self._random.choice(self.hosts))
            time.sleep(self._random.uniform(0.5, 1.5) * seconds / len(faults))

    def _enter(self, phase):
        """Lets the last phase's calls end, so that none is blamed for the next one's faults."""
        self._note(phase)
        self.phase = phase
        wait_for(lambda: all(r.outcome or r.fault for r in self.records if r.phase != phase), 150, "calls to end")

    def _wait_until_all_are_served(self):
        """A lane that never is shows up in the ledger."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        while time.monotonic() < deadline:
            if len({r.lane for r in self.records if r.phase == self.phase and r.is_right}) == len(self._lanes):
                return
            time.sleep(0.1)

    def _note(self, event):
        self.history.append(f"{time.time():.3f} {event}")

    def kill(self, host):
        place = self._random.random()
        running = wait_for(lambda: workers(host), RECOVERY_SECONDS, "a worker")
        victim = running[int(place * len(running))]
        self._note(f"kill -9 of worker {victim.pid} of node {self.hosts.index(host)}")
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()

    def reload(self, host):
        self._note(f"HUP to node {self.hosts.index(host)}")
        host.process.send_signal(signal.SIGHUP)

    def cut(self, _):
        lanes = self._random.sample(self._lanes, len(self._lanes) // 2)
        self._note(f"cut: {', '.join(lane.name for lane in lanes)}")
        for lane in lanes:
            if lane.client:
                lane.client.cut()

    def restart_store(self, _):
        self._note("the store stops")
        self._store.stop()
        time.sleep(self._random.uniform(0.5, 2))
        self._store.start()
        self._note("the store is back, empty")


def report(run, seconds):
    note = (
        f"{len(run.records):,} calls in {seconds:.0f} s, on {len(HTTP_FRONTS)} fronts of Python and child servers in "
        f"each isolation mode. First a reload of each node; then {FAULTS['kill']} killed workers, {FAULTS['reload']} "
        f"reloads, {FAULTS['cut']} cuts of half the callers' connections, and a restart of the store."
    )
    title = f"Chaos: {NODES} nodes of {WORKERS} workers on Valkey, seed {run.seed}"
    handshakes = ["(Failed handshakes, tried again)", *(f"{run.failed_handshakes.count(phase):,}" for phase in PHASES)]
    print_cells(title, ["How a call ended", *PHASES], [*ledger.tally(run.records, PHASES, RELOADS), handshakes], note)


def keep_evidence(run, problems):
    LOGS.mkdir(parents=True, exist_ok=True)
    for number, host in enumerate(run.hosts):
        (LOGS / f"node-{number}.log").write_text(host.log())
    (LOGS / "faults.log").write_text("\n".join([*run.history, *problems, ""]))


def chaos_group(plan):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(ValkeyServer())
        settings = {"MOORAGE_STORE_URL": store.url, "MOORAGE_DRAIN_SECONDS": DRAIN_SECONDS}
        hosts = [stack.enter_context(node(folder, SERVERS, WORKERS, **settings)) for _ in range(NODES)]
        run, began = Run(plan.seed, folder, store, hosts), time.monotonic()
        run.play(plan.chaos_seconds)
        report(run, time.monotonic() - began)
        if problems := ledger.problems(run.records, PHASES, RELOADS):
            keep_evidence(run, problems)
    if problems:
        sys.exit("\n".join([f"The chaos run with --seed {plan.seed} failed. Its logs are in {LOGS}.", *problems[:20]]))
