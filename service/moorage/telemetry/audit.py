"""One log line for each call: who asked what of which server, and how it ended. Never its arguments or result."""

import asyncio
import logging
import os
import select
import sys
import time

import msgspec

from moorage import logs
from moorage.core.host import Host
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.telemetry.endings import Ending

log = logging.getLogger("moorage.audit")

FLUSH_SECONDS = 0.02


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    time: str
    level: str
    logger: str
    pid: int
    message: str
    server: str
    caller: str
    call: str
    transport: str
    method: str
    outcome: str
    ms: float
    tool: str | None = None
    prompt: str | None = None
    session: str | None = None
    trace: str | None = None


class Audit:
    """JSON lines are built and written here, in batches, which saves a `logging` record and a write for each."""

    def __init__(self, host: Host) -> None:
        self._as_text = logs.is_text(host.settings)
        self._lines: list[_Line] = []
        self._pid = os.getpid()
        self._loop = asyncio.get_running_loop()
        self._now = ""
        # Workers share a pipe, on which a longer write could be cut in two by another's.
        self._most_bytes = sys.maxsize // 2 if sys.stderr.seekable() else select.PIPE_BUF

    def note(self, endings: list[Ending]) -> None:
        if self._as_text:
            for _, call, _ in endings:
                log.info("call", extra={"fields": dict(list(msgspec.to_builtins(self._line(call)).items())[5:])})
            return
        if not self._lines:
            self._now = logs.timestamp(time.time())
            self._loop.call_later(FLUSH_SECONDS, self.flush)
        for _, call, _ in endings:
            self._lines.append(self._line(call))

    def _line(self, call: Call) -> _Line:
        name, is_prompt, session = call.name and call.name[:128], call.method == "prompts/get", call.session
        return _Line(
            self._now, "info", "moorage.audit", self._pid, "call", call.server, call.caller, call.ref, call.front,
            call.method, call.outcome or "ok", (call.answered - call.started) * 1e5 // 1 / 100,
            None if is_prompt else name, name if is_prompt else None, session.short_id if session else None,
            call.trace_id or None,
        )  # fmt: skip

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        text = wire.encode_lines(lines)
        start = 0
        while start < len(text):
            end = text.rfind(b"\n", start, start + self._most_bytes) + 1 or text.index(b"\n", start) + 1
            sys.stderr.buffer.write(text[start:end])
            sys.stderr.buffer.flush()
            start = end
