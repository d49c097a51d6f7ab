"""An OAuth resource server: checks a provider's JWTs against its published, rotating keys."""

import asyncio
import logging
import time
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import jwt
from mcp.server.auth.provider import AccessToken

from moorage.access.network import is_loopback
from moorage.config.settings import Settings
from moorage.protocol.errors import busy

log = logging.getLogger(__name__)

# Never a symmetric one, with which the published key itself could sign.
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
KEYS_SECONDS = 300
REFETCH_SECONDS = 2  # However many unknown keys are shown to us, the provider is asked no more often.
FETCH_SECONDS = 10
VERDICT_SECONDS = 30
LEEWAY_SECONDS = 30  # For a provider's clock that is ahead. It never prolongs a token.
MAX_VERDICTS = 10_000


class InvalidToken(Exception):
    """The message is ours, and safe to put in a header."""


class Verifier:
    def __init__(self, settings: Settings) -> None:
        self.issuer = settings.oauth_issuer or ""
        self._jwks_url = settings.oauth_jwks_url
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = float("-inf")
        self._is_down = False
        self._fetching: asyncio.Task[None] | None = None
        self._verdicts: dict[bytes, tuple[AccessToken, float]] = {}

    async def verify(self, token: bytes) -> AccessToken:
        """Leaves the audience and scopes, which depend on the request, to the caller."""
        known = self._verdicts.get(token)
        if known and known[1] > time.time():
            return known[0]
        try:
            header = jwt.get_unverified_header(token)
            claims = jwt.decode(
                token, await self._key(header.get("kid")), ALGORITHMS, leeway=LEEWAY_SECONDS,
                issuer=[self.issuer.rstrip("/"), self.issuer.rstrip("/") + "/"],
                options={"require": ["exp", "iss", "aud", "sub"], "verify_aud": False},
            )  # fmt: skip
            if not isinstance(claims["exp"], int | float) or claims["exp"] <= time.time():
                raise jwt.ExpiredSignatureError
        except jwt.ExpiredSignatureError:
            raise InvalidToken("The token has expired") from None
        except jwt.InvalidIssuerError:
            raise InvalidToken("The token is from another issuer") from None
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError):
            raise InvalidToken("The token is not a JWT that the issuer has signed, with exp, aud and sub") from None
        scopes = claims.get("scope", claims.get("scp", ""))
        access = AccessToken(
            token=token.decode(),
            client_id=str(claims.get("client_id", claims.get("azp", claims["sub"]))),
            scopes=[str(scope) for scope in scopes] if isinstance(scopes, list) else str(scopes).split(),
            expires_at=int(claims["exp"]),
            subject=claims["sub"],
            claims=claims,
        )
        if len(self._verdicts) >= MAX_VERDICTS:
            self._verdicts.clear()
        self._verdicts[token] = access, min(claims["exp"], time.time() + VERDICT_SECONDS)
        return access

    async def _key(self, key_id: object) -> Any:
        def find() -> jwt.PyJWK | None:
            return next((key for key in self._keys if key.key_id == key_id or key_id is None), None)

        age = time.monotonic() - self._fetched
        if find() is None or age > KEYS_SECONDS:
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            # After a quiet spell, any of our keys may have been withdrawn.
            if find() is None or (age > 2 * KEYS_SECONDS and not self._is_down):
                await asyncio.shield(self._fetching)
        if key := find():
            return key.key
        if self._is_down:
            raise busy("The keys of the OAuth provider (MOORAGE_OAUTH_ISSUER) could not be fetched. Retry.")
        raise InvalidToken("The token is signed with a key that the issuer does not publish")

    async def _fetch(self) -> None:
        """While the provider is down, the keys that we have stay in force."""
        await asyncio.sleep(self._tried + REFETCH_SECONDS - time.monotonic() if self._tried > 0 else 0)
        self._tried = time.monotonic()
        try:
            timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
            async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True, trust_env=True) as session:
                published = await _get_json(session, self._jwks_url or await self._discover(session))
            self._keys = [key for key in jwt.PyJWKSet.from_dict(published).keys if key.public_key_use in (None, "sig")]
            self._fetched, self._is_down = time.monotonic(), False
        except (aiohttp.ClientError, TimeoutError, jwt.PyJWTError, ValueError, KeyError, AttributeError) as error:
            self._is_down = True
            log.error("Cannot fetch the keys of %s: %r. MOORAGE_OAUTH_JWKS_URL can name them.", self.issuer, error)

    async def _discover(self, session: aiohttp.ClientSession) -> str:
        issuer = urlsplit(self.issuer.rstrip("/"))
        try:
            metadata = await _get_json(session, f"{issuer.geturl()}/.well-known/openid-configuration")
        except aiohttp.ClientResponseError:
            path = f"/.well-known/oauth-authorization-server{issuer.path}"
            metadata = await _get_json(session, issuer._replace(path=path).geturl())
        return str(metadata["jwks_uri"])


async def _get_json(session: aiohttp.ClientSession, url: str) -> Any:
    if not url.startswith("https://") and not is_loopback(urlsplit(url).hostname or ""):
        raise ValueError("keys are fetched only over HTTPS")
    async with session.get(url) as response:
        return await response.json(content_type=None)
