"""The checks that are the same on every transport."""

import asyncio
import statistics

from moorage.doctor import tools
from moorage.doctor.findings import Finding, duration, failed, not_made, passed, some_of
from moorage.doctor.replies import Reply, explain
from moorage.doctor.talk import Talk
from moorage.protocol import wire
from moorage.protocol.wire import RequestId

ROUND_TRIPS = 5
# Zero is taken for "no id", digits in a string for a number, and a large number is cut to 32 bits or made a float.
AWKWARD_IDS: tuple[RequestId, ...] = (0, "7007", 2**53 - 1, "doctor-é")


def handshake(talk: Talk) -> Finding:
    """Judges what the server said of itself."""
    visit, about = talk.visit, talk.about
    if talk.version not in (*wire.SESSION_VERSIONS, wire.MODERN_VERSION):
        evidence = f"It chose the protocol version {visit.quote(talk.version)}, which is not a revision that we know."
        return failed(evidence, "server", "Answer with the client's version, or the newest that the server speaks.")
    server = wire.member(about, "serverInfo") or wire.member(wire.member(about, "_meta"), wire.SERVER_KEY)
    required = ("capabilities",) if talk.is_modern else ("capabilities", "serverInfo")
    if missing := [key for key in required if not isinstance(about.get(key), dict)]:
        return failed(f"Its answer has no {' or '.join(missing)}.", "server", "Add that: the SDKs' clients require it.")
    name = visit.quote(f"{server.get('name', 'unnamed')} {server.get('version', '')}", 80)
    return passed(f"{name} speaks {talk.version}.")


async def exercise(talk: Talk) -> Reply | None:
    """Returns the reply to --call."""
    visit = talk.visit
    finding, listed = await tools.listing(talk)
    visit.note("tools", finding)
    if visit.note("latency", await _latency(talk)):
        visit.note("ids", await _ids(talk))
    if visit.options.tool is None:
        return None
    finding, reply = await tools.call(talk, visit.options.tool, listed)
    visit.note("call", finding)
    return reply


async def _latency(talk: Talk) -> Finding:
    times = []
    for _ in range(ROUND_TRIPS):
        if (reply := await talk.ping()).status == 429:
            return not_made("A rate limit refused the requests.")
        if not reply.is_answered:
            return explain(talk.visit, "server/discover" if talk.is_modern else "ping", reply)
        times.append(reply.seconds)
    talk.visit.timings["roundTrip"] = median = statistics.median(times)
    return passed(f"A round trip takes {duration(median)}: the median of {len(times)}, up to {duration(max(times))}.")


async def _ids(talk: Talk) -> Finding:
    visit, wrong = talk.visit, []
    for sent, reply in zip(AWKWARD_IDS, await asyncio.gather(*map(talk.ping, AWKWARD_IDS)), strict=True):
        if reply.status == 429:
            return not_made("A rate limit refused the requests.")
        if reply.answer is None or not reply.is_answered:
            return explain(visit, f"The request with id {sent!r}", reply)
        if (got := reply.answer.get("id")) != sent or isinstance(got, bool):
            wrong.append(f"Id {sent!r} was answered as {visit.quote(got)}, of type {type(got).__name__}.")
    if wrong:
        fix = "Return each request's id unchanged, type included, and cache no POST. Clients hang on any other id."
        return failed(some_of(wrong), "server", fix)
    return passed(f"{len(AWKWARD_IDS)} overlapping requests each got their own id back.")
