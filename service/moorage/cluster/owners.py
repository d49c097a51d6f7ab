"""Which worker owns the one instance of a `shared` server, or a caller's own.

A lease names a worker, and holds for as long as that worker is alive. Nobody takes one while the store is
unreachable, or before the others have had time to register with it again.
"""

import asyncio
import contextlib
import logging
import time
from typing import NamedTuple

from moorage.cluster.peers import Break, Peers
from moorage.core.host import Host
from moorage.protocol import ids
from moorage.store.base import Unreachable

log = logging.getLogger(__name__)

LEASE_SECONDS = 3600  # Only clears away the leases of dead workers.
RENEW_SECONDS = 1
MAX_REMEMBERED = 100_000


class Seat(NamedTuple):
    server: str
    caller: str | None  # None for the instance that everybody shares.


class Owners:
    def __init__(self, peers: Peers, host: Host) -> None:
        self._peers = peers
        self._host = host
        self._store = peers.store
        self.mine: dict[Seat, float] = {}  # With when it was last used.
        self._theirs: dict[Seat, str] = {}
        self._vacating: dict[Seat, asyncio.Task[None]] = {}
        self._tending: asyncio.Task[None] | None = None
        self._tended = 0.0
        self.has_looked = False
        peers.on_connect.append(lambda: self.tend(at_once=True))
        peers.on_break.append(self._forget_worker)
        host.chores.append(self.tend)

    def _key(self, seat: Seat) -> str:
        return self._store.scoped(f"owner:{seat.server}:{seat.caller or ''}")

    def known_owner(self, seat: Seat) -> str | None:
        if seat in self.mine:
            self._sit(seat)
            return ids.worker
        return self._theirs.get(seat)

    def _sit(self, seat: Seat) -> None:
        self.mine[seat] = time.monotonic()
        if server := self._host.catalog.servers.get(seat.server):
            server.occupy()  # An edit may have just replaced it.

    def doubt(self, worker: str) -> None:
        self._forget_worker(worker, "cut")

    def _forget_worker(self, worker: str, how: Break) -> None:
        self._theirs = {seat: owner for seat, owner in self._theirs.items() if owner != worker}

    async def find(self, seat: Seat) -> str | None:
        """The seat's owner, which becomes this worker if there is none and it takes new work."""
        key, me = self._key(seat), ids.worker
        held = await self._store.get(key) or b""
        owner = held.decode()
        if not owner or owner == me or not await self._peers.is_alive(owner):
            await self._peers.settled()
            if self._peers.standing != "ready" or seat in self._vacating:
                return None
            owner = (await self._store.swap(key, held, me.encode(), LEASE_SECONDS)).decode()
        if owner == me:
            self._sit(seat)
        else:
            if len(self._theirs) >= MAX_REMEMBERED:
                self._theirs.clear()
            self._theirs[seat] = owner
        return owner

    def tend(self, *, at_once: bool = False) -> None:
        due = at_once or (time.monotonic() - self._tended >= RENEW_SECONDS and not self._is_tending())
        if due and self._peers.is_connected:
            self._tended = time.monotonic()
            self._tending = self._peers.spawn(self._tend())

    def _is_tending(self) -> bool:
        return self._tending is not None and not self._tending.done()

    async def _tend(self) -> None:
        await asyncio.gather(*map(self._renew, list(self.mine)))
        idle_since = time.monotonic() - self._host.settings.session_idle_seconds
        for seat, used in list(self.mine.items()):
            if self._host.catalog.is_leaving(seat.server):
                continue
            server = self._host.catalog.servers.get(seat.server)
            if server is None or (server.spec.isolation == "shared") != (seat.caller is None):
                self.vacate(seat, "its server's configuration changed")
            elif seat.caller and used < idle_since and not self._host.is_used(seat.server, seat.caller):
                self.vacate(seat, "it was idle for MOORAGE_SESSION_IDLE_SECONDS")
        if self._peers.standing == "ready":
            # A shared server is started before anybody calls it.
            for server in list(self._host.catalog.servers.values()):
                if server.spec.isolation == "shared":
                    seat = Seat(server.name, None)
                    if seat in self.mine:
                        server.occupy()
                    else:
                        await self.find(seat)
            self.has_looked = True

    async def _renew(self, seat: Seat) -> None:
        me = ids.worker.encode()
        if await self._store.swap(self._key(seat), me, me, LEASE_SECONDS) != me and seat in self.mine:
            log.warning(
                "Another worker has taken over, so our instance stops", extra={"fields": {"server": seat.server}}
            )
            self.vacate(seat, "another worker took over its instance")

    def vacate(self, seat: Seat, why: str) -> None:
        del self.mine[seat]
        self._host.evict(seat.server, seat.caller, why)
        self._vacating[seat] = self._peers.spawn(self._vacate(seat))

    async def _vacate(self, seat: Seat) -> None:
        """The lease goes only once the process has, so that there is one instance at a time."""
        try:
            if server := self._host.catalog.servers.get(seat.server):
                await server.vacate(seat.caller)
            if self._tending and self._is_tending():
                await asyncio.wait([self._tending])  # A renewal under way would put the lease back.
            with contextlib.suppress(Unreachable):
                await self._store.delete(self._key(seat), ids.worker.encode())
        finally:
            del self._vacating[seat]
