"""Counts the files, bytes and lines of a tree."""

import heapq
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from typing_extensions import TypedDict

from moorage.builtin.deadline import Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.workspace.root import Root
from moorage.builtin.workspace.stamps import stamp
from moorage.builtin.workspace.text import CHUNK

LARGEST = 10
MAX_COUNTED_BYTES = 256 << 20
"""Counting the lines of a larger file would take most of a call's time."""


class Share(TypedDict):
    language: str
    files: int
    bytes: int
    lines: int


class Sized(TypedDict):
    path: str
    bytes: int


def count_lines(file: BinaryIO, deadline: Deadline) -> int | None:
    """None for a binary file. Line ends are the same bytes in UTF-8, GBK and the like, so nothing is decoded."""
    ends, last = 0, b"\n"
    while chunk := file.read(CHUNK):
        deadline.check()
        if b"\0" in chunk:
            return None
        ends += chunk.count(b"\n")
        if b"\r" in chunk:
            ends += chunk.count(b"\r") - chunk.count(b"\r\n")
        ends -= last == b"\r" and chunk.startswith(b"\n")
        last = chunk[-1:]
    return ends + (last not in b"\r\n")


def take_census(
    root: Root, paths: list[str], language_of: Callable[[str], str], deadline: Deadline
) -> tuple[list[Share], list[Sized]]:
    """The totals by language, and the largest files; both largest first."""
    shares: dict[str, Share] = {}
    sizes = []
    for path in paths:
        size = stamp(root.prefix + path)[2]
        language, lines = "Unreadable or too large to count", None
        if size <= MAX_COUNTED_BYTES:
            with suppress(Refusal), root.open(path) as file:
                lines = count_lines(file, deadline)
                language = "Binary or UTF-16" if lines is None else language_of(path)
        deadline.check()
        share = shares.setdefault(language, Share(language=language, files=0, bytes=0, lines=0))
        share["files"] += 1
        share["bytes"] += size
        share["lines"] += lines or 0
        sizes.append((-size, path))
    largest = [Sized(path=path, bytes=-size) for size, path in heapq.nsmallest(LARGEST, sizes)]
    return sorted(shares.values(), key=lambda share: -share["bytes"]), largest
