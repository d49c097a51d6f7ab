"""Examines a URL from the bottom layer up. A check that rests on one that failed is left unmade."""

import contextlib
import ssl

from mcp_types import HEADER_MISMATCH
from yarl import URL

from moorage.doctor import auth, network, origins, protocol, route, sessions, streams
from moorage.doctor.findings import Finding, failed, not_made, passed, warning
from moorage.doctor.replies import Reply, describe, explain
from moorage.doctor.transports import Front, Sse, Streamable, knock
from moorage.doctor.visit import Visit
from moorage.doctor.web import Web
from moorage.protocol import wire

CHECKS = (
    "dns", "tcp", "tls", "http", "path", "redirects", "auth", "oauth", "host", "origin", "cors",
    "transports", "handshake", "tools", "latency", "session", "streaming", "ids", "call", "idle",
)  # fmt: skip


async def examine(visit: Visit, url: URL, tls: ssl.SSLContext) -> None:
    if visit.options.idle is None:
        visit.note("idle", not_made("Give --idle SECONDS."))
    if not await network.reach(visit, url, tls):
        return
    async with contextlib.aclosing(Web(visit, url, tls)) as web, contextlib.aclosing(Streamable(web)) as old:
        opening = await route.arrive(web, old)
        if opening is None or await _turned_away(web, "sessions", opening):
            return
        new = Streamable(web)
        discovery = await new.discover()
        if new.version or route.speaks_mcp(opening):
            await _streamable(old, opening, new, discovery)
            return
        async with contextlib.aclosing(Sse(web)) as sse:
            if await sse.open():
                await _sse(sse)
            elif sse.is_stream or (opening.status == 405 and sse.ending is None):
                evidence = "POST is refused, as by an HTTP+SSE server, but the stream's `endpoint` event never came."
                visit.note("streaming", failed(evidence, "proxy", streams.BUFFERING_FIX))
            elif opening.status != 405 or not await _turned_away(web, "sse", await knock(web, "sse")):
                visit.note("path", await route.wrong_path(web, opening))


async def _turned_away(web: Web, front: Front, reply: Reply) -> bool:
    """Notes the cause, if the first request was refused for its Host or its credentials."""
    if refusal := origins.host_refused(web, reply):
        web.visit.note("host", refusal)
    elif reply.status in auth.REFUSALS:
        await _check_auth(web, front, reply)
    else:
        return False
    return True


async def _check_auth(web: Web, front: Front, reply: Reply) -> None:
    visit = web.visit
    anonymous = await knock(web, front, anonymous=True) if visit.options.headers else reply
    visit.note("auth", auth.credentials(visit, reply, anonymous))
    visit.note("oauth", await auth.oauth(web, anonymous))


async def _check_gate(web: Web, front: Front, reply: Reply) -> None:
    await _check_auth(web, front, reply)
    for name, check in (("host", origins.host), ("origin", origins.origin), ("cors", origins.cors)):
        web.visit.note(name, await check(web, front))


async def _streamable(old: Streamable, opening: Reply, new: Streamable, discovery: Reply) -> None:
    web, visit = old.web, old.visit
    visit.note("path", passed("An MCP endpoint answers here."))
    if not (old.version or new.version):
        visit.note("handshake", explain(visit, "initialize", opening))
        return
    modern = not old.version
    await _check_gate(web, "stateless" if modern else "sessions", discovery if modern else opening)
    visit.note("transports", await _revisions(old, new, discovery))
    if not visit.note("handshake", protocol.handshake(new if modern else old)):
        return
    if modern:
        visit.note("session", not_made(f"{wire.MODERN_VERSION} has no sessions."))
    else:
        await old.confirm()
        if not visit.note("session", await sessions.holds(old)) and not new.version:
            return
    talk = new if new.version else old
    called = await protocol.exercise(talk)
    probe = await streams.find_probe(web)
    flow = await streams.probe_flow(web, probe) if probe else None
    if flow is None:
        probe, flow = None, await streams.flow(talk)
    if flow.status == "not made" and called:
        flow = streams.flow_of_call(called) or flow
    if visit.note("streaming", flow) and (idle := visit.options.idle):
        visit.note("idle", await (streams.probe_idle(web, probe, idle) if probe else streams.idle(talk, idle)))


async def _revisions(old: Streamable, new: Streamable, discovery: Reply) -> Finding:
    spoken = {old.version, new.version}
    for version in wire.SESSION_VERSIONS[:-1] if old.version else ():
        async with contextlib.aclosing(Streamable(old.web)) as talk:
            await talk.initialize(version)
            spoken.add(talk.version)
    known = [version for version in (*wire.SESSION_VERSIONS, wire.MODERN_VERSION) if version in spoken]
    evidence = f"Streamable HTTP, in {', '.join(known) or 'no known revision'}."
    if discovery.error.get("code") == HEADER_MISMATCH:
        fix = "Have the proxy pass on MCP-Protocol-Version, Mcp-Method, Mcp-Name and Mcp-Param-*."
        return failed(f"{evidence} server/discover got {describe(old.visit, discovery)}.", "proxy", fix)
    if discovery.trouble:
        fix = "Answer unknown methods with an error. Clients that negotiate send this first, and wait."
        return warning(f"{evidence} server/discover got {describe(old.visit, discovery)}.", "server", fix)
    if not old.version:
        fix = "To serve them too, put it behind `moorage serve URL`."
        return warning(f"{evidence} Clients that open a session cannot connect.", "server", fix)
    return passed(evidence)


async def _sse(sse: Sse) -> None:
    web, visit = sse.web, sse.visit
    assert sse.endpoint
    visit.note("path", passed("An HTTP+SSE stream opens here."))
    visit.note("streaming", passed("The `endpoint` event arrived on a stream that stays open."))
    visit.note("transports", await _only_sse(web))
    await _check_gate(web, "sse", Reply(status=sse.status))
    if not web.is_ours(sse.endpoint):
        evidence = f"The stream says to POST to {visit.show(sse.endpoint)}, another origin. Clients refuse that."
        visit.note("handshake", failed(evidence, "server", "Have the server name a path, or its public URL."))
        return
    reply = await sse.initialize()
    if reply.status == 404:
        evidence = f"initialize, sent to {visit.show(sse.endpoint)} as the stream said, got {describe(visit, reply)}."
        fix = f"If a proxy adds a path prefix, the server must name it too. Otherwise: {sessions.WORKERS_FIX}"
        visit.note("handshake", failed(evidence, "server", fix))
    elif visit.note("handshake", protocol.handshake(sse) if sse.version else explain(visit, "initialize", reply)):
        await sse.confirm()
        if visit.note("session", await sessions.holds(sse)):
            await protocol.exercise(sse)
            if visit.options.idle:
                visit.note("idle", await streams.idle(sse, visit.options.idle))


async def _only_sse(web: Web) -> Finding:
    sibling = web.at(web.url.path.rstrip("/").removesuffix("/sse") + "/mcp")
    if sibling != web.url and await route.streamable_at(web, sibling):
        evidence = "This URL speaks HTTP+SSE, which is deprecated. The server has Streamable HTTP too."
        return warning(evidence, "client", f"Use {web.visit.show(sibling)} where the client can.")
    fix = "Set the client's transport to `sse`. Better, serve Streamable HTTP, or put `moorage serve URL` in front."
    return failed("It speaks only HTTP+SSE, so a client set to Streamable HTTP cannot connect.", "server", fix)
