"""Reads a request's body, within limits of size, depth and time."""

import asyncio
import time
from typing import Any

from moorage.core.host import Host
from moorage.fronts.http.exchange import JSON, Exchange, Gone
from moorage.protocol import wire
from moorage.protocol.errors import HostError, quoted


class Uploads:
    def __init__(self, host: Host) -> None:
        self._settings = host.settings
        self._limit = host.settings.max_body_bytes
        # One sweep for all, since a timer for each would cost a twentieth of a call.
        self._reading: dict[Exchange, asyncio.Task[Any] | None] = {}
        host.chores.append(self._stop_the_slow)

    async def read(self, exchange: Exchange) -> None:
        _check_type(exchange)
        if (length := exchange.headers.get(b"content-length", b"").lstrip(b"0")) and int(length) > self._limit:
            raise wire.too_large(self._limit)
        self._reading[exchange] = task = asyncio.current_task()
        try:
            pieces, size, more = [], 0, True
            while more:
                message = await exchange.receive()
                if message["type"] == "http.disconnect":
                    raise Gone
                pieces.append(piece := message.get("body", b""))
                size, more = size + len(piece), message.get("more_body", False)
                if size > self._limit:
                    raise wire.too_large(self._limit)
        except asyncio.CancelledError:
            if exchange in self._reading or task is None:
                raise
            task.uncancel()
            problem = f"The body had not arrived after {self._settings.upload_seconds:g}s (MOORAGE_UPLOAD_SECONDS)."
            raise HostError(408, f"{problem} Send it again.", headers={"connection": "close"}) from None
        finally:
            self._reading.pop(exchange, None)
        if len(pieces) > 1:
            exchange.started = time.monotonic()  # The upload is the client's time, not the call's.
        exchange.body, exchange.is_uploaded = b"".join(pieces), True

    def parse(self, exchange: Exchange) -> Any:
        if exchange.headers.get(b"content-type") != JSON[1]:
            _check_type(exchange)
        if len(exchange.body) > self._limit:
            raise wire.too_large(self._limit)
        value = wire.parse(exchange.body, self._settings.max_json_depth)
        exchange.message_id = wire.id_of(value)
        return value

    def _stop_the_slow(self) -> None:
        since = time.monotonic() - self._settings.upload_seconds
        for exchange in [exchange for exchange in self._reading if exchange.started < since]:
            if task := self._reading.pop(exchange):
                task.cancel()


def _check_type(exchange: Exchange) -> None:
    """A web page can post any other type to us without asking first."""
    content_type = exchange.headers.get(b"content-type", b"")
    if content_type.partition(b";")[0].strip().lower() != JSON[1]:
        sent = quoted(content_type.decode("latin-1"))
        raise HostError(415, f"The Content-Type is {sent}. Send `Content-Type: application/json`.")
