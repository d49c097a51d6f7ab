"""What each caller may use. Once there are rules, whatever none of them grants is denied."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from urllib.parse import unquote

from moorage.protocol import wire
from moorage.protocol.call import Call
from moorage.protocol.errors import HostError, quoted
from moorage.protocol.wire import Json

SCOPE = "scope:"
KINDS = ("tools", "prompts", "resources")

# A method's kind, and its parameter that names the thing used.
_USES = {
    "tools/call": ("tools", "name"),
    "prompts/get": ("prompts", "name"),
    "resources/read": ("resources", "uri"),
    "resources/subscribe": ("resources", "uri"),
}
# A list's kind, the key of its items, and the key that names one.
_LISTS = {
    "tools/list": ("tools", "tools", "name"),
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}
_HARMLESS = re.compile(r"initialize|ping|server/discover|logging/setLevel|resources/unsubscribe|tasks/\w+")
_HARMLESS_NOTIFICATIONS = (
    "notifications/initialized",
    wire.CANCELLED,
    wire.PROGRESS,
    "notifications/roots/list_changed",
)


@dataclass(frozen=True)
class Rule:
    """Names may be glob patterns. `caller` may also be `scope:NAME`, for any token that has that scope."""

    caller: str
    server: str
    only: dict[str, tuple[str, ...]] | None = None  # By kind. None grants all of the server.

    def is_for(self, caller: str, scopes: frozenset[str]) -> bool:
        if self.caller.startswith(SCOPE):
            return self.caller.removeprefix(SCOPE) in scopes
        return fnmatchcase(caller, self.caller)


class Grant:
    """What one caller may use of one server."""

    def __init__(self, rules: list[Rule]) -> None:
        self.whole = any(rule.only is None for rule in rules)
        self._patterns = {kind: [p for rule in rules for p in (rule.only or {}).get(kind, ())] for kind in KINDS}
        self._allows_tool = lru_cache(maxsize=256)(partial(self.allows, "tools"))

    def allows(self, kind: str, name: object) -> bool:
        patterns = self._patterns[kind]
        if self.whole or "*" in patterns:
            return True
        # A server may resolve `granted/../secret`, so such an address is never taken for what it starts with.
        climbs = kind == "resources" and ".." in unquote(unquote(str(name)))
        return isinstance(name, str) and not climbs and any(fnmatchcase(name, pattern) for pattern in patterns)

    def forbidden(self, method: str, params: Json) -> object:
        """The name of what the message may not use, or None."""
        if method == "tools/call" and type(tool := params.get("name")) is str and len(tool) <= wire.MAX_NAME_LENGTH:
            return None if self._allows_tool(tool) else tool
        if self.whole or method in _LISTS or method in _HARMLESS_NOTIFICATIONS or _HARMLESS.fullmatch(method):
            return None
        wanted = _wanted_by(method, params)
        return method if wanted is None else next((str(n) for kind, n in wanted if not self.allows(kind, n)), None)

    def filter(self, call: Call, result: Json) -> Json:
        if "cacheScope" in result:
            result = result | {"cacheScope": "private"}  # Another caller may be shown something else, or nothing.
        if self.whole or call.method not in _LISTS:
            return result
        kind, key, name = _LISTS[call.method]
        return result | {key: [item for item in wire.objects(result.get(key)) if self.allows(kind, item.get(name))]}


def _wanted_by(method: str, params: Json) -> Iterable[tuple[str, object]] | None:
    if method in _USES:
        kind, key = _USES[method]
        return [(kind, params.get(key))]
    if method == "completion/complete":
        ref = wire.member(params, "ref")
        return [("prompts", ref.get("name")) if ref.get("type") == "ref/prompt" else ("resources", ref.get("uri"))]
    if method == wire.LISTEN:
        uris = wire.member(params, "notifications").get("resourceSubscriptions") or []
        return [("resources", uri) for uri in (uris if isinstance(uris, list) else [uris])]
    return None


class Policy:
    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self.scopes = [rule.caller.removeprefix(SCOPE) for rule in rules if rule.caller.startswith(SCOPE)]
        self.grant = lru_cache(maxsize=4096)(self._grant)

    def _grant(self, caller: str, scopes: frozenset[str], server: str) -> Grant | None:
        rules = [rule for rule in self.rules if rule.is_for(caller, scopes) and fnmatchcase(server, rule.server)]
        return Grant(rules) if rules else None

    def scope_for(self, server: str, method: str = "initialize", params: Json | None = None) -> str | None:
        """A scope that would grant the message."""
        for rule in self.rules:
            applies = rule.caller.startswith(SCOPE) and fnmatchcase(server, rule.server)
            if applies and Grant([rule]).forbidden(method, params or {}) is None:
                return rule.caller.removeprefix(SCOPE)
        return None


def denied(name: object, server: str) -> HostError:
    """Told the same whether or not it exists. It travels as a 200, since clients take a 403 for a failed login."""
    problem = f'{quoted(name)} is not granted to you on server "{server}". An operator can add it under "callers".'
    return HostError(200, problem, code=10403)
