"""Decides which worker serves a request, and gets it there.

| The request                                        | Is served by                                  |
|----------------------------------------------------|-----------------------------------------------|
| continues something: an answer, retry, resumption  | the worker named in the id that we minted     |
| is in a session that has an instance of its own    | the worker named in the session's id          |
| is for a `shared` instance, or a caller's own      | the holder of the lease                       |
| is anything else                                   | this worker, or while it drains a successor   |
"""

import asyncio
import time

from moorage.cluster.node import Node
from moorage.cluster.owners import Seat
from moorage.core.streams import STANDALONE
from moorage.fronts.http.exchange import Exchange
from moorage.fronts.http.forwarding import Forwarding
from moorage.fronts.http.visits import Visit
from moorage.protocol import ids, wire
from moorage.protocol.errors import busy
from moorage.servers.base import Server
from moorage.telemetry.setup import Telemetry

WAIT_SECONDS = 15  # For a successor to take an instance over, or for a silent owner to count as dead.
RETRY_SECONDS = 0.05
NOBODY = ""


def _is_pinned(exchange: Exchange, server: Server, session_id: str | None) -> bool:
    """Whether the request is in a session that lives only on the worker named in its id."""
    return session_id is not None and (not server.keeps_sessions or exchange.is_sse_post)


def _may_continue(message: wire.Json) -> bool:
    """Whether `Placement._origin` could find anything."""
    params = wire.member(message, "params")
    is_answer = bool(message) and message.get("method", wire.PROGRESS) == wire.PROGRESS
    return is_answer or "requestState" in params or "taskId" in params


class Placement:
    def __init__(self, node: Node, forwarding: Forwarding, telemetry: Telemetry) -> None:
        self._traces = telemetry.traces
        self._node = node
        self._host = node.host
        self._peers = node.peers
        self._forwarding = forwarding

    def plain_choice(
        self, exchange: Exchange, server: Server, session_id: str | None, message: wire.Json, modern: bool
    ) -> str | None:
        """The worker, where that is known without waiting."""
        if self._host.draining or exchange.scope["method"] == "GET":
            return None
        if _is_pinned(exchange, server, session_id):
            worker = ids.worker_of(session_id)
            return worker if worker == ids.worker or worker in self._peers.known else None
        if _may_continue(message):
            return None
        seat = self._seat(server, exchange.caller, modern=modern)
        return self._node.owners.known_owner(seat) if seat else ids.worker

    async def send_away(
        self, exchange: Exchange, server: Server, session_id: str | None, message: wire.Json, modern: bool
    ) -> bool:
        """Returns False if the request is this worker's to serve, and True if it was another's."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            worker = await self._choose(exchange, server, session_id, message, modern)
            if worker == ids.worker:
                return False
            if isinstance(exchange, Visit):
                exchange.send_back()
                return True
            if worker != NOBODY and await self._carry(exchange, worker):
                return True
            if time.monotonic() > deadline:
                raise busy(f'No worker took server "{server.name}" over within {WAIT_SECONDS}s. Retry.')
            self._node.owners.doubt(worker)
            await asyncio.sleep(RETRY_SECONDS)

    async def _carry(self, exchange: Exchange, worker: str) -> bool:
        if self._traces and exchange.trace:
            with self._traces.hop(worker) as trace:
                return await self._forwarding.carry(exchange, worker, trace)
        return await self._forwarding.carry(exchange, worker)

    async def _choose(
        self, exchange: Exchange, server: Server, session_id: str | None, message: wire.Json, modern: bool
    ) -> str:
        peers = self._peers
        pinned = _is_pinned(exchange, server, session_id)
        resumed = exchange.header(b"last-event-id") if exchange.scope["method"] == "GET" else None
        if resumed and STANDALONE not in resumed:
            return await self._while_alive(ids.worker_of(resumed)) or ids.worker
        if not pinned and (origin := await self._origin(server, message)) and await self._while_alive(origin):
            return origin
        if self._host.router.refusing and peers.successor() is None and wire.is_new_work(message):
            self._host.refuse_if_draining()
        if pinned:
            return await self._while_alive(ids.worker_of(session_id or "")) or ids.worker
        if seat := self._seat(server, exchange.caller, modern=modern):
            return await self._owner(seat, message)
        if resumed and (peer := peers.known.get(ids.worker_of(resumed))) and peer.standing == "ready":
            return ids.worker_of(resumed)
        return (self._host.draining and peers.successor()) or ids.worker

    async def _while_alive(self, worker: str) -> str | None:
        return worker if worker and await self._peers.is_alive(worker) else None

    async def _origin(self, server: Server, message: wire.Json) -> str | None:
        """The worker that began what `message` continues."""
        method, params = message.get("method"), wire.member(message, "params")
        if method is None:
            return ids.worker_of(message.get("id"))
        if method == wire.PROGRESS:
            return ids.worker_of(params.get("progressToken"))
        if "requestState" in params and self._peers.is_connected:
            return ids.worker_of(params["requestState"])
        if isinstance(task_id := params.get("taskId"), str) and self._seat(server, "", modern=True) is None:
            return await self._node.records.worker_of_task(server, task_id)
        return None

    @staticmethod
    def _seat(server: Server, caller: str, *, modern: bool) -> Seat | None:
        isolation = server.spec.isolation
        if isolation == "shared":
            return Seat(server.name, None)
        if isolation == "caller" or (isolation == "session" and modern and not server.spec.python):
            return Seat(server.name, caller)
        return None

    async def _owner(self, seat: Seat, message: wire.Json) -> str:
        owners, host = self._node.owners, self._host
        owner = owners.known_owner(seat) or await owners.find(seat)
        if owner == ids.worker and host.router.refusing and wire.is_new_work(message):
            return NOBODY  # It is about to be handed over.
        if owner is None and host.draining:
            if (successor := self._peers.successor()) is None:
                host.refuse_if_draining()
            return successor or NOBODY
        return owner or NOBODY
