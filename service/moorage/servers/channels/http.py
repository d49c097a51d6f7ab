"""What the two remote transports share: pooled connections, redirects, and the reading of event streams."""

import codecs
import functools
import urllib.request
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from moorage import __version__
from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.protocol import wire
from moorage.protocol.errors import HostError, StartError, busy, failed
from moorage.protocol.lines import Lines, Oversized
from moorage.servers.channels import listings

CONNECT_SECONDS = 10
READ_MARGIN_SECONDS = 30
# Below the 5 s of uvicorn and Node. A call sent on a connection that is being closed cannot safely be sent again.
KEEPALIVE_SECONDS = 4
MAX_REDIRECTS = 3

NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


class Event(NamedTuple):
    kind: bytes
    data: bytes
    id: str | None
    retry_seconds: float | None


class Remote:
    """One remote server, and the connections that all its instances share."""

    def __init__(self, spec: ServerSpec, settings: Settings) -> None:
        try:
            self.url = URL(spec.url or "")
            self.origin = str(self.url.origin())  # The only part that is shown: a path or query may hold a secret.
        except ValueError as error:
            raise StartError(f"Its URL is not valid: {error}.") from None
        self.name = spec.name
        self.said_to_be_sse = spec.sse or self.url.path.rstrip("/").endswith("/sse")
        self.sse = self.said_to_be_sse
        self.limit = settings.max_result_bytes
        self._read_seconds = settings.call_timeout_seconds + READ_MARGIN_SECONDS

    @functools.cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made late, since the server of an edit that is refused is never run or closed."""
        proxies = {} if urllib.request.proxy_bypass(self.url.host or "") else urllib.request.getproxies()
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=self._read_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),  # One client's cookie must not go out with another's call.
            headers={"user-agent": f"moorage/{__version__}", "accept-encoding": "identity"},
            proxy=proxies.get(self.url.scheme),
        )

    async def send(
        self, method: str, headers: dict[str, str], body: bytes | None = None, url: URL | None = None
    ) -> aiohttp.ClientResponse:
        target = url or self.url
        for _ in range(MAX_REDIRECTS):
            response = await self._session.request(method, target, headers=headers, data=body, allow_redirects=False)
            if response.status not in (307, 308) or "location" not in response.headers:
                break
            response.release()
            target = self.resolve(target, response.headers["location"])
            if url is None:
                self.url = target
        return response

    def resolve(self, base: URL, reference: str) -> URL:
        """Our configured headers hold credentials, so they go to no other origin."""
        try:
            target = base.join(URL(reference))
            if target.origin() == base.origin():
                return target
        except ValueError:
            pass
        raise failed(502, f'Server "{self.name}" pointed us to another origin. Configure its final URL.')

    async def body(self, response: aiohttp.ClientResponse) -> Any:
        """The JSON in a response, or None."""
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > self.limit:
                raise wire.result_too_large(self.limit)
        return decoded(bytes(data))

    def refused(self, response: aiohttp.ClientResponse) -> HostError:
        problem = f'Server "{self.name}" at {self.origin} answered with HTTP {response.status}.'
        if response.status == 429:
            return busy(f"{problem} Retry later.", status=429)
        advice = {
            401: ' Check the credentials in its "headers".',
            403: ' Check the credentials in its "headers".',
            404: " Check the path of its URL.",
        }
        return failed(502, problem + advice.get(response.status, ""))

    def broke(self, error: BaseException) -> HostError:
        where = f'server "{self.name}" at {self.origin}'
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = getattr(error, "os_error", None) or getattr(error, "certificate_error", "timed out")
            return busy(f"Cannot connect to {where}: {cause}. Nothing was sent.")
        cause = "went quiet for too long" if isinstance(error, TimeoutError) else "broke"
        return failed(502, f"The connection to {where} {cause}. The call may have run, so it was not sent again.")

    async def close(self) -> None:
        await self._session.close()


async def events_in(response: aiohttp.ClientResponse, limit: int) -> AsyncGenerator[Event, None]:
    """Raises HostError at an event of more than `limit` bytes."""
    lines = Lines(limit)
    fields: dict[bytes, bytes] = {}
    data: list[bytes] = []
    size = 0
    async for chunk in response.content.iter_any():
        for line in lines.feed(chunk):
            if isinstance(line, Oversized) or size > limit:
                raise wire.result_too_large(limit)
            if line := line.removesuffix(b"\r").removeprefix(codecs.BOM_UTF8):
                name, _, value = line.partition(b":")
                if name == b"data":
                    data.append(value.removeprefix(b" "))
                    size += len(line)
                elif name in (b"event", b"id", b"retry"):
                    fields[name] = value.removeprefix(b" ")
            elif data or fields:
                event_id, retry = fields.get(b"id"), fields.get(b"retry", b"")
                yield Event(
                    fields.get(b"event") or b"message",
                    b"\n".join(data),
                    event_id.decode(errors="replace") if event_id else None,
                    int(retry[:9]) / 1000 if retry.isdigit() else None,
                )
                fields, data, size = {}, [], 0


def decoded(data: bytes) -> Any:
    try:
        return listings.decode(data)
    except (ValueError, RecursionError):
        return None
