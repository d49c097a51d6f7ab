"""The checks on a 2026-07-28 request: its envelope, and over HTTP the headers that must mirror its body."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mcp.shared import inbound

from moorage.core.host import Host
from moorage.logs import about
from moorage.protocol import wire
from moorage.protocol.call import Call, Collector
from moorage.protocol.errors import INVALID_PARAMS, HostError, busy
from moorage.protocol.paging import all_tools
from moorage.protocol.wire import Json
from moorage.servers.base import Server

log = logging.getLogger(__name__)

MAX_REMEMBERED = 1024
LISTING_SECONDS = 60
LISTING_WAIT_SECONDS = 30


def refusal(rejection: inbound.InboundLadderRejection) -> HostError:
    return HostError(400, rejection.message, code=rejection.code, data=rejection.data)


def check(message: Json, headers: Mapping[str, str] | None = None, name_param: str | None = None) -> None:
    verdict = inbound.classify_inbound_request(message, headers=headers, name_param=name_param)
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise refusal(verdict)
    if not isinstance(verdict.client_capabilities, dict):
        raise HostError(400, f"params._meta[{wire.CAPABILITIES_KEY!r}] must be an object.", code=INVALID_PARAMS)


class _Listing(NamedTuple):
    schemas: "asyncio.Future[dict[str, Json]]"
    edition: int
    expires: float


class MirroredArguments:
    """Checks `Mcp-Param-*` headers against the arguments that a tool's schema says they mirror."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._listings: WeakKeyDictionary[Server, OrderedDict[str, _Listing]] = WeakKeyDictionary()
        self._plain: dict[int, Json] = {}  # Schemas that mirror nothing, by identity: nearly all of them.

    def has_none(self, server: Server, call: Call) -> bool:
        """Whether the tool is already known to mirror nothing, as nearly all are."""
        if (tool := call.name) is None:
            return True
        if (schema := server.input_schema(tool)) is not None:
            return not schema or id(schema) in self._plain
        listing = self._current_listing(server, call)
        return listing is not None and listing.schemas.done() and tool not in listing.schemas.result()

    async def check(self, server: Server, call: Call, headers: Mapping[str, str]) -> None:
        tool, arguments = call.name, call.param("arguments") or {}
        if tool is None or not isinstance(arguments, dict):
            return
        if (schema := server.input_schema(tool)) is not None:
            rejection = self._compare(schema, arguments, headers)
        elif not arguments and not any(name.startswith("mcp-param-") for name in headers):
            return
        elif rejection := self._compare((await self._listing(server, call)).get(tool), arguments, headers):
            # Nobody is refused on the strength of a listing that may be out of date.
            self._listings[server].pop(call.caller, None)
            rejection = self._compare((await self._listing(server, call)).get(tool), arguments, headers)
        if rejection:
            raise refusal(rejection)

    def _compare(
        self, schema: Json | None, arguments: Json, headers: Mapping[str, str]
    ) -> inbound.InboundLadderRejection | None:
        if not schema or id(schema) in self._plain:
            return None
        if inbound.x_mcp_header_map(schema):
            return inbound.validate_mcp_param_headers(schema, arguments, headers)
        if len(self._plain) >= MAX_REMEMBERED:
            self._plain.clear()
        self._plain[id(schema)] = schema
        return None

    def _current_listing(self, server: Server, call: Call) -> _Listing | None:
        listings = self._listings.get(server)
        listing = listings.get(call.caller) if listings else None
        return (
            listing if listing and listing.edition == server.tools_changed and listing.expires >= call.started else None
        )

    async def _listing(self, server: Server, call: Call) -> dict[str, Json]:
        """Each caller's own, since a server may show them different tools."""
        if (listing := self._current_listing(server, call)) is None:
            listings = self._listings.setdefault(server, OrderedDict())
            schemas = server.spawn(self._list(server, call))
            listing = listings[call.caller] = _Listing(schemas, server.tools_changed, call.started + LISTING_SECONDS)
            if len(listings) > MAX_REMEMBERED:
                listings.popitem(last=False)
        if not listing.schemas.done():
            # No heartbeat can be sent yet, since the answer may have to be a 400.
            await asyncio.wait([listing.schemas], timeout=LISTING_WAIT_SECONDS)
        if not listing.schemas.done():
            raise busy(f'Server "{server.name}" has yet to list its tools, and may still be starting. Retry.')
        return listing.schemas.result()

    async def _list(self, server: Server, cause: Call) -> dict[str, Json]:
        async def page_for(params: Json) -> Json | None:
            outlet = Collector()
            call = Call(
                wire.request(0, "tools/list", params), outlet, server=server.name, front=cause.front,
                version=cause.version, caller=cause.caller, request=cause.request,
            )  # fmt: skip
            self._host.dispatch(server, call)
            await outlet.ended.wait()
            return call.result

        envelope = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_KEY)
        tools = await all_tools({key: cause.meta[key] for key in envelope if key in cause.meta}, page_for)
        if tools is None:
            # As in the SDK, the call goes ahead. The next one lists again.
            log.debug("Mcp-Param headers were not checked, because tools/list failed", extra=about(cause))
            self._listings[server].pop(cause.caller, None)
        schemas = {name: wire.member(tool, "inputSchema") for name, tool in (tools or {}).items()}
        return {name: schema for name, schema in schemas.items() if inbound.x_mcp_header_map(schema)}
