"""The checks that every HTTP request passes before it reaches a server: Host, Origin and key."""

import ipaddress
import logging
from functools import lru_cache
from urllib.parse import urlsplit

from moorage.access.keys import Keys
from moorage.config.settings import Settings
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import HostError, StartError, quoted

log = logging.getLogger(__name__)

Headers = dict[bytes, bytes]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_open_door(settings: Settings, keys: Keys) -> None:
    if keys.required or settings.auth == "off":
        return
    public_host = settings.public_url.host if settings.public_url else None
    for host in (settings.host, public_host):
        if host and not is_loopback(host):
            raise StartError(
                f"Refusing to serve on {host} without auth: anyone who can reach it could call every tool. "
                "Run `moorage keys add NAME` first. If the hosted server or a gateway in front checks callers, "
                "set MOORAGE_AUTH=off."
            )


def _split(url: str) -> tuple[str, str, int | None]:
    """Scheme, host and port, or an empty host for what is not a URL."""
    try:
        parts = urlsplit(url)
        host = "" if "@" in parts.netloc else parts.hostname or ""
        return parts.scheme, host, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return "", "", None


class Gate:
    def __init__(self, settings: Settings, keys: Keys) -> None:
        self.keys = keys
        self._own_origin = _split(settings.base_url)
        self._check_names = lru_cache(maxsize=256)(self._check_names_once)

    def check_names(self, headers: Headers) -> None:
        """Stops a web page from reaching us through a name that it controls (DNS rebinding), or from its own site."""
        try:
            self._check_names(headers.get(b"host", b""), headers.get(b"origin"))
        except HostError as refusal:
            log.warning("%s", refusal)
            raise

    def _check_names_once(self, host_header: bytes, origin_header: bytes | None) -> None:
        host = _split("//" + host_header.decode("latin-1"))[1]
        if host != self._own_origin[1] and not is_loopback(host):
            shown = quoted(host_header.decode("latin-1"))
            advice = "If it should, set MOORAGE_PUBLIC_URL."
            raise HostError(421, f"This server does not answer to the host {shown}. {advice}")
        if origin_header is not None:
            origin = _split(origin_header.decode("latin-1"))
            if origin != self._own_origin and not (is_loopback(host) and is_loopback(origin[1])):
                shown = quoted(origin_header.decode("latin-1"))
                raise HostError(403, f"Pages from the origin {shown} may not call this server.")

    def admits(self, headers: Headers) -> bool:
        try:
            self._check_names(headers.get(b"host", b""), headers.get(b"origin"))
            self.identify(headers)
        except HostError:
            return False
        return True

    def identify(self, headers: Headers) -> str:
        """The caller's name."""
        if not self.keys.required:
            return LOCAL
        key = headers.get(b"x-api-key")
        if key is None:
            scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
            key = credential.strip() if scheme.lower() == b"bearer" else None
        if key is None:
            raise HostError(
                401,
                "This server needs a key. Send `Authorization: Bearer KEY` or `X-API-Key: KEY`.",
                headers={"www-authenticate": 'Bearer realm="moorage"'},
            )
        if caller := self.keys.caller_of(key):
            return caller
        raise HostError(
            401,
            "The key is wrong or has been revoked. An operator can make one with `moorage keys add NAME`.",
            headers={"www-authenticate": 'Bearer realm="moorage", error="invalid_token"'},
        )
