"""Gets a change made on one worker to the `subscriptions/listen` streams on all the others.

A Python server publishes changes on a bus, which is bridged. A `stateless` child reports a change only to those who
subscribed on that very process, so each listen is repeated on every worker's.
"""

import asyncio
import functools

from moorage.cluster.barrier import Barrier
from moorage.cluster.frames import Changed, Heard, Listen
from moorage.cluster.peers import Break, Peers
from moorage.core.host import Host
from moorage.core.router import Observer
from moorage.core.streams import Stream
from moorage.protocol import ids, wire
from moorage.protocol.call import Call, Outlet
from moorage.protocol.errors import cancelled
from moorage.servers.base import Server


class _Echo(Outlet):
    """Passes a repeated listen's events to the worker that has its client."""

    internal = True

    def __init__(self, peers: Peers, worker: str, listen_id: str) -> None:
        self._send = functools.partial(peers.send, worker)
        self._listen_id = listen_id
        self.acknowledged = asyncio.Event()

    def send(self, message: bytes) -> bool:
        if self.acknowledged.is_set():
            self._send(Heard(self._listen_id, message))
        self.acknowledged.set()  # That comes first, and the client has one already.
        return True

    def end(self, call: Call, reply: bytes) -> None:
        """The client's stream goes on without this worker."""
        self.acknowledged.set()


class Changes(Observer):
    def __init__(self, peers: Peers, barrier: Barrier, host: Host) -> None:
        self._peers = peers
        self._barrier = barrier
        self._host = host
        self._ours: dict[Call, Listen] = {}
        self._by_id: dict[str, Call] = {}
        self._repeats: dict[str, Call] = {}
        peers.handlers |= {Changed: self._heard_change, Listen: self._repeat, Heard: self._heard}
        peers.on_join.append(self._tell_of_listens)
        peers.on_break.append(self._stop_repeating)
        host.observers.append(self)

    def published(self, server: Server, method: str, uri: str | None) -> None:
        self._peers.broadcast(Changed(server.name, method, uri))

    def _heard_change(self, worker: str, frame: Changed) -> None:
        if server := self._host.catalog.servers.get(frame.server):
            server.publish(frame.method, frame.uri)

    def listen_started(self, server: Server, call: Call) -> None:
        if server.spec.command and server.spec.isolation == "stateless" and call.request:
            message = wire.encode(wire.notification(call.method, call.params) | {"id": call.id})
            frame = self._ours[call] = Listen(ids.mint(), server.name, call.caller, message)
            self._by_id[frame.id] = call
            self._peers.broadcast(frame)

    async def until_repeated(self, call: Call) -> None:
        if call in self._ours:
            await self._barrier.wait()

    def call_ended(self, server: Server, call: Call) -> None:
        if frame := self._ours.pop(call, None):
            del self._by_id[frame.id]
            self._peers.broadcast(Listen(frame.id))

    def _tell_of_listens(self, worker: str) -> None:
        for frame in self._ours.values():
            self._peers.send(worker, frame)

    def _repeat(self, worker: str, frame: Listen) -> None:
        if earlier := self._repeats.pop(frame.id, None):
            earlier.abort(cancelled())
        if server := self._host.catalog.servers.get(frame.server):
            echo, message = _Echo(self._peers, worker, frame.id), wire.decode(frame.message)
            call = Call(message, echo, server.name, "stateless", wire.MODERN_VERSION, frame.caller)
            self._repeats[frame.id] = call
            self._barrier.expect(echo.acknowledged)
            self._host.dispatch(server, call)

    def _heard(self, worker: str, frame: Heard) -> None:
        call = self._by_id.get(frame.id)
        if call and (not isinstance(call.outlet, Stream) or call.outlet.eventful):  # Not before its acknowledgement.
            call.emit(wire.decode(frame.message))

    def _stop_repeating(self, worker: str, how: Break) -> None:
        for listen_id in [listen_id for listen_id in self._repeats if ids.worker_of(listen_id) == worker]:
            self._repeats.pop(listen_id).abort(cancelled())
