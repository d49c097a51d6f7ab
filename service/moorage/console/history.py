"""The last few minutes of a node, in one file that its workers share and that outlives a reload.

Every worker offers to take each sample, and the first to come does.
"""

import asyncio
import contextlib
import fcntl
import time
from pathlib import Path

import msgspec

from moorage.console.tally import Tally
from moorage.telemetry.snapshots import Snapshots

STEP_SECONDS = 5
KEPT_SECONDS = 300

_decode = msgspec.msgpack.Decoder(list[Tally]).decode


class History:
    def __init__(self, snapshots: Snapshots, run_dir: Path) -> None:
        self._snapshots = snapshots
        self._path = run_dir / "history"
        self._step = 0.0
        self._sampling: asyncio.Future[None] | None = None

    def read(self) -> list[Tally]:
        try:
            return _decode(self._path.read_bytes())
        except FileNotFoundError:
            return []

    def tick(self) -> None:
        step = time.time() // STEP_SECONDS
        if step != self._step and (self._sampling is None or self._sampling.done()):
            self._step = step
            self._sampling = asyncio.get_running_loop().run_in_executor(None, self._sample)

    def _sample(self) -> None:
        # Another worker has the lock, or the disk is full. Neither is worth a caller's time.
        with contextlib.suppress(OSError), self._path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            now = time.time()
            tallies = [tally for tally in self.read() if now - KEPT_SECONDS - STEP_SECONDS < tally.time <= now]
            if not tallies or tallies[-1].time // STEP_SECONDS != now // STEP_SECONDS:
                tallies.append(Tally.of(self._snapshots.latest().values, now))
                draft = self._path.with_suffix(".unfinished")
                draft.write_bytes(msgspec.msgpack.encode(tallies))
                draft.replace(self._path)
