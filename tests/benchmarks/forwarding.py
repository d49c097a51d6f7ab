"""What a call to a stdio child costs when it always arrives at a worker that does not own the child."""

import contextlib
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from tests.benchmarks import contenders as c
from tests.benchmarks.load import Caller
from tests.benchmarks.processes import Processes
from tests.benchmarks.scrape import confirm, total
from tests.benchmarks.throughput import compare
from tests.benchmarks.workloads import TINY
from tests.cluster.deployments import node
from tests.support.store import ValkeyServer
from tests.support.targets import entry, workers

LEAST_SHARE = 0.99
NOTE = (
    f"By the host's own count, at least {LEAST_SHARE:.0%} of Moorage's calls were forwarded. Its CPU and RSS are those "
    "of both workers, and of Valkey where it is used. The lead is given for each of its rows. The target is 2x."
)


class BesideTheOwner(Caller):
    """Two workers share a port, and the kernel would choose between them. The owner is paused while wrk connects."""

    def __init__(self, host, era):
        super().__init__(host.port, era)
        both = workers(host)
        # Of all the children, spares among them, only the caller's does any work.
        Processes(host.pid).settle()
        before = {worker: childrens_cpu(worker) for worker in both}
        super().burst(TINY, 100, 1)
        self._other, self._owner = sorted(both, key=lambda worker: childrens_cpu(worker) - before[worker])

    def burst(self, workload, calls, connections):
        waker = threading.Thread(target=self._wake_owner, args=(connections,))
        self._owner.suspend()
        waker.start()
        try:
            return super().burst(workload, calls, connections)
        finally:
            waker.join()

    def _wake_owner(self, connections):
        deadline = time.monotonic() + 1
        try:
            while self._accepted() < connections and time.monotonic() < deadline:
                time.sleep(0.002)
        finally:
            self._owner.resume()

    def _accepted(self):
        return sum(
            each.laddr.port == self.port and each.status == "ESTABLISHED" for each in self._other.net_connections()
        )


def childrens_cpu(worker):
    processes = Processes(worker.pid)
    return processes.cpu_seconds(with_children=True) - processes.cpu_seconds()


@contextlib.contextmanager
def nodes(child, count, workers_each, **settings):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        servers = {"bench": entry(child, default=True)}
        yield [
            stack.enter_context(node(Path(folder), servers, workers_each, **c.KEYS, **settings)) for _ in range(count)
        ]


@contextlib.contextmanager
def always_forwarded(host, processes, new_caller):
    """Fails afterwards, unless `host` did forward the calls."""
    started = []

    def caller(era):
        made = new_caller(era)
        started.append((made, made.calls, total(host, "moorage_forwarded_total")))
        return made

    yield c.Running(host.port, processes, host, caller)
    ((made, calls_before, forwarded_before),) = started
    calls, forwarded = made.calls - calls_before, total(host, "moorage_forwarded_total") - forwarded_before
    confirm(forwarded >= LEAST_SHARE * calls, f"Only {forwarded:g} of {calls} calls were forwarded")


@contextlib.contextmanager
def two_workers(child):
    with (
        nodes(child, 1, 2) as (host,),
        always_forwarded(host, Processes(host.pid), lambda era: BesideTheOwner(host, era)) as running,
    ):
        yield running


@contextlib.contextmanager
def two_nodes(child):
    with ValkeyServer() as store, nodes(child, 2, 1, MOORAGE_STORE_URL=store.url) as (owner, other):

        def at_the_other_node(era):
            caller = Caller(owner.port, era)
            caller.call(TINY)
            caller.port = other.port
            return caller

        with always_forwarded(other, Processes(owner.pid, other.pid, store.process.pid), at_the_other_node) as running:
            yield running


def measure_forwarding(plan):
    ours = [
        replace(c.MOORAGE_BRIDGE, title="Moorage, two workers on the embedded store", start=two_workers),
        replace(c.MOORAGE_BRIDGE, title="Moorage, two nodes on Valkey", start=two_nodes),
    ]
    bridges = [c.SUPERGATEWAY, c.NPM_PROXY, c.PYPI_PROXY]
    compare(plan, "Forwarded to a stdio child", TINY, [*ours, *bridges], c.child_command(), NOTE)
