"""Hands the calls that end in one turn of the loop to the audit log and the metrics together.

Noting many in a row costs a third of noting each amid its own work, which pushes this code out of the CPU's caches.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.protocol.call import Call
from moorage.servers.base import Server

# A call that waits here keeps its memory from the next one, which then has to touch fresh pages.
MOST_CALLS = 64
MOST_BYTES = 4096

Ending = tuple[Server, Call, float]  # With the time at which its answer was ready to send.


class Endings(Observer):
    def __init__(self, host: Host, takers: Sequence[Callable[[list[Ending]], None]]) -> None:
        self._takers = takers
        self._in_flight = host.calls
        self._ended: list[Ending] = []
        self._loop = asyncio.get_running_loop()
        host.observers.append(self)

    def call_ended(self, server: Server, call: Call) -> None:
        if call.internal:
            return
        self._ended.append((server, call, time.monotonic()))
        if not self._in_flight or len(self._ended) == MOST_CALLS or call.reply_bytes > MOST_BYTES:
            self.hand_over()
        elif len(self._ended) == 1:
            self._loop.call_soon(self.hand_over)

    def hand_over(self) -> None:
        if ended := self._ended:
            self._ended = []
            for take in self._takers:
                take(ended)
