"""What a server's processes cost."""

import contextlib
import os
import re
import resource
import shutil
import sys
import time
from pathlib import Path

import psutil


def cpu_seconds(process):
    if sys.platform != "linux":
        return sum(process.cpu_times()[:2])
    # The clock that clock_getcpuclockid(3) names. psutil's figure moves in steps of 10 ms.
    return time.clock_gettime(~process.pid << 3 | 2)


def rss_mb(process):
    return process.memory_info().rss / 1e6


def peak_rss_mb(process):
    """Large messages are freed as the load ends, so RSS afterwards would miss them. Only Linux keeps the peak."""
    if sys.platform != "linux":
        return rss_mb(process)
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    # A zombie has none.
    return int(found[1]) * 1024 / 1e6 if found else 0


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
        return sum(self._each(cpu_seconds, with_children))

    def rss_mb(self):
        return sum(self._each(rss_mb))

    def worker_peak_mb(self):
        """Of the largest process, which is one that serves."""
        return max(self._each(peak_rss_mb))

    def __add__(self, other):
        return Processes(*(root.pid for root in self._roots + other._roots))

    def settle(self):
        """Waits until the server and its children have stopped working, as once a spare has started."""
        deadline = time.monotonic() + 10
        before = 0
        while abs((now := self.cpu_seconds(with_children=True)) - before) > 0.003 and time.monotonic() < deadline:
            before = now
            time.sleep(0.15)

    def _each(self, measure, with_children=False):
        found = [measure(root) for root in self._roots]
        for process in (child for root in self._roots for child in root.children(recursive=True)):
            # A child may exit while it is being read.
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                if with_children or process.exe() != self._node:
                    found.append(measure(process))
        return found
