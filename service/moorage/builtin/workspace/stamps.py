"""Tells whether a file or folder has changed, for the caches."""

import os
import time

Stamp = tuple[int, int, int, int]
Stamps = dict[str, Stamp | None]
"""By full path. None for what had not settled, which therefore counts as changed."""

ABSENT: Stamp = (0, 0, 0, 0)


def stamp(path: str) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return ABSENT
    # The change time comes first: unlike the modification time, no program can set it back.
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def settled(taken: Stamp) -> bool:
    """Whether any further change must give another stamp. Ask before reading what the stamp stands for.

    File times advance in ticks, and two writes within one tick look like one. Whole seconds mean a coarse file system.
    """
    tick = 50_000_000 if taken[0] % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - taken[0] > tick


def watch(stamps: Stamps, path: str) -> None:
    """Call this before reading `path`."""
    taken = stamp(path)
    stamps[path] = taken if settled(taken) else None


def unchanged(stamps: Stamps) -> bool:
    return list(map(stamp, stamps)) == list(stamps.values())
