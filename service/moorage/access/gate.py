"""Who is asking: the holder of a key, the subject of an OAuth token, or `local` where no auth is set."""

import base64
import binascii
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from moorage.access.keys import Keys
from moorage.access.network import Headers, is_loopback
from moorage.access.policy import SCOPE
from moorage.config.settings import Settings
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError, StartError

if TYPE_CHECKING:
    from mcp.server.auth.provider import AccessToken

METADATA_PATH = "/.well-known/oauth-protected-resource"
MAX_SEEN = 256


class Caller(NamedTuple):
    name: str
    scopes: frozenset[str] = frozenset()
    token: "AccessToken | None" = None


ANYBODY = Caller(LOCAL)


class Endpoint(NamedTuple):
    """What a request is for, as OAuth's protected resource."""

    base_url: str
    path: str

    def audiences(self) -> set[str]:
        folder = self.base_url + self.path.rpartition("/")[0]
        return {self.base_url, f"{self.base_url}/", f"{folder}/mcp", f"{folder}/sse"}


def refuse_open_door(settings: Settings, keys: Keys) -> None:
    if keys.required or settings.oauth_issuer or settings.auth == "off":
        return
    public_host = settings.public_url.host if settings.public_url else None
    for host in (settings.host, public_host):
        if host and not is_loopback(host):
            raise StartError(
                f"Refusing to serve on {host} without auth: anyone who can reach it could call every tool. "
                "Run `moorage keys add NAME` first, or set MOORAGE_OAUTH_ISSUER. If the hosted server or a gateway "
                "in front checks callers, set MOORAGE_AUTH=off."
            )


def _credential(headers: Headers) -> bytes | None:
    if (key := headers.get(b"x-api-key")) is not None:
        return key
    scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
    return credential.strip() if scheme.lower() == b"bearer" else None


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.keys = Keys(settings)
        self._keys_seen = self.keys.callers
        self._seen: dict[tuple[bytes | None, bytes | None], Caller] = {}  # Saves hashing a good key at each call.
        self.verifier = None
        if settings.oauth_issuer and settings.auth != "off":
            from moorage.access.oauth import Verifier

            self.verifier = Verifier(settings)

    @property
    def is_closed(self) -> bool:
        return self.keys.required or self.verifier is not None

    def recognise(self, headers: Headers) -> Caller | None:
        """The caller, where that takes no more than a look at the keys."""
        if not self.keys.required:
            return None if self.verifier else ANYBODY
        if self._keys_seen is not self.keys.callers or len(self._seen) > MAX_SEEN:
            self._keys_seen, self._seen = self.keys.callers, {}
        shown = headers.get(b"x-api-key"), headers.get(b"authorization")
        caller = self._seen.get(shown)
        if caller is None and (name := self.keys.caller_of(_credential(headers) or b"")):
            caller = self._seen[shown] = Caller(name)
        return caller

    async def identify(self, headers: Headers, endpoint: Callable[[], Endpoint]) -> Caller:
        if caller := self.recognise(headers):
            return caller
        credential = _credential(headers)
        if credential is None:
            problem = "This server needs a key. Send `Authorization: Bearer KEY` or `X-API-Key: KEY`."
            raise self.challenge(401, "Log in, or send a key." if self.verifier else problem, endpoint())
        if self.verifier is None or b"x-api-key" in headers or credential.count(b".") != 2:
            problem = "The key is wrong or has been revoked. An operator can make one with `moorage keys add NAME`."
            raise self.challenge(401, problem, endpoint(), error="invalid_token")
        return await self._check_token(credential, endpoint())

    async def _check_token(self, credential: bytes, endpoint: Endpoint) -> Caller:
        from moorage.access.oauth import InvalidToken

        assert self.verifier
        settings = self._settings
        try:
            token = await self.verifier.verify(credential)
            audience = (token.claims or {})["aud"]
            accepted = set(settings.oauth_audience) or endpoint.audiences()
            if accepted.isdisjoint(map(str, audience if isinstance(audience, list) else [audience])):
                raise InvalidToken("The token is for another audience (see MOORAGE_OAUTH_AUDIENCE)")
            # Either would let a token pass for another caller, and use that caller's sessions.
            if not token.subject or token.subject.partition("/")[0] in (LOCAL, *self.keys.callers.values()):
                raise InvalidToken("The token's subject is empty, or is the name of a key")
        except InvalidToken as error:
            raise self.challenge(401, f"{error}.", endpoint, error="invalid_token") from None
        caller = Caller(token.subject, frozenset(token.scopes), token)
        if not caller.scopes.issuperset(settings.oauth_scopes):
            raise self.lacks_scope(endpoint)
        return caller

    def lacks_scope(self, endpoint: Endpoint, *more: str) -> HostError:
        needed = " ".join(dict.fromkeys([*self._settings.oauth_scopes, *more]))
        return self.challenge(403, f"The token needs the scope {needed}.", endpoint, "insufficient_scope", needed)

    def challenge(self, status: int, problem: str, endpoint: Endpoint, error: str = "", scope: str = "") -> HostError:
        fields = {"realm": "moorage", "error": error}
        if self.verifier:
            # Under the public URL, since a proxy may pass on nothing outside its prefix.
            fields["resource_metadata"] = f"{endpoint.base_url}{METADATA_PATH}{endpoint.path}"
            fields["scope"] = scope or " ".join(self._settings.oauth_scopes)
        challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return HostError(status, problem, headers={"www-authenticate": f"Bearer {challenge}"})

    def is_operator(self, caller: Caller) -> bool:
        names = {f"sub:{caller.name}", *(SCOPE + scope for scope in caller.scopes)} if caller.token else {caller.name}
        return not names.isdisjoint(self._settings.operators)

    def key_holder(self, headers: Headers) -> Caller | None:
        """For operators' pages, where a browser sends the key as a Basic password, and MOORAGE_AUTH has no say."""
        scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
        try:
            key = (
                base64.b64decode(credential).partition(b":")[2] if scheme.lower() == b"basic" else _credential(headers)
            )
        except binascii.Error:
            return None
        name = self.keys.caller_of(key or b"")
        return Caller(name) if name else None
