"""Names the tool that blocks the event loop, and with it every other call in the worker."""

import logging
import sys
import threading
import time
from types import FrameType

from moorage.logs import about
from moorage.protocol.call import Call
from moorage.protocol.errors import quoted

log = logging.getLogger(__name__)

STALL_SECONDS = 1


class StallWatch:
    def __init__(self) -> None:
        self._loop_thread = threading.get_ident()
        self._beat = time.monotonic()
        threading.Thread(target=self._watch, name="stall-watch", daemon=True).start()

    def beat(self) -> None:
        self._beat = time.monotonic()

    def _watch(self) -> None:
        reported = None
        while True:
            time.sleep(STALL_SECONDS / 4)
            if time.monotonic() - (beat := self._beat) > STALL_SECONDS and beat != reported:
                frame = sys._current_frames().get(self._loop_thread)
                if frame and (call := _call_in(frame)):
                    reported = beat
                    log.warning(
                        "%s %s is blocking the event loop at %s:%d, which holds up every call in this worker. "
                        "Make it a plain `def`, or move the work to a thread.",
                        call.method, quoted(call.param("name") or call.param("uri") or ""),
                        frame.f_code.co_filename, frame.f_lineno, extra=about(call),
                    )  # fmt: skip


def _call_in(frame: FrameType | None) -> Call | None:
    while frame:
        if frame.f_code.co_qualname == "PythonServer._serve":
            call: Call = frame.f_locals["call"]
            return call
        frame = frame.f_back
    return None
