"""What a server's processes cost."""

import contextlib
import os
import resource
import shutil
import sys
import time

import psutil


def cpu_seconds(process):
    if sys.platform != "linux":
        return sum(process.cpu_times()[:2])
    # The clock that clock_getcpuclockid(3) names. psutil's figure moves in steps of 10 ms.
    return time.clock_gettime(~process.pid << 3 | 2)


def allow_open_files(count):
    """Servers that are started later inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, count + 1000)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard if hard == resource.RLIM_INFINITY else max(hard, wanted)))


class Processes:
    """A server and its descendants. Every bridged child runs on Node, which tells it from the server's own."""

    def __init__(self, *pids):
        self._roots = [psutil.Process(pid) for pid in pids]
        self._node = os.path.realpath(shutil.which("node"))

    def cpu_seconds(self, with_children=False):
        return self._total(cpu_seconds, with_children)

    def rss_mb(self):
        return self._total(lambda process: process.memory_info().rss) / 1e6

    def settle(self):
        """Waits until the server and its children have stopped working, as once a spare has started."""
        deadline = time.monotonic() + 10
        before = 0
        while abs((now := self.cpu_seconds(with_children=True)) - before) > 0.003 and time.monotonic() < deadline:
            before = now
            time.sleep(0.15)

    def _total(self, measure, with_children=False):
        total = sum(map(measure, self._roots))
        for process in (child for root in self._roots for child in root.children(recursive=True)):
            # A child may exit while it is being read.
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                if with_children or process.exe() != self._node:
                    total += measure(process)
        return total
