"""One worker's part in the cluster, from joining it to handing its work over."""

import hashlib
import time
from pathlib import Path

from moorage.cluster.barrier import Barrier
from moorage.cluster.changes import Changes
from moorage.cluster.frames import Spent
from moorage.cluster.owners import Owners
from moorage.cluster.peers import Peers
from moorage.cluster.records import Records
from moorage.config.settings import Settings
from moorage.core.host import Host
from moorage.protocol import ids
from moorage.store.base import Store
from moorage.store.embedded import Embedded

LEAVE_SECONDS = 5
HANDED_OVER = "its worker was replaced"


def open_store(settings: Settings, run_dir: Path) -> Store:
    if settings.store_url is None:
        return Embedded(ids.worker, settings.state_dir, run_dir)
    from moorage.store.valkey import Valkey

    return Valkey(ids.worker, settings.store_url.get_secret_value())


class Node:
    def __init__(self, host: Host, store: Store) -> None:
        self.host = host
        self.peers = Peers(store)
        self.owners = Owners(self.peers, host)
        self.barrier = Barrier(self.peers)
        self.records = Records(self.peers, self.barrier, host)
        self.changes = Changes(self.peers, self.barrier, host)
        self._drain_began: float | None = None
        if host.settings.secret:
            ids.secret = hashlib.sha256(host.settings.secret.get_secret_value().encode()).digest()
        self.peers.handlers[Spent] = lambda _, spent: host.rates.spent_elsewhere(spent.counts)
        host.chores.append(self._share_rates)

    def _share_rates(self) -> None:
        if counts := self.host.rates.report():
            self.peers.broadcast(Spent(counts))

    def take_work(self) -> None:
        self.peers.announce("ready")
        self.owners.tend(at_once=True)

    def unready(self) -> str | None:
        if not self.host.draining and not self.peers.is_connected:
            return "cut off from the store" if self.owners.has_looked else "starting"
        return self.host.unready() or (None if self.owners.has_looked else "starting")

    def drain_step(self) -> bool:
        """Returns whether all accepted work is done."""
        host, now = self.host, time.monotonic()
        if self._drain_began is None:
            self._drain_began = now
            self.peers.announce("draining")
        has_successor = self.peers.successor() is not None
        # An instance is served until it has a quiet moment. One that never has must still finish in time.
        taking_calls = has_successor and now - self._drain_began < host.settings.drain_limit / 2
        done = host.drain_step(taking_calls=taking_calls)
        if has_successor:
            self._hand_over_what_is_idle()
        return done

    def _hand_over_what_is_idle(self) -> None:
        host = self.host
        busy = host.busy_callers()
        busy_servers = {server for server, _ in busy}
        for seat in list(self.owners.mine):
            if (seat not in busy) if seat.caller else (seat.server not in busy_servers):
                self.owners.vacate(seat, HANDED_OVER)
        seats = self.owners.mine
        listens = [
            call for call in host.router.listens if not seats.keys() & {(call.server, None), (call.server, call.caller)}
        ]
        host.router.end_listens(listens)
        for session in host.sessions:
            if not session.calls and host.server_of(session).spec.isolation in ("session", "stateless"):
                host.sessions.end(session, HANDED_OVER, handed_over=True)

    async def leave(self) -> None:
        await self.records.save_streams()
        await self.peers.leave(LEAVE_SECONDS)
