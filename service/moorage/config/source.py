"""Where the list of servers comes from: the command line, or a file that may be edited while we run."""

import logging
from collections.abc import Callable

from moorage.config.settings import Settings
from moorage.config.targets import Isolation, ServerSpec, from_arguments
from moorage.protocol.errors import StartError

log = logging.getLogger(__name__)


class Source:
    """One server, from the command line."""

    def __init__(self, specs: list[ServerSpec]) -> None:
        self._specs = specs

    def read(self) -> list[ServerSpec]:
        return self._specs

    def on_change(self, apply: Callable[[list[ServerSpec]], None]) -> None:
        """Applies the servers, if they have been edited since they were last read."""

    def one(self, name: str | None) -> ServerSpec:
        specs = self.read()
        chosen = [spec for spec in specs if (spec.name == name if name else spec.default or len(specs) == 1)]
        if not chosen:
            problem = f"There is no server named {name!r}." if name else "Choose a server with --server NAME."
            raise StartError(f"{problem} The servers are: {', '.join(spec.name for spec in specs)}.")
        return chosen[0]


def choose(settings: Settings, target: str | None, command: tuple[str, ...], isolation: Isolation | None) -> Source:
    return Source([from_arguments(target, command, isolation)])
