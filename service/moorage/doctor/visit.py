"""One examination of one target: what was asked for, what has been found, and the rules that every check keeps.

Whatever a server wrote enters a finding through `quote` or `show`, and every wait goes through `waiting`.
"""

import asyncio
import json
import re
import sys
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import quote as percent_encoded

from yarl import URL

from moorage.doctor.findings import Finding, not_made
from moorage.protocol.errors import quoted
from moorage.protocol.wire import Json

SHORT_SECRET = 8
FIRST_PROGRESS_SECONDS = 2
PROGRESS_SECONDS = 5


@dataclass(frozen=True)
class Options:
    headers: dict[str, str] = field(repr=False)
    timeout: float
    idle: float | None
    tool: str | None
    arguments: Json | None
    origin: str | None
    cacert: str | None


class Visit:
    def __init__(self, target: str, checks: tuple[str, ...], options: Options, secrets: Iterable[str] = ()) -> None:
        self.target = target
        self.options = options
        self.found: dict[str, Finding] = {}
        self.timings: dict[str, float] = {}
        self._checks = checks
        self._secrets = _pattern([*options.headers.values(), *secrets])
        self._progress_at = 0.0

    def note(self, check: str, finding: Finding) -> bool:
        """Returns whether the checks that rest on this one can go on."""
        self.found[check] = finding
        return finding.status != "failed"

    @property
    def failures(self) -> list[str]:
        return [check for check in self._checks if check in self.found and self.found[check].status == "failed"]

    def findings(self) -> dict[str, Finding]:
        """Every check, in order, whether or not it was reached."""
        unreached = not_made(f"The {self.failures[0]} check failed." if self.failures else "Doctor stopped first.")
        return {check: self.found.get(check, unreached) for check in self._checks}

    def hide(self, text: str) -> str:
        return self._secrets.sub("***", text) if self._secrets else text

    def quote(self, text: object, limit: int = 200) -> str:
        # Hidden before it is shortened, which could leave the first half of a secret.
        return quoted(" ".join(self.hide(str(text)).split()), limit)

    def show(self, url: URL) -> str:
        return self.hide(without_secrets(url))[:300]

    @asynccontextmanager
    async def waiting(self, what: str, seconds: float | None = None) -> AsyncIterator[None]:
        """Raises TimeoutError after `seconds`, or --timeout. A long wait shows on stderr."""
        seconds = seconds or self.options.timeout
        progress = asyncio.create_task(self._show_progress(what, seconds))
        try:
            async with asyncio.timeout(seconds):
                yield
        finally:
            progress.cancel()

    async def _show_progress(self, what: str, seconds: float) -> None:
        started = time.monotonic()
        await asyncio.sleep(FIRST_PROGRESS_SECONDS)
        while True:
            if (now := time.monotonic()) - self._progress_at > 1:  # One line for requests that wait together.
                self._progress_at = now
                print(f"Waiting for {what}: {now - started:.0f} s of at most {seconds:g} s", file=sys.stderr)
            await asyncio.sleep(PROGRESS_SECONDS)


def without_secrets(url: URL) -> str:
    return str(url.with_user(None).with_query(None).with_fragment(None)) + ("?…" if url.query_string else "")


def _pattern(values: list[str]) -> re.Pattern[str] | None:
    """A server may repeat a secret whole, or without the `Bearer` before it, or escaped."""
    parts = {part for value in values for part in (value, value.partition(" ")[2].strip())}
    forms = {form for part in parts if part for form in (part, json.dumps(part)[1:-1], percent_encoded(part, safe=""))}
    # A value such as "1" is hidden only where it stands alone, or nothing would be left to read.
    choices = [
        re.escape(form) if len(form) >= SHORT_SECRET else rf"(?<![\w.]){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
    ]
    return re.compile("|".join(choices)) if choices else None
