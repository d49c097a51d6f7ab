"""A server's in-process subscription bus: bridged to its copies on other workers, and delivered to listeners."""

import copy
import functools
from collections.abc import Callable

from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import ServerEvent, event_from_wire, event_to_notification
from mcp_types import methods
from pydantic import ValidationError

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.wire import Json
from moorage.servers.relay import eras

Announce = Callable[[str, str | None], None]

_EVERYTHING = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}}


class Bridge:
    def __init__(self, bus: InMemorySubscriptionBus) -> None:
        self.announcers: list[Announce] = []
        self._bus = bus
        self._foreign: set[int] = set()
        self._listens: dict[Call, Json] = {}
        bus.subscribe(self._published)

    def listen(self, call: Call) -> bool:
        """Serves a listen as the SDK's own handler would, but with no task, which halves the memory that it holds.

        Returns False for a malformed one, which is the SDK's to refuse.
        """
        try:
            methods.validate_client_request(call.method, call.version, call.params)
        except ValidationError:
            return False
        self._listens[call] = honoured = eras.honoured_filter(wire.member(call.params, "notifications"), _EVERYTHING)
        call.on_abort = functools.partial(self._listens.pop, call)
        _tell(call, eras.ACKNOWLEDGED, {"notifications": honoured})
        return True

    def _published(self, event: ServerEvent) -> None:
        method, uri = event_to_notification(event, {}).method, getattr(event, "uri", None)
        for call, wanted in list(self._listens.items()):
            if eras.LIST_CHANGES.get(method) in wanted or uri in wanted.get("resourceSubscriptions", ()):
                _tell(call, method, {} if uri is None else {"uri": uri})
        if self.announcers and id(event) not in self._foreign:
            self.announcers[0](method, uri)

    async def publish_foreign(self, method: str, uri: str | None) -> None:
        if event := copy.copy(event_from_wire(method, {"uri": uri})):
            self._foreign.add(id(event))  # So that it is not sent round again.
            try:
                await self._bus.publish(event)
            finally:
                self._foreign.remove(id(event))


def _tell(call: Call, method: str, params: Json) -> None:
    call.emit(wire.notification(method, params | {"_meta": {wire.SUBSCRIPTION_KEY: call.id}}))


@functools.cache
def bridge_of(bus: InMemorySubscriptionBus) -> Bridge:
    """One for each bus, though a server object may be hosted under several names."""
    return Bridge(bus)
