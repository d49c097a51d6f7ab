"""Where the list of servers comes from: the command line, or a file that may be edited while we run."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from moorage.access.policy import Policy
from moorage.config import env_file
from moorage.config.settings import Settings
from moorage.config.targets import Isolation, ServerSpec, from_arguments
from moorage.protocol.errors import StartError

log = logging.getLogger(__name__)

Apply = Callable[[list[ServerSpec], Policy | None], None]


class Source:
    """One server, from the command line."""

    policy: Policy | None = None
    edition = ""  # Names the state of the file that was last read.

    def __init__(self, specs: list[ServerSpec]) -> None:
        self._specs = specs
        self.variables: env_file.Values = {}  # What a new worker takes from `.env`, beyond what the master did.

    def read(self) -> list[ServerSpec]:
        return self._specs

    def reread(self) -> None:
        """For a reload. Raises StartError."""
        self.variables = env_file.as_now()

    def on_change(self, apply: Apply) -> bool:
        """Returns whether the servers were edited, and applied. `apply` may refuse them with StartError."""
        return False

    def catch_up(self, edition: str | None) -> None:
        """Reads the file again if it is now that edition."""

    def one(self, name: str | None) -> ServerSpec:
        specs = self.read()
        chosen = [spec for spec in specs if (spec.name == name if name else spec.default or len(specs) == 1)]
        if not chosen:
            problem = f"There is no server named {name!r}." if name else "Choose a server with --server NAME."
            raise StartError(f"{problem} The servers are: {', '.join(spec.name for spec in specs)}.")
        return chosen[0]


class FileSource(Source):
    def __init__(self, path: Path) -> None:
        super().__init__([])
        self._path = path
        self._parse()
        if not self._specs:
            raise StartError(f"{path} has no enabled servers.")

    def _stamp(self) -> str:
        try:
            status = self._path.stat()
        except OSError:
            return ""
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"

    def reread(self) -> None:
        super().reread()
        self._parse()

    def _parse(self) -> None:
        from moorage.config import callers, file  # Not paid for at each start of `moorage stdio`.

        self._seen = self.edition = self._stamp()
        document = file.read(self._path)
        self.policy, self._specs = callers.load(self._path, document, file.servers(self._path, document))

    def on_change(self, apply: Apply) -> bool:
        stamp, before = self._stamp(), self._seen
        self._seen = stamp
        if stamp == self.edition or stamp != before:  # An editor may still be writing it.
            return False
        try:
            self._parse()
            apply(self._specs, self.policy)
        except StartError as error:
            log.error("The edit was not applied, and the old configuration stays. %s", error)
            return False
        log.info("Applied the edited %s", self._path)
        return True

    def catch_up(self, edition: str | None) -> None:
        if self.edition != edition == self._stamp():
            with contextlib.suppress(StartError):
                self._parse()


def choose(settings: Settings, target: str | None, command: tuple[str, ...], isolation: Isolation | None) -> Source:
    if settings.config is None:
        return Source([from_arguments(target, command, isolation)])
    if isolation:
        raise StartError('--isolation is for a single target. In a config file, give each server its own "isolation".')
    return FileSource(settings.config)
