"""What the master and its workers tell each other."""

import contextlib
import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from moorage.config.settings import Settings
from moorage.config.source import Source

TAKE_WORK = signal.SIGUSR2
RETIRE = signal.SIGHUP  # Drain, and leave the listener to the new workers.


@dataclass
class Brief:
    """A worker gets a copy, as it stood when the worker was forked."""

    settings: Settings
    source: Source
    run_dir: Path
    first_start: bool = True  # If nothing can be served now, the service stops rather than wait.
    candidate: bool = False


def _tell_master(path: Path, text: str) -> None:
    draft = path.with_name(f"{os.getpid()}.draft")
    draft.write_text(text)
    draft.replace(path)
    os.kill(os.getppid(), signal.SIGCHLD)  # Wakes it.


def write_edition(brief: Brief) -> None:
    """Which edit of the config file was applied last. Only a worker can tell whether one works."""
    with contextlib.suppress(OSError):
        _tell_master(brief.run_dir / "edition", brief.source.edition)


def read_edition(brief: Brief) -> str | None:
    try:
        return (brief.run_dir / "edition").read_text()
    except FileNotFoundError:
        return None


def write_report(brief: Brief, working: dict[str, bool]) -> None:
    """Which servers this worker can serve."""
    _tell_master(brief.run_dir / f"{os.getpid()}.report", json.dumps(working))


def read_report(brief: Brief, pid: int) -> dict[str, bool] | None:
    try:
        return dict(json.loads((brief.run_dir / f"{pid}.report").read_text()))
    except FileNotFoundError:
        return None
