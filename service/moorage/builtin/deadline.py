"""Stops blocking work once nobody waits for it."""

import time

from moorage.builtin.errors import Refusal

SECONDS = 30.0


class Deadline:
    """A thread cannot be interrupted, so its loops call `check`."""

    def __init__(self) -> None:
        self._end = time.monotonic() + SECONDS

    def cancel(self) -> None:
        self._end = 0.0

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise Refusal(
                f"Stopped after {SECONDS:g}s. Ask for less: a subfolder, a narrower pattern, a simpler query."
            )
