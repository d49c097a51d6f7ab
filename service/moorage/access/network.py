"""Where a request may come from, and by which name: the IP allow-list, Host and Origin."""

import ipaddress
import logging
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from moorage.config.settings import Network as Cidr
from moorage.config.settings import Settings
from moorage.protocol.errors import HostError, quoted

log = logging.getLogger(__name__)

Headers = dict[bytes, bytes]


@lru_cache(maxsize=4096)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text.strip(" []"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_in(text: str, networks: Sequence[Cidr]) -> bool:
    address = _address(text[:64])
    return address is not None and any(address in network for network in networks)


def is_loopback(host: str) -> bool:
    address = _address(host[:64])
    return address.is_loopback if address else host.lower() == "localhost"


def _split(url: str) -> tuple[str, str, int | None]:
    """Scheme, host and port, or an empty host for what is not a URL."""
    try:
        parts = urlsplit(url)
        host = "" if "@" in parts.netloc else parts.hostname or ""
        return parts.scheme, host, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return "", "", None


class Network:
    def __init__(self, settings: Settings) -> None:
        self._own_origin = _split(settings.base_url)
        self._origins = {_split(origin) for origin in settings.allowed_origins}
        self._allowed = settings.allowed_ips
        self._proxies = settings.trusted_proxies
        self._check_names = lru_cache(maxsize=256)(self._check_names_once)

    def check_address(self, scope: Scope) -> None:
        if not self._allowed and not self._proxies:
            return
        client = scope["client"][0] if scope.get("client") else ""
        if _is_in(client, self._proxies):
            hops = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for").decode("latin-1")
            # Each proxy adds at the right. What stands left of the last untrusted address, a client could have written.
            for hop in reversed(hops.split(",") if hops else ()):
                client = hop.strip()
                if not _is_in(client, self._proxies):
                    break
            scope["client"] = client, 0
        if self._allowed and not _is_in(client, self._allowed):
            raise HostError(403, f"The address {quoted(client)} is not in MOORAGE_ALLOWED_IPS.")

    def check_names(self, headers: Headers) -> None:
        """Stops a web page from reaching us through a name that it controls (DNS rebinding), or from its own site."""
        try:
            self._check_names(headers.get(b"host", b""), headers.get(b"origin"))
        except HostError as refusal:
            log.warning("%s", refusal)
            raise

    def knows_names(self, headers: Headers) -> bool:
        try:
            self._check_names(headers.get(b"host", b""), headers.get(b"origin"))
        except HostError:
            return False
        return True

    def _check_names_once(self, host_header: bytes, origin_header: bytes | None) -> None:
        host = _split("//" + host_header.decode("latin-1"))[1]
        if host != self._own_origin[1] and not is_loopback(host):
            shown = quoted(host_header.decode("latin-1"))
            advice = "If it should, set MOORAGE_PUBLIC_URL."
            raise HostError(421, f"This server does not answer to the host {shown}. {advice}")
        if origin_header is not None and not self.shares_with(origin_header):
            origin = _split(origin_header.decode("latin-1"))
            if origin != self._own_origin and not (is_loopback(host) and is_loopback(origin[1])):
                shown = quoted(origin_header.decode("latin-1"))
                advice = "If they should, add it to MOORAGE_ALLOWED_ORIGINS."
                raise HostError(403, f"Pages from the origin {shown} may not call this server. {advice}")

    def shares_with(self, origin: bytes) -> bool:
        """Whether pages from `origin` may read our answers."""
        return bool(self._origins) and _split(origin.decode("latin-1")) in self._origins

    def is_from_this_machine(self, scope: Scope, headers: Headers) -> bool:
        proxied = headers.keys() & {b"x-forwarded-for", b"forwarded", b"x-real-ip"}
        host = _split("//" + headers.get(b"host", b"").decode("latin-1"))[1]
        return not proxied and is_loopback(host) and is_loopback((scope.get("client") or [""])[0])
