"""What a call to a stdio child costs when it always arrives at a worker that does not own the child."""

import contextlib
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil

from tests.benchmarks import contenders as c
from tests.benchmarks.load import Caller
from tests.benchmarks.processes import Processes
from tests.benchmarks.scrape import confirm, total
from tests.benchmarks.throughput import compare
from tests.benchmarks.workloads import TINY
from tests.cluster.deployments import node
from tests.support.store import ValkeyServer
from tests.support.targets import entry, workers

TWO_WORKERS, TWO_NODES = "two workers on the embedded store", "two nodes on Valkey"
LEAST_SHARE = 0.99
NOTE = (
    f"By the host's own count, at least {LEAST_SHARE:.0%} of Moorage's calls were forwarded. Its CPU and RSS are those "
    "of both workers, and of Valkey where it is used. The lead is given for each of its rows. The target is 2x. "
    "It has three times the usual rounds."
)


class AtOneWorker(Caller):
    """Two workers share a port, and the kernel would choose between them. One is paused while wrk connects."""

    _called: psutil.Process
    _paused: psutil.Process

    def burst(self, workload, calls, connections):
        waker = threading.Thread(target=self._wake, args=(connections,))
        self._paused.suspend()
        waker.start()
        try:
            return super().burst(workload, calls, connections)
        finally:
            waker.join()

    def _wake(self, connections):
        deadline = time.monotonic() + 1
        try:
            while self._accepted() < connections and time.monotonic() < deadline:
                time.sleep(0.002)
        finally:
            self._paused.resume()

    def _accepted(self):
        return sum(
            each.laddr.port == self.port and each.status == "ESTABLISHED" for each in self._called.net_connections()
        )


class BesideTheOwner(AtOneWorker):
    def __init__(self, host, era):
        super().__init__(host.port, era)
        both = workers(host)
        # Of all the children, spares among them, only the caller's does any work.
        Processes(host.pid).settle()
        before = {worker: childrens_cpu(worker) for worker in both}
        Caller.burst(self, TINY, 100, 1)
        self._called, self._paused = sorted(both, key=lambda worker: childrens_cpu(worker) - before[worker])


def childrens_cpu(worker):
    processes = Processes(worker.pid)
    return processes.cpu_seconds(with_children=True) - processes.cpu_seconds()


@contextlib.contextmanager
def nodes(server, count, workers_each, **settings):
    """`server` is an entry of a config file."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        servers = {"bench": server | {"default": True}}
        yield [
            stack.enter_context(node(Path(folder), servers, workers_each, **c.KEYS, **settings)) for _ in range(count)
        ]


@contextlib.contextmanager
def routed(host, processes, new_caller, forwarded):
    """Fails afterwards, unless `host` forwarded the calls or served them itself, as `forwarded` says."""
    started = []

    def caller(era):
        made = new_caller(era)
        started.append((made, made.calls, total(host, "moorage_forwarded_total")))
        return made

    yield c.Running(host.port, processes, host, caller)
    ((made, calls_before, carried_before),) = started
    calls, carried = made.calls - calls_before, total(host, "moorage_forwarded_total") - carried_before
    as_meant = carried if forwarded else calls - carried
    confirm(as_meant >= LEAST_SHARE * calls, f"{carried:g} of {calls} calls were forwarded")


@contextlib.contextmanager
def two_workers(server, new_caller=BesideTheOwner, forwarded=True):
    with (
        nodes(server, 1, 2) as (host,),
        routed(host, Processes(host.pid), lambda era: new_caller(host, era), forwarded) as running,
    ):
        yield running


@contextlib.contextmanager
def two_nodes(server, forwarded=True):
    with ValkeyServer() as store, nodes(server, 2, 1, MOORAGE_STORE_URL=store.url) as (owner, other):
        called = other if forwarded else owner

        def new_caller(era):
            caller = Caller(owner.port, era)
            caller.call(TINY)
            caller.port = called.port
            return caller

        with routed(called, Processes(owner.pid, other.pid, store.process.pid), new_caller, forwarded) as running:
            yield running


def measure_forwarding(plan):
    ours = [
        replace(c.MOORAGE_BRIDGE, title=f"Moorage, {TWO_WORKERS}", start=lambda child: two_workers(entry(child))),
        replace(c.MOORAGE_BRIDGE, title=f"Moorage, {TWO_NODES}", start=lambda child: two_nodes(entry(child))),
    ]
    bridges = [c.SUPERGATEWAY, c.NPM_PROXY, c.PYPI_PROXY]
    plan = replace(plan, rounds=3 * plan.rounds)  # Five busy processes on few cores make rounds differ more.
    compare(plan, "Forwarded to a stdio child", TINY, [*ours, *bridges], c.child_command(), NOTE)
