"""The layers below HTTP: DNS, TCP and TLS."""

import asyncio
import contextlib
import ipaddress
import os
import socket
import ssl
import time
import urllib.request

from yarl import URL

from moorage.doctor.findings import Finding, duration, failed, not_made, passed, warning
from moorage.doctor.visit import Visit

EXPIRY_WARNING_DAYS = 7
MAX_ADDRESSES = 4

_TRUST = "Serve the whole chain (nginx: `ssl_certificate fullchain.pem;`). For a private CA, give --cacert FILE."
# By OpenSSL's X509_V_ERR_ codes.
_CERTIFICATE_FIXES = {
    9: "Check the clock of this machine, and of the one that issued the certificate.",
    10: "Renew the certificate, and reload the proxy so that it reads the new one: `nginx -s reload`.",
    62: "Use a name that the certificate lists, or issue one for this name.",
    64: "Use a name that the certificate lists, not an address.",
}


async def reach(visit: Visit, url: URL, tls: ssl.SSLContext) -> bool:
    """Returns whether HTTP can be tried."""
    addresses = await _resolve(visit, url)
    connection = await _connect(visit, url, addresses) if addresses else None
    if connection is None:
        return False
    with contextlib.closing(connection.transport):
        if url.scheme == "http":
            return visit.note("tls", _plain(visit, connection))
        return visit.note("tls", await _shake_hands(visit, url, connection, tls))


def _proxy_hint(url: URL) -> str:
    if url.scheme in urllib.request.getproxies():
        return f" Doctor connects directly, and does not use {url.scheme.upper()}_PROXY."
    return ""


async def _resolve(visit: Visit, url: URL) -> list[str]:
    name = url.raw_host or ""
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        visit.note("dns", not_made("The URL gives an address."))
        return [name]
    try:
        async with visit.waiting("DNS"):
            records = await asyncio.get_running_loop().getaddrinfo(name, url.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        fix = "Check the name's spelling and its DNS record. A container's name resolves only on its own network."
        visit.note(
            "dns", failed(f"{name} does not resolve: {str(error) or 'no answer'}.", "dns", fix + _proxy_hint(url))
        )
        return []
    addresses = list(dict.fromkeys(str(record[4][0]) for record in records))[:MAX_ADDRESSES]
    visit.note("dns", passed(f"{name} is {', '.join(addresses)}."))
    return addresses


async def _connect(visit: Visit, url: URL, addresses: list[str]) -> asyncio.StreamWriter | None:
    problems = []
    fix = (
        "Check the port, and that the server runs. In a container, it must listen on 0.0.0.0, with the port published."
    )
    for address in addresses:
        where, started = f"{address} port {url.port}", time.perf_counter()
        try:
            async with visit.waiting(f"a connection to {where}"):
                _, connection = await asyncio.open_connection(address, url.port)
        except TimeoutError:
            problems.append(f"{where}: no answer in {visit.options.timeout:g} s.")
            fix = "Packets are being dropped. Open the port in the firewall or security group, and check the route."
        except OSError as error:
            problems.append(f"{where}: {os.strerror(error.errno) if error.errno else error}.")
        else:
            visit.timings["connect"] = seconds = time.perf_counter() - started
            visit.note("tcp", passed(" ".join([*problems, f"Connected to {where} in {duration(seconds)}."])))
            return connection
    visit.note("tcp", failed(" ".join(problems), "network", fix + _proxy_hint(url)))
    return None


def _plain(visit: Visit, connection: asyncio.StreamWriter) -> Finding:
    if visit.options.headers and not ipaddress.ip_address(connection.get_extra_info("peername")[0]).is_loopback:
        return warning("The URL is plain HTTP, so your headers cross the network in the clear.", "tls", "Use https://.")
    return not_made("The URL is plain HTTP.")


async def _shake_hands(visit: Visit, url: URL, connection: asyncio.StreamWriter, tls: ssl.SSLContext) -> Finding:
    started = time.perf_counter()
    try:
        async with visit.waiting("the TLS handshake"):
            await connection.start_tls(tls, server_hostname=url.raw_host)
    except ssl.SSLCertVerificationError as error:
        fix = _CERTIFICATE_FIXES.get(error.verify_code, _TRUST)
        return failed(f"The certificate is refused: {error.verify_message.rstrip('.')}.", "tls", fix)
    except OSError as error:
        reason = getattr(error, "reason", None) or ("no answer" if isinstance(error, TimeoutError) else "it hung up")
        fix = "If this port serves plain HTTP, use http://. Otherwise check the proxy's `listen ... ssl;` line."
        return failed(f"The TLS handshake failed: {reason}.", "tls", fix)
    visit.timings["tls"] = seconds = time.perf_counter() - started
    session = connection.get_extra_info("ssl_object")
    days = (ssl.cert_time_to_seconds(session.getpeercert()["notAfter"]) - time.time()) / 86400
    evidence = f"{session.version()} in {duration(seconds)}. The certificate expires in {days:.0f} days."
    return warning(evidence, "tls", _CERTIFICATE_FIXES[10]) if days < EXPIRY_WARNING_DAYS else passed(evidence)
