"""Whether events arrive as they are sent, and whether a quiet stream survives. Neither calls a tool.

A buffer gives up its events only when it fills or the stream ends. So the streams used here are small and stay open:
held events then come seconds late or never, which a slow network or a busy machine does not imitate.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from yarl import URL

from moorage.doctor.findings import Finding, duration, failed, not_made, passed, warning
from moorage.doctor.replies import READ_TIMEOUT_FIX, Reply, describe
from moorage.doctor.transports import STREAM_HEADERS, Sse, Streamable
from moorage.doctor.web import POST_HEADERS, Web, carries_answer, object_in
from moorage.protocol import wire
from moorage.protocol.wire import Json
from moorage.servers.channels.http import Event
from moorage.servers.channels.links import EVENT_STREAM

BUFFERING_FIX = (
    "A proxy buffers or compresses the stream. In nginx, set `proxy_buffering off;` and `gzip off;` for this "
    "location. If there is no proxy, take streams out of the server's compression middleware."
)
PROBE_QUIET_SECONDS = 3
LAST_PROBE_EVENT = 4
GLANCE_SECONDS = 1


async def find_probe(web: Web) -> URL | None:
    """The address of Moorage's test stream, if this is Moorage."""
    base = web.url.path.rstrip("/").rpartition("/")[0]
    for folder in dict.fromkeys([base, base.rpartition("/")[0], ""]):
        health = await web.fetch("GET", web.at(f"{folder}/health"), until=lambda event: True)
        if object_in(health.text.encode()).get("service") == "moorage":
            return web.at(f"{base}/probe")
    return None


async def _read_probe(web: Web, probe: URL, quiet: float, up_to: int) -> tuple[Reply, Json]:
    """Also returns what the events said."""
    said: Json = {}

    def enough(event: Event) -> bool:
        said.update(object_in(event.data))
        return said.get("n") == up_to

    url, seconds = probe.update_query(quiet=f"{quiet:g}"), quiet + web.visit.options.timeout
    reply = await web.fetch("GET", url, STREAM_HEADERS, fresh=True, until=enough, what="a test stream", seconds=seconds)
    if reply.status == 504:  # A gateway that holds a stream back until it ends gave up on this one.
        reply.trouble = reply.trouble or "cut"
    return reply, said


def _is_refused(reply: Reply) -> bool:
    return reply.status not in (0, 504) and (reply.status, reply.content_type) != (200, EVENT_STREAM)


async def probe_flow(web: Web, probe: URL) -> Finding | None:
    """None if the test stream is not offered here."""
    reply, said = await _read_probe(web, probe, PROBE_QUIET_SECONDS, LAST_PROBE_EVENT - 1)
    if _is_refused(reply):
        return None
    if reply.trouble:
        evidence = (
            f"The test stream got {describe(web.visit, reply)}, with {len(reply.arrivals)} of its first 3 events."
        )
        return failed(evidence, "proxy", READ_TIMEOUT_FIX if said else BUFFERING_FIX)
    times = ", ".join(map(duration, reply.arrivals))
    if reply.arrivals[0] < PROBE_QUIET_SECONDS / 2 or reply.arrivals[-1] - reply.arrivals[0] > 0.2:
        return passed(f"Events sent 0.3 s apart arrived after {times}.")
    evidence = f"Events sent 0.3 s apart arrived together, after {times}.{_compressed(reply)}"
    return failed(evidence, "proxy", BUFFERING_FIX)


def _compressed(reply: Reply) -> str:
    return " The stream is compressed." if "content-encoding" in reply.headers else ""


