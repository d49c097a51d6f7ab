"""Kills a worker's children if the worker dies without stopping them, as after `kill -9`.

The worker runs this file as a small process, and tells it of each process group over a pipe. The pipe closes however
the worker ends. The kernel's parent-death signal would not do: it misses the server that `npx` or a shell starts.
"""

import contextlib
import os
import signal
import sys


def kill_group(group: int, number: int = signal.SIGKILL) -> bool:
    """Returns whether the group still had a process."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def _main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        groups ^= {int(line)}  # A group is named when it starts, and again when it has gone.
    for group in groups:
        kill_group(group)


if __name__ == "__main__":
    _main()
