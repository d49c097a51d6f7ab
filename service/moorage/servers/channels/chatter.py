"""What a server says that is for no client: its stderr, noise on its stdout, and logs that no call accounts for."""

import logging
import time
from collections import deque

from moorage.config.targets import ServerSpec

log = logging.getLogger("moorage.server")

LINES_A_SECOND = 200
LINE_CHARACTERS = 2000
SECRET_LENGTH = 8


class Chatter:
    """It goes to our log at a bounded rate, without the secrets that the server was given."""

    def __init__(self, spec: ServerSpec) -> None:
        # Output is logged a line at a time, so a secret of several lines must be looked for in the same way.
        parts = [(part, name) for name, value in (spec.env | spec.headers).items() for part in value.splitlines()]
        self._secrets = sorted((part for part in parts if len(part[0]) >= SECRET_LENGTH), key=lambda p: -len(p[0]))
        self._server = spec.name
        self._second = 0
        self._count = 0
        self.last: deque[bytes] = deque(maxlen=10)

    def text(self, line: bytes) -> str:
        text = line[: 8 * LINE_CHARACTERS].decode(errors="replace").rstrip()
        for value, name in self._secrets:
            text = text.replace(value, f"${{{name}}}")
        return text[:LINE_CHARACTERS]

    def note(self, line: bytes, level: int, template: str) -> bool:
        """Returns False while lines are being dropped."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._count = second, 0
        self._count += 1
        if self._count <= LINES_A_SECOND:
            self.log(level, template, self.text(line))
        elif self._count == LINES_A_SECOND + 1:
            self.log(logging.WARNING, "It prints more than %d lines a second; the rest are dropped", LINES_A_SECOND)
        return self._count <= LINES_A_SECOND

    def log(self, level: int, template: str, *values: object) -> None:
        log.log(level, template, *values, extra={"fields": {"server": self._server}})
