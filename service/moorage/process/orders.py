"""What the master and its workers tell each other."""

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


def write_report(brief: Brief, working: dict[str, bool]) -> None:
    """Which servers this worker can serve."""
    draft = brief.run_dir / f"{os.getpid()}.draft"
    draft.write_text(json.dumps(working))
    draft.replace(draft.with_suffix(".report"))
    os.kill(os.getppid(), signal.SIGCHLD)  # Wakes the master.


def read_report(brief: Brief, pid: int) -> dict[str, bool] | None:
    try:
        return dict(json.loads((brief.run_dir / f"{pid}.report").read_text()))
    except FileNotFoundError:
        return None
