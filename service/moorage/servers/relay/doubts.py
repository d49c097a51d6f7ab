"""Notices that a remote has been replaced, under its instances, by a server of the other era."""

import asyncio
from collections.abc import Callable

from moorage.protocol.errors import HostError
from moorage.servers.relay import eras
from moorage.servers.relay.instance import Instance, result_of
from moorage.servers.relay.new_server import NewServer
from moorage.servers.relay.probe import is_modern

PAUSE_SECONDS = 2  # Between two checks for one instance, since a call's own error raises the same doubt.


class Doubts:
    def __init__(self, on_change: Callable[[Instance, bool], None]) -> None:
        self._on_change = on_change
        self._doubted: set[Instance] = set()

    def check(self, instance: Instance, launch: Callable[[], Instance]) -> None:
        """Asks on another instance, so that this one goes on serving. What it was refused is not sent again."""
        if instance not in self._doubted:
            self._doubted.add(instance)
            instance.server.spawn(self._check(instance, launch(), modern=not isinstance(instance.dialect, NewServer)))

    async def _check(self, instance: Instance, witness: Instance, *, modern: bool) -> None:
        try:
            if await _speaks_only(witness, modern=modern):
                self._on_change(instance, modern)
        finally:
            witness.end()
            asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._doubted.discard, instance)


async def _speaks_only(witness: Instance, *, modern: bool) -> bool:
    """It must answer in that era and turn the other away. A remote that is down or busy does neither."""
    turned_away = asyncio.Event()
    witness.channel.on_turned_away = turned_away.set
    witness.expect_handshake()
    discovery = await witness.ask("server/discover", {"_meta": eras.our_envelope()})
    if isinstance(discovery, HostError) or is_modern(discovery) != modern or turned_away.is_set() == modern:
        return False
    handshake = await witness.ask("initialize", eras.our_handshake(roots=False))
    return (result_of(handshake) is None) == modern and turned_away.is_set() and not witness.ended
