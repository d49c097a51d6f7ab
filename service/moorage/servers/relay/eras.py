"""Translation between the sessions era and 2026-07-28, as pure functions on plain values.

Only what differs between the revisions is touched. Everything else passes through, unknown fields included.
"""

from moorage import __version__
from moorage.protocol import wire
from moorage.protocol.errors import INVALID_PARAMS
from moorage.protocol.wire import Json

RESOURCE_NOT_FOUND = -32002
UNSUPPORTED_VERSION = -32022
OUR_NAME = {"name": "moorage", "version": __version__}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
SESSION_ONLY_METHODS = frozenset(
    {"initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"}
)
MODERN_ONLY_METHODS = frozenset({"server/discover", wire.LISTEN})
TAKES_INPUT = frozenset({"tools/call", "prompts/get", "resources/read"})
CAPABILITY_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
LIST_CHANGES = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
}
RESOURCE_UPDATED = "notifications/resources/updated"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LOG = "notifications/message"

_ENVELOPE = frozenset({wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_KEY, wire.LOG_LEVEL_KEY})
_CACHEABLE = frozenset(
    {"prompts/list", "resources/list", "resources/read", "resources/templates/list", "server/discover", "tools/list"}
)
_TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


def _without(value: Json, keys: "frozenset[str] | set[str]") -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def without_meta(value: Json, keys: "frozenset[str] | set[str]") -> Json:
    meta = _without(wire.member(value, "_meta"), keys)
    return value | {"_meta": meta} if meta else _without(value, {"_meta"})


def with_meta(value: Json | None, entries: Json) -> Json:
    return {**(value or {}), "_meta": wire.member(value, "_meta") | entries}


def our_handshake(*, roots: bool) -> Json:
    """For an instance that serves several clients, each of which is asked only what it can answer."""
    capabilities: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
    capabilities |= {"roots": {"listChanged": True}} if roots else {}
    return {"protocolVersion": wire.SESSION_VERSIONS[-1], "capabilities": capabilities, "clientInfo": OUR_NAME}


def our_envelope() -> Json:
    return envelope({"clientInfo": OUR_NAME}, None)


def envelope(handshake: Json, log_level: str | None) -> Json:
    """What a session's client would send with each request, were it a 2026-07-28 one."""
    capabilities = _without(wire.member(handshake, "capabilities"), {"tasks"})
    meta: Json = {wire.VERSION_KEY: wire.MODERN_VERSION, wire.CAPABILITIES_KEY: capabilities}
    if client := wire.member(handshake, "clientInfo"):
        meta[wire.CLIENT_KEY] = client
    if log_level:
        meta[wire.LOG_LEVEL_KEY] = log_level
    return meta


def params_for_old_server(params: Json | None) -> Json:
    return without_meta(params or {}, _ENVELOPE)


def result_for_new_client(method: str, result: Json, server_info: Json) -> Json:
    # An old server says nothing of caching, so its results are neither kept nor shared.
    hints = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {}
    meta = {wire.SERVER_KEY: server_info} | wire.member(result, "_meta")
    return {"resultType": "complete", **hints, **result, "_meta": meta}


def error_for_new_client(error: Json) -> Json:
    return error | {"code": INVALID_PARAMS} if error.get("code") == RESOURCE_NOT_FOUND else error


def discovery_from_handshake(handshake: Json) -> Json:
    capabilities = _without(wire.member(handshake, "capabilities"), {"tasks"})  # The eras' tasks do not match.
    rest = _without(handshake, {"protocolVersion", "serverInfo"})
    return rest | {"supportedVersions": [wire.MODERN_VERSION], "capabilities": capabilities}


def handshake_from_discovery(discovery: Json) -> Json:
    capabilities: Json = {"logging": {}} | wire.member(discovery, "capabilities")
    if "extensions" in capabilities:
        capabilities["extensions"] = _without(wire.member(capabilities, "extensions"), {_TASKS_EXTENSION})
    server_info = wire.member(wire.member(discovery, "_meta"), wire.SERVER_KEY) or {"name": "server", "version": ""}
    rest = _without(result_for_old_client("server/discover", discovery, wrap=False), {"supportedVersions"})
    return rest | {
        "protocolVersion": wire.SESSION_VERSIONS[-1],
        "capabilities": capabilities,
        "serverInfo": server_info,
    }


def handshake_for(handshake: Json, requested: object) -> Json:
    """The server's handshake, in the newest revision that both it and the client speak."""
    ours = handshake.get("protocolVersion")
    both = [version for version in (requested, ours) if version in wire.SESSION_VERSIONS]
    return handshake | {"protocolVersion": min(map(str, both), default=wire.SESSION_VERSIONS[-1])}


def has_bare_output(tool: Json) -> bool:
    """Before 2026-07-28, structured output had to be an object."""
    schema = tool.get("outputSchema")
    return isinstance(schema, dict) and schema.get("type") != "object"


def result_for_old_client(method: str, result: Json, *, wrap: bool) -> Json:
    """`wrap` says that the tool's schema was shown to the client inside an object."""
    dropped = {"resultType", "ttlMs", "cacheScope"} if method in _CACHEABLE else {"resultType"}
    result = without_meta(_without(result, dropped), {wire.SERVER_KEY})
    if method == "tools/list":
        result["tools"] = [_with_object_output(tool) for tool in wire.objects(result.get("tools"))]
    elif "structuredContent" in result and (wrap or not isinstance(result["structuredContent"], dict)):
        result["structuredContent"] = {"result": result["structuredContent"]}
    return result


def _with_object_output(tool: Json) -> Json:
    if not has_bare_output(tool):
        return tool
    at_root = {key: value for key, value in tool["outputSchema"].items() if key in ("$schema", "$id", "$defs")}
    properties = {"result": _without(tool["outputSchema"], set(at_root))}
    return tool | {"outputSchema": at_root | {"type": "object", "properties": properties, "required": ["result"]}}


def question_for_old_client(question: Json, question_id: str) -> Json | None:
    params = wire.member(question, "params")
    if question.get("method") == "elicitation/create" and params.get("mode") == "url":
        return {"elicitationId": question_id} | params
    return params or None


def can_answer(capabilities: Json, method: str, params: Json) -> bool:
    needed = CAPABILITY_FOR.get(method)
    if needed == "elicitation" and isinstance(modes := capabilities.get(needed), dict):
        return str(params.get("mode", "form")) in (modes or {"form"})  # An empty object predates modes.
    return needed is None or capabilities.get(needed) is not None


def shows_log(threshold: object, level: object) -> bool:
    return threshold in LOG_LEVELS and (
        level not in LOG_LEVELS or LOG_LEVELS.index(level) >= LOG_LEVELS.index(threshold)
    )


def honoured_filter(requested: Json, capabilities: Json) -> Json:
    """The part of a `subscriptions/listen` filter that an old server can serve."""
    honoured: Json = {
        key: True
        for key in LIST_CHANGES.values()
        if requested.get(key) is True and key.removesuffix("ListChanged") in capabilities
    }
    uris = requested.get("resourceSubscriptions")
    if isinstance(uris, list) and uris and wire.member(capabilities, "resources").get("subscribe"):
        honoured["resourceSubscriptions"] = list(dict.fromkeys(uri for uri in uris if isinstance(uri, str)))
    return honoured
