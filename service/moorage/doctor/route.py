"""Whether the URL leads to an MCP endpoint: HTTP itself, redirects and the path."""

import contextlib

from yarl import URL

from moorage.doctor.findings import Finding, duration, failed, passed, warning
from moorage.doctor.replies import Reply, describe, explain
from moorage.doctor.transports import Sse, Streamable, knock
from moorage.doctor.web import Web
from moorage.protocol import wire

MAX_REDIRECTS = 5
MAX_CANDIDATES = 12
GUESS_SECONDS = 3


async def arrive(web: Web, talk: Streamable) -> Reply | None:
    """Sends `initialize`, moving `web.url` along any redirects. Returns the reply, if the checks can go on."""
    visit, start = web.visit, web.url
    for _ in range(MAX_REDIRECTS):
        reply = await talk.initialize()
        if not visit.note("http", _answers(web, reply)):
            return None
        if not 300 <= reply.status < 400:
            break
        target = web.resolve(reply.headers.get("location", ""))
        if problem := _bad_redirect(web, reply, target):
            visit.note("redirects", problem)
            return None
        web.url = target or web.url
    else:
        fix = "The proxy and the server each undo the other's redirect. Make them agree on the trailing slash."
        visit.note("redirects", failed(f"Still redirected after {MAX_REDIRECTS} steps.", "proxy", fix))
        return None
    if web.url == start:
        visit.note("redirects", passed("None."))
    else:
        evidence = f"The URL redirects to {visit.show(web.url)}. Not every client follows."
        visit.note("redirects", warning(evidence, "client", f"Use {visit.show(web.url)}."))
    return reply


def _answers(web: Web, reply: Reply) -> Finding:
    visit = web.visit
    evidence = f"initialize got {describe(visit, reply)}."
    if "sent to https port" in reply.words.lower():
        return failed(evidence, "client", "This port takes TLS. Use https://.")
    if not reply.status and reply.trouble != "silence":
        fix = "Check that this port serves HTTP, and whether it needs https://. A container behind it may be down."
        return failed(evidence, "network", fix)
    if reply.trouble or reply.status == 429 or (reply.status >= 500 and not reply.error):
        return explain(visit, "initialize", reply)
    server = f" from {visit.quote(reply.headers['server'], 40)}" if "server" in reply.headers else ""
    return passed(f"HTTP {reply.status}{server} in {duration(reply.seconds)}.")


def _bad_redirect(web: Web, reply: Reply, target: URL | None) -> Finding | None:
    visit = web.visit
    if target is None or "location" not in reply.headers:
        return failed(f"HTTP {reply.status} with no usable Location.", "server", "Serve MCP at the URL itself.")
    evidence = f"HTTP {reply.status} to {visit.show(target)}"
    if not web.is_ours(target):
        fix = (
            "If that is the endpoint, use it. If it is a sign-in page, exempt this path. If it is the server's inner "
            "address, pass the public one on (nginx: `proxy_set_header Host $http_host; "
            "proxy_set_header X-Forwarded-Proto $scheme;`)."
        )
        return failed(f"{evidence}, another origin. Clients drop credentials there, and doctor stops.", "proxy", fix)
    if reply.status not in (307, 308):
        fix = f"Use {visit.show(target)}, or redirect with 308."
        return failed(f"{evidence}, which turns a client's POST into a GET.", "proxy", fix)
    return None


def speaks_mcp(reply: Reply) -> bool:
    """A host may word its own 404 and 405 as JSON-RPC errors too."""
    return reply.answer is not None and reply.status not in (404, 405)


async def wrong_path(web: Web, reply: Reply) -> Finding:
    visit = web.visit
    evidence = f"initialize got {describe(visit, reply)}."
    candidates = _candidates(web, reply)
    for url in candidates:
        if found := await streamable_at(web, url):
            return failed(f"{evidence} {visit.show(url)} {found}.", "client", f"Use {visit.show(url)}.")
    for url in candidates:
        async with contextlib.aclosing(Sse(web, url)) as sse:
            if await sse.open(min(GUESS_SECONDS, visit.options.timeout)):
                fix = f"Use {visit.show(url)}, with the client's transport set to `sse`."
                return failed(f"{evidence} The server speaks only HTTP+SSE, at {visit.show(url)}.", "client", fix)
    fix = (
        "Find the path in the server's settings. In nginx, a `proxy_pass` that ends in / strips the location's "
        "prefix, and one without it does not."
    )
    tried = ", ".join(visit.hide(url.raw_path) for url in candidates)
    return failed(f"{evidence} Nor is there an endpoint at {tried}.", "client", fix)


async def streamable_at(web: Web, url: URL) -> str | None:
    """What shows that there is an endpoint at `url`, if anything does."""
    reply = await knock(web, "sessions", url=url)
    if reply.status == 401:
        return "asks for credentials"
    if speaks_mcp(reply) or (reply.answer and speaks_mcp(await knock(web, "stateless", url=url))):
        return "answers MCP"
    return None


def _candidates(web: Web, reply: Reply) -> list[URL]:
    path = web.url.path.rstrip("/")
    parent = path.rpartition("/")[0]
    listed = wire.member(reply.error, "data").get("endpoints")  # Moorage's 404 names them.
    named = [url.path for entry in (listed if isinstance(listed, list) else []) if (url := web.resolve(str(entry)))]
    guesses = [f"{base}/{name}" for name in ("mcp", "sse") for base in (path, parent, "")]
    paths = [*named[:3], *guesses, path or "/", f"{path}/", "/mcp/", "/api/mcp", "/"]
    return [web.at(guess) for guess in dict.fromkeys(paths) if guess != web.url.path][:MAX_CANDIDATES]
