"""Whether a session holds when each request comes on a connection of its own."""

import asyncio

from moorage.doctor.findings import Finding, failed, not_made, passed
from moorage.doctor.replies import Reply, describe, explain
from moorage.doctor.talk import Talk
from moorage.doctor.transports import SESSION_HEADER, Streamable

# Sent together, because a proxy's one idle connection, or the first worker to wake, would take each lone request.
AT_ONCE = 8
ROUNDS = 4

WORKERS_FIX = (
    "Each worker or replica knows only its own sessions. Run one worker, make the server stateless "
    "(the Python SDK: `stateless_http=True`), or host it with `moorage serve --workers N`, which routes them."
)


async def holds(talk: Talk) -> Finding:
    visit = talk.visit
    replies: list[Reply] = []
    while len(replies) < ROUNDS * AT_ONCE and not any(reply.trouble for reply in replies):
        replies += await asyncio.gather(*(talk.ping(fresh=True) for _ in range(AT_ONCE)))
    lost = [reply for reply in replies if not reply.is_answered and reply.status != 429]
    answered = sum(reply.is_answered for reply in replies)
    sessionless = isinstance(talk, Streamable) and talk.session is None
    if not lost:
        if answered < AT_ONCE:
            return not_made(f"A rate limit let only {answered} of {len(replies)} requests through.")
        held = "It keeps no session, and answered" if sessionless else "The session held for"
        return passed(f"{held} {answered} requests, each on a new connection.")
    first = lost[0]
    asked = f"{len(lost)} of {len(replies)} requests on new connections"
    evidence = f"{asked} got {describe(visit, first)}."
    if first.status not in (400, 404) or (sessionless and "session" not in first.words.lower()):
        return explain(visit, asked, first)
    if sessionless:
        fix = "Have the proxy return the header. In nginx, remove `proxy_hide_header Mcp-Session-Id;`."
        return failed(f"{evidence} The answer to initialize had no Mcp-Session-Id: it is stripped.", "proxy", fix)
    if isinstance(talk, Streamable) and not answered and first.is_like(await _without_id(talk)):
        fix = (
            'Have the proxy pass the header on. In nginx, remove `proxy_set_header Mcp-Session-Id "";`. '
            "In a CDN or gateway, add it to the forwarded headers."
        )
        return failed(f"{evidence} A request without Mcp-Session-Id gets the same: it is stripped.", "proxy", fix)
    return failed(f"{evidence} They reach a process that did not open the session.", "server", WORKERS_FIX)


async def _without_id(talk: Streamable) -> Reply:
    headers = {name: value for name, value in talk.headers().items() if name != SESSION_HEADER}
    return await talk.web.post(talk.request("ping"), headers)
