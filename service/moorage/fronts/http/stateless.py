"""Stateless HTTP (2026-07-28): each POST stands alone."""

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION, methods
from pydantic import ValidationError
from starlette.datastructures import Headers

from moorage.cluster.node import Node
from moorage.core import envelope
from moorage.core.streams import Stream
from moorage.fronts.http.answers import Answer, open_stream
from moorage.fronts.http.exchange import Exchange, Rest, finish
from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, HostError, quoted
from moorage.protocol.wire import Json
from moorage.servers.base import Server

_SESSION_VERSIONS = {version.encode() for version in wire.SESSION_VERSIONS}
_MODERN_VERSION = wire.MODERN_VERSION.encode()


def is_modern(exchange: Exchange, message: Json) -> bool:
    """Raises HostError for a request of neither era."""
    version = exchange.headers.get(b"mcp-protocol-version")
    if version is None:
        # It is then told which header is missing.
        return b"mcp-session-id" not in exchange.headers and _has_envelope(message)
    if version in _SESSION_VERSIONS:
        return False
    if version != _MODERN_VERSION and not _has_envelope(message):
        raise _unsupported_version(version.decode("latin-1"))
    if exchange.scope["method"] != "POST":
        problem = "Protocol version 2026-07-28 has only POST. For notifications, call subscriptions/listen."
        raise HostError(405, problem, headers={"allow": "POST"})
    return True


def _has_envelope(message: Json) -> bool:
    return wire.VERSION_KEY in wire.member(message.get("params"), "_meta") and message.get("method") != "initialize"


def _unsupported_version(version: str) -> HostError:
    supported = [*wire.SESSION_VERSIONS, wire.MODERN_VERSION]
    return HostError(
        400,
        f"Unsupported protocol version {quoted(version)}. Use one of {', '.join(supported)}.",
        code=UNSUPPORTED_PROTOCOL_VERSION,
        data={"supported": supported, "requested": version[: wire.MAX_NAME_LENGTH]},
    )


class Stateless:
    def __init__(self, node: Node) -> None:
        self._host = host = node.host
        self._changes = node.changes
        self._mirrored = envelope.MirroredArguments(host)
        self._passed: set[tuple[object, ...]] = set()

    def post(self, exchange: Exchange, server: Server, message: Json) -> Rest:
        if "method" not in message:
            problem = "A 2026-07-28 server asks the client nothing, so it takes no responses. Use `inputResponses`."
            raise HostError(400, problem, code=INVALID_REQUEST)
        stream = open_stream(self._host, exchange, 1)
        call = Call(message, stream, server.name, "stateless", wire.MODERN_VERSION, exchange.caller, None, exchange)
        if call.id is None:
            return self._notification(exchange, server, call)
        if call.method == wire.LISTEN and not stream.wants_events:
            raise HostError(406, "subscriptions/listen is an event stream. Send `Accept: text/event-stream`.")
        if (routing := _routing_of(exchange, call)) not in self._passed:
            headers = Headers(raw=exchange.scope["headers"])
            # A gateway and we could read a repeated header differently.
            if repeated := inbound.find_duplicated_routing_header(headers.items()):
                raise HostError(400, f"The {repeated} header appears twice. Send it once.", code=HEADER_MISMATCH)
            envelope.check(message, headers, server.name_param(call.method))
            if routing and len(self._passed) < envelope.MAX_REMEMBERED:
                self._passed.add(routing)
        if call.method == "tools/call" and not self._mirrored.has_none(server, call):
            return self._check_mirrors_first(exchange, server, call, stream)
        if call.method == wire.LISTEN:
            return self._listen(exchange, server, call, stream)
        return self._start(exchange, server, call, stream)

    async def _listen(self, exchange: Exchange, server: Server, call: Call, stream: Stream) -> None:
        exchange.wind_down = lambda: self._host.router.end_listens([call])
        self._host.dispatch(server, call)
        await self._changes.until_repeated(call)
        await finish(Answer(self._host, exchange, stream, call, status_of=_status_of).begin())

    async def _check_mirrors_first(self, exchange: Exchange, server: Server, call: Call, stream: Stream) -> None:
        # What a tool mirrors would show that it exists, so one that is not granted is left for the router to refuse.
        if not exchange.grant or exchange.grant.forbidden(call.method, call.params or {}) is None:
            await self._mirrored.check(server, call, Headers(raw=exchange.scope["headers"]))
        await finish(self._start(exchange, server, call, stream))

    def _start(self, exchange: Exchange, server: Server, call: Call, stream: Stream) -> Rest:
        self._host.dispatch(server, call)
        return Answer(self._host, exchange, stream, call, False, (), _status_of).give()

    def _notification(self, exchange: Exchange, server: Server, call: Call) -> Rest:
        version = exchange.header(b"mcp-protocol-version") or ""
        if rejection := inbound.unsupported_protocol_version_rejection(version):
            raise envelope.refusal(rejection)
        # A gateway may have let this through because of the method in the header.
        if all(value == call.method.encode() for name, value in exchange.scope["headers"] if name == b"mcp-method"):
            self._host.dispatch(server, call)
        return exchange.acknowledge()


def _routing_of(exchange: Exchange, call: Call) -> tuple[object, ...] | None:
    """All that the checks of an ordinary tool call's envelope depend on."""
    headers, name, version = exchange.headers, call.name, call.meta.get(wire.VERSION_KEY)
    is_ordinary = call.method == "tools/call" and type(call.meta.get(wire.CAPABILITIES_KEY)) is dict
    if not is_ordinary or name is None or len(name) > wire.MAX_NAME_LENGTH or version != wire.MODERN_VERSION:
        return None
    repeats = len(exchange.scope["headers"]) - len(headers)
    get = headers.get
    return None if repeats else (name, get(b"mcp-protocol-version"), get(b"mcp-method"), get(b"mcp-name"))


def _status_of(call: Call) -> int:
    code = (call.error or {}).get("code")
    if code in (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS):
        # Servers use these codes for ordinary failures too. They mean 400 only if the envelope is at fault.
        try:
            methods.validate_client_request("server/discover", call.version, call.params)
        except ValidationError:
            return 400
        return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200) if isinstance(code, int) else 200
