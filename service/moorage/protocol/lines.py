"""Line framing for pipes, with a bound on what one line may hold in memory."""

import re
from typing import NamedTuple

EDGE_BYTES = 256
_ID = rb'"id"\s*:\s*(?:(-?\d{1,18})\b|"([ !#-\[\]-~]*)")'
_ID_IN_HEAD = re.compile(rb"\A\s*\{[^{\[]*?" + _ID)
_ID_IN_TAIL = re.compile(_ID + rb"[^}\]]*\}\s*\Z")


def id_at_edges(head: bytes, tail: bytes) -> int | str | None:
    """The id of a message that cannot be parsed, where it stands before or after all that is nested."""
    found = _ID_IN_HEAD.search(head) or _ID_IN_TAIL.search(tail)
    return found and (int(found[1]) if found[1] else found[2].decode())


class Oversized(NamedTuple):
    """What is kept of a line past the limit: its two ends, where a message's id usually stands."""

    head: bytes
    tail: bytes


class Lines:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._head: bytes | None = None

    def feed(self, data: bytes) -> list[bytes | Oversized]:
        """The lines that `data` completes."""
        lines: list[bytes | Oversized] = []
        start = 0
        while (end := data.find(b"\n", start)) >= 0:  # On long lines, many times faster than `split`.
            if self._partial or end - start > self._limit:
                self._hold(data[start:end])
                lines.append(self._release())
            else:
                lines.append(data[start:end])
            start = end + 1
        if start < len(data):
            self._hold(data[start:])
        return lines

    def _hold(self, piece: bytes) -> None:
        self._partial += piece
        if self._head is None and len(self._partial) > self._limit:
            self._head = bytes(self._partial[:EDGE_BYTES])
        if self._head is not None:
            self._partial = self._partial[-EDGE_BYTES:]

    def _release(self) -> bytes | Oversized:
        held, head = bytes(self._partial), self._head
        self._partial, self._head = bytearray(), None
        return held if head is None else Oversized(head, held)
