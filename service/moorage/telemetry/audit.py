"""One log line for each call: who asked what of which server, and how it ended. Never its arguments or result."""

import asyncio
import logging
import os
import select
import sys
import time

from moorage import logs
from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.servers.base import Server

log = logging.getLogger("moorage.audit")

FLUSH_SECONDS = 0.02


class Audit(Observer):
    """JSON lines are built and written here, in batches, which saves a `logging` record and a write for each."""

    def __init__(self, host: Host) -> None:
        self._as_text = logs.is_text(host.settings)
        self._lines: list[bytes] = []
        self._pid = os.getpid()
        self._loop = asyncio.get_running_loop()
        self._now = ""
        host.observers.append(self)

    def call_ended(self, server: Server, call: Call) -> None:
        if call.internal:
            return
        if not self._lines:
            self._now = logs.timestamp(time.time())
        name = call.param("name")
        line = {
            "time": self._now, "level": "info", "logger": "moorage.audit", "pid": self._pid, "message": "call",
            "server": call.server, "caller": call.caller, "call": call.ref, "transport": call.front,
            "method": call.method, "outcome": call.outcome or "ok",
            "ms": int((call.answered - call.started) * 1e5) / 100,
        }  # fmt: skip
        if type(name) is str:
            line["prompt" if call.method == "prompts/get" else "tool"] = name[:128]
        if call.session:
            line["session"] = call.session.short_id
        if trace_id := call.trace_id:
            line["trace"] = trace_id
        if self._as_text:
            log.info("call", extra={"fields": dict(list(line.items())[5:])})
            return
        if not self._lines:
            self._loop.call_later(FLUSH_SECONDS, self.flush)
        self._lines.append(wire.encode(line))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        piece = b""
        for line in lines:
            # Workers share a pipe, on which a longer write could be cut in two by another's.
            if len(piece) + len(line) >= select.PIPE_BUF:
                _write(piece)
                piece = b""
            piece += line + b"\n"
        _write(piece)


def _write(data: bytes) -> None:
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()