async def probe_idle(web: Web, probe: URL, seconds: float) -> Finding:
    reply, said = await _read_probe(web, probe, seconds, LAST_PROBE_EVENT)
    beat = said.get("heartbeatSeconds")
    heartbeat = f" Moorage sends a heartbeat every {beat:g} s." if isinstance(beat, int | float) else ""
    if _is_refused(reply):
        return not_made(f"The test stream got {describe(web.visit, reply)}.")
    if reply.trouble == "silence":
        fix = "A firewall or NAT drops quiet connections without a word. Lower MOORAGE_HEARTBEAT_SECONDS."
        return failed(f"The event sent after {seconds:g} quiet seconds never came.{heartbeat}", "network", fix)
    if reply.trouble:
        return _cut(reply.seconds - (reply.arrivals or [0])[-1], seconds, heartbeat)
    if reply.seconds < seconds:
        return not_made(f"Moorage ended the test stream after {duration(reply.seconds)}. Try a shorter --idle.")
    return passed(f"An event arrived after {seconds:g} quiet seconds.{heartbeat}")


def _cut(after: float, wanted: float, more: str = "") -> Finding:
    return failed(f"A quiet stream was cut after {duration(after)} of {wanted:g} s.{more}", "proxy", READ_TIMEOUT_FIX)


async def _standing_stream(talk: Streamable, until: Callable[[Event], bool], seconds: float | None) -> Reply:
    """The stream on which this era's clients wait for notifications."""
    method, headers, message = "GET", STREAM_HEADERS | talk.headers(), None
    if talk.is_modern:
        message = talk.request(wire.LISTEN, {"notifications": {"toolsListChanged": True}})
        method, headers = "POST", POST_HEADERS | talk.headers(wire.LISTEN)
    return await talk.web.fetch(
        method, None, headers, message=message, fresh=True, until=until, what="an event stream", seconds=seconds
    )


async def flow(talk: Streamable) -> Finding:
    # Only in 2026-07-28 must the stream begin with an event, so only there does silence mean anything.
    reply = await _standing_stream(talk, lambda event: True, None if talk.is_modern else GLANCE_SECONDS)
    if reply.content_type == EVENT_STREAM and not reply.trouble and reply.answer is None:
        return passed(f"An event arrived after {duration(reply.seconds)}, on a stream that stays open.")
    if talk.is_modern and reply.trouble:
        evidence = f"{wire.LISTEN} must be acknowledged at once, and got {describe(talk.visit, reply)}."
        return failed(evidence + _compressed(reply), "proxy", BUFFERING_FIX)
    return not_made("It sends no event unless a tool runs. Give --call with a tool that reports progress.")


def flow_of_call(reply: Reply) -> Finding | None:
    """What a call's events show, if anything."""
    if len(reply.arrivals) < 2:
        return None
    count, spread = len(reply.arrivals), reply.arrivals[-1] - reply.arrivals[0]
    if spread > 0.1:
        return passed(f"The call's {count} events arrived over {duration(spread)}.")
    if reply.seconds > 1:
        evidence = f"The call's {count} events arrived together, after {duration(reply.seconds)}.{_compressed(reply)}"
        return failed(evidence, "proxy", f"Unless the tool sends them all at its end: {BUFFERING_FIX}")
    return None


async def idle(talk: Streamable | Sse, seconds: float) -> Finding:
    survived = passed(f"A stream with no request on it was still open after {seconds:g} s.")
    if isinstance(talk, Sse):
        started = time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with talk.visit.waiting("a quiet stream", seconds):
                await asyncio.wait([talk.reader])
            return _cut(time.monotonic() - started, seconds)
        return survived
    reply = await _standing_stream(talk, carries_answer, seconds)
    if _is_refused(reply) or reply.error:
        return not_made(f"It offers no stream to keep open: the request got {describe(talk.visit, reply)}.")
    if reply.trouble == "silence":
        return survived if reply.status else not_made("The stream's headers never came, so it may not have opened.")
    if reply.status == 200 and not reply.detail:
        evidence = f"The stream was ended in good order after {duration(reply.seconds)} of {seconds:g} s."
        return warning(evidence, "server", "Clients must reconnect. If the server did not end it, a proxy did.")
    return _cut(reply.seconds, seconds)
