"""The metrics of a whole node. Each worker leaves its values in a file, and whichever is asked adds them up.

The master folds the file of a worker that has gone into one for all such, so no counter ever falls.
"""

import asyncio
import contextlib
import os
import time
from pathlib import Path

import msgspec

from moorage.telemetry.metrics import ALL, Labels

Values = dict[str, dict[Labels, list[float]]]

FRESH_WITHIN_SECONDS = 1  # A worker that is blocked for longer is reported as it last was.


class Status(msgspec.Struct):
    state: str
    isolation: str
    kind: str
    problem: str | None
    last_error: str | None


class Snapshot(msgspec.Struct):
    values: Values = {}
    servers: dict[str, Status] = {}
    folded: list[str] = []


_decode = msgspec.msgpack.Decoder(Snapshot).decode


def own_values() -> Values:
    return {name: {key: list(row) for key, row in list(metric.series.items())} for name, metric in ALL.items()}


def _write(path: Path, snapshot: Snapshot) -> None:
    draft = path.with_suffix(".unfinished")
    draft.write_bytes(msgspec.msgpack.encode(snapshot))
    draft.replace(path)


def _read(path: Path) -> Snapshot:
    try:
        return _decode(path.read_bytes())
    except FileNotFoundError:
        return Snapshot()


def _add(total: Snapshot, part: Snapshot, *, gauges: bool) -> None:
    for name, series in part.values.items():
        if gauges or ALL[name].kind != "gauge":
            sums = total.values.setdefault(name, {})
            for key, row in series.items():
                sums[key] = [a + b for a, b in zip(sums[key], row, strict=True)] if key in sums else row


def _file_of(run_dir: Path, pid: int, age: int) -> Path:
    return run_dir / f"{pid}-{age}.metrics"


def fold(run_dir: Path, pid: int, age: int) -> None:
    path, gone = _file_of(run_dir, pid, age), _read(run_dir / "gone")
    _add(gone, _read(path), gauges=False)
    gone.folded = [*gone.folded[-255:], path.name]
    with contextlib.suppress(OSError):  # A full disk must not stop the master.
        _write(run_dir / "gone", gone)
        path.unlink(missing_ok=True)


class Snapshots:
    def __init__(self, run_dir: Path, age: int) -> None:
        self._run_dir = run_dir
        self._path = _file_of(run_dir, os.getpid(), age)

    def write(self, servers: dict[str, Status]) -> None:
        with contextlib.suppress(OSError):  # A full disk must not cost callers anything.
            _write(self._path, Snapshot(own_values(), servers))

    async def fresh(self) -> Snapshot:
        """Counts every call that had ended when it was asked for."""
        asked, deadline = time.time(), time.monotonic() + FRESH_WITHIN_SECONDS
        with contextlib.suppress(FileNotFoundError):
            while time.monotonic() < deadline and any(path.stat().st_mtime < asked for path in self._files()):
                await asyncio.sleep(0.05)
        return await asyncio.to_thread(self.latest)

    def _files(self) -> list[Path]:
        return list(self._run_dir.glob("*.metrics"))

    def latest(self) -> Snapshot:
        parts = {path.name: _read(path) for path in self._files()}
        total = _read(self._run_dir / "gone")  # Read last, so that a file folded meanwhile is counted once.
        for name, part in parts.items():
            if name not in total.folded:
                _add(total, part, gauges=True)
                for server, status in part.servers.items():
                    known = total.servers.setdefault(server, status)
                    if _gravity(status) > _gravity(known):
                        total.servers[server] = status
        return total


def _gravity(status: Status) -> tuple[bool, bool, bool]:
    return status.state == "failed", status.state == "starting", status.last_error is not None
