"""Bridges a server's in-process subscription bus to its copies on other workers."""

import copy
import functools
from collections.abc import Callable

from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import ServerEvent, event_from_wire, event_to_notification

Announce = Callable[[str, str | None], None]


class Bridge:
    def __init__(self, bus: InMemorySubscriptionBus) -> None:
        self.announcers: list[Announce] = []
        self._bus = bus
        self._foreign: set[int] = set()
        bus.subscribe(self._published)

    def _published(self, event: ServerEvent) -> None:
        if self.announcers and id(event) not in self._foreign:
            self.announcers[0](event_to_notification(event, {}).method, getattr(event, "uri", None))

    async def publish_foreign(self, method: str, uri: str | None) -> None:
        if event := copy.copy(event_from_wire(method, {"uri": uri})):
            self._foreign.add(id(event))  # So that it is not sent round again.
            try:
                await self._bus.publish(event)
            finally:
                self._foreign.remove(id(event))


@functools.cache
def bridge_of(bus: InMemorySubscriptionBus) -> Bridge:
    """One for each bus, though a server object may be hosted under several names."""
    return Bridge(bus)
