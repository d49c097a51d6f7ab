"""A stream on a known schedule, with which `moorage doctor` tests the layers in front of us without calling a tool."""

import asyncio
from urllib.parse import parse_qs

from moorage.core.host import Host
from moorage.core.streams import Stream
from moorage.fronts.http.events import reading
from moorage.fronts.http.exchange import Exchange
from moorage.protocol import wire
from moorage.protocol.errors import HostError

STEP_SECONDS = 0.3


async def serve(host: Host, exchange: Exchange) -> None:
    settings = host.settings
    asked = parse_qs(exchange.scope["query_string"].decode("latin-1")).get("quiet", ["0"])[0]
    try:
        quiet = float(asked)
    except ValueError:
        quiet = -1
    if not 0 <= quiet <= settings.call_timeout_seconds:
        raise HostError(400, f"`quiet` is a number of seconds from 0 to {settings.call_timeout_seconds:g}.")
    host.refuse_if_draining()
    stream = Stream(settings.max_backlog_bytes)

    async def follow_schedule() -> None:
        for number, wait in enumerate((0, STEP_SECONDS, STEP_SECONDS, quiet), 1):
            await asyncio.sleep(wait)
            stream.send(wire.encode({"n": number, "heartbeatSeconds": settings.heartbeat_seconds}))
        stream.close()

    with host.router.stream_of(exchange.caller), reading(exchange, stream, settings.heartbeat_seconds) as reader:
        schedule = asyncio.create_task(follow_schedule())
        try:
            await reader.send_events(kind=b"probe")
        finally:
            schedule.cancel()
