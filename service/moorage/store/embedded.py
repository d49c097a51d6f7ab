"""The store for one machine: SQLite for values, file locks for liveness, and Unix sockets between workers."""

import asyncio
import contextlib
import fcntl
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from moorage.protocol.errors import StartError
from moorage.store.base import FORMAT, Listener, Store, Unreachable
from moorage.telemetry.metrics import store_duration

log = logging.getLogger(__name__)

T = TypeVar("T")
PURGE_SECONDS = 30

_UPSERT = """
    INSERT INTO entries VALUES (:key, :value, :expires) ON CONFLICT (key) DO UPDATE
    SET value = iif({replace}, :value, value), expires = iif({replace}, :expires, {expires}) RETURNING value
"""
_PUT = _UPSERT.format(replace="true", expires="expires")
_KEEP = _UPSERT.format(replace="expires <= :now", expires="max(expires, :expires)")
_SWAP = _UPSERT.format(replace="expires <= :now OR value = :expected", expires="expires")


def open_database(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / f"store-{FORMAT}.sqlite"
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)  # It holds results.
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        database.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, expires REAL);
            CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
        """)
    except (OSError, sqlite3.Error) as error:
        advice = "Point MOORAGE_STATE_DIR at a folder that can be written, or set MOORAGE_STORE_URL."
        raise StartError(f"Cannot keep sessions in {path}: {error}. {advice}") from None
    return database


class _Incoming(asyncio.Protocol):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4 and len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            message = bytes(buffer[4:end])
            del buffer[:end]
            self._listener.received(message)


class Embedded(Store):
    def __init__(self, worker: str, state_dir: Path, run_dir: Path) -> None:
        """`run_dir` is shared by the workers of one master, and by nobody else."""
        self._worker = worker
        self._run_dir = run_dir
        self._database = open_database(state_dir)
        self._thread = ThreadPoolExecutor(1, "store")  # Another worker may hold SQLite's lock.
        self._links: dict[str, asyncio.StreamWriter] = {}

    def scoped(self, key: str) -> str:
        return f"{self._run_dir.name}:{key}"

    async def run(self, listener: Listener) -> None:
        address = self._run_dir / f"{self._worker}.sock"
        server = await asyncio.get_running_loop().create_unix_server(lambda: _Incoming(listener), str(address))
        # The kernel frees the lock however this process ends. It is taken before others can find the file.
        with (self._run_dir / f"{self._worker}.new").open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            os.rename(lock.name, address.with_suffix(".alive"))
            try:
                listener.connected()
                while True:
                    with contextlib.suppress(Unreachable):
                        await self._query("DELETE FROM entries WHERE expires <= :now")
                    await asyncio.sleep(PURGE_SECONDS)
            finally:
                self._forget(self._worker)
                server.close()
                for link in self._links.values():
                    link.close()

    async def workers(self) -> dict[str, bool]:
        alive = {self._worker: True}
        for path in self._run_dir.glob("*.alive"):
            if path.stem != self._worker:  # Closing any descriptor of our own file would free our lock.
                try:
                    with path.open() as lock:
                        fcntl.lockf(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    self._forget(path.stem)
                except FileNotFoundError:
                    pass
                except (BlockingIOError, PermissionError):
                    alive[path.stem] = True
        for worker in self._links.keys() - alive.keys():
            self._links.pop(worker).transport.abort()
        return alive

    def _forget(self, worker: str) -> None:
        for suffix in ("alive", "sock"):
            (self._run_dir / f"{worker}.{suffix}").unlink(missing_ok=True)

    async def send(self, worker: str, data: bytes) -> bool:
        link = self._links.get(worker)
        if link is None or link.is_closing():
            try:
                _, link = await asyncio.open_unix_connection(str(self._run_dir / f"{worker}.sock"))
            except OSError:
                return False
            self._links[worker] = link
        link.writelines((len(data).to_bytes(4), data))
        with contextlib.suppress(OSError):  # Whether it arrived is unknown. The worker's death will be noticed.
            await link.drain()
        return True

    async def _query(self, sql: str, seconds: float = 0, **values: object) -> Any:
        def run() -> Any:
            now = time.time()
            rows = self._database.execute(sql, values | {"now": now, "expires": now + seconds}).fetchall()
            return rows[0][0] if rows else None

        return await self._in_thread(run)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            with store_duration.timing():
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            log.error("The store in MOORAGE_STATE_DIR failed: %s", error)
            raise Unreachable("MOORAGE_STATE_DIR") from None

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._query(
            "SELECT value FROM entries WHERE key = :key AND expires > :now", key=key
        )
        return value

    async def put(self, key: str, value: bytes, seconds: float) -> None:
        await self._query(_PUT, seconds, key=key, value=value)

    async def keep(self, key: str, value: bytes, seconds: float) -> bytes:
        return bytes(await self._query(_KEEP, seconds, key=key, value=value))

    async def swap(self, key: str, expected: bytes, value: bytes, seconds: float) -> bytes:
        return bytes(await self._query(_SWAP, seconds, key=key, value=value, expected=expected))

    async def delete(self, key: str, expected: bytes) -> None:
        await self._query("DELETE FROM entries WHERE key = :key AND value = :expected", key=key, expected=expected)
