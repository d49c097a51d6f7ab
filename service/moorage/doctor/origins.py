"""The checks that concern web pages: Host, Origin and CORS."""

import re

from moorage.access.network import is_loopback
from moorage.doctor.findings import Finding, failed, not_made, passed, warning
from moorage.doctor.replies import Reply, describe
from moorage.doctor.transports import SESSION_HEADER, Front, knock, let_in
from moorage.doctor.web import Web

# Only ever a header's value. The name is reserved, and nothing is sent to it.
STRANGER = "doctor.invalid"
_HEADERS_OF = {"sessions": {SESSION_HEADER}, "stateless": {"mcp-method", "mcp-name"}, "sse": set()}
_ABOUT_HOST = re.compile(r"(invalid|disallowed|unknown|untrusted) host|host .{0,80}not allowed", re.IGNORECASE)


def host_refused(web: Web, reply: Reply) -> Finding | None:
    if reply.status != 421 and not (reply.status in (400, 403) and _ABOUT_HOST.search(reply.words[:1000])):
        return None
    fix = (
        "Allow the public name in the server (Moorage: MOORAGE_PUBLIC_URL; the Python SDK: "
        "`TransportSecuritySettings(allowed_hosts=[...])`), and have the proxy pass it on "
        "(nginx: `proxy_set_header Host $http_host;`)."
    )
    evidence = f"The request got {describe(web.visit, reply)}. The server's check of the Host header refuses it."
    return failed(evidence, "server", fix)


async def host(web: Web, front: Front) -> Finding:
    # Without credentials, since a proxy may route another name to another site.
    reply = await knock(web, front, extra={"host": STRANGER}, anonymous=True)
    if not let_in(reply):
        return passed(f"This name is accepted. A foreign one got {describe(web.visit, reply, words=False)}.")
    if is_loopback(web.url.host or ""):
        evidence = "It answers to any Host without credentials, so a web page can reach it by DNS rebinding."
        return warning(evidence, "server", "Have the server check the Host header, or require a key.")
    return passed("This name is accepted, as is any other.")


async def origin(web: Web, front: Front) -> Finding:
    reply = await knock(web, front, extra={"origin": f"https://{STRANGER}"})
    if let_in(reply):
        fix = "Have the server answer 403 to origins that it does not know, as the specification requires."
        return warning("A request from a foreign Origin is served.", "server", fix)
    if reply.status in (400, 403):
        return passed(f"A foreign Origin is refused with HTTP {reply.status}.")
    return not_made(f"A request from a foreign Origin got {describe(web.visit, reply)}, which shows neither way.")


def _listed(reply: Reply, header: str) -> set[str]:
    return {name.strip().lower() for name in reply.headers.get(f"access-control-{header}", "").split(",")}


async def cors(web: Web, front: Front) -> Finding:
    wanted = web.visit.options.origin
    page = wanted or f"https://{STRANGER}"
    names = {"content-type", "mcp-protocol-version", *web.visit.options.headers}
    names |= _HEADERS_OF[front]
    asked = {"access-control-request-method": "POST", "access-control-request-headers": ",".join(sorted(names))}
    preflight = await web.fetch("OPTIONS", headers={"origin": page} | asked, anonymous=True)
    outcome, origins = failed if wanted else warning, {"*", page.lower()}
    if preflight.trouble:
        return not_made(f"The preflight got {describe(web.visit, preflight)}.")
    if preflight.status >= 300 or not _listed(preflight, "allow-origin") & origins:
        if not wanted:
            return passed("Pages of foreign origins cannot call it. If yours must, test it with --origin.")
        evidence = f"The preflight for {page} got HTTP {preflight.status}, and does not allow that origin."
        return failed(evidence, "server", "Answer OPTIONS without auth, with Access-Control-Allow-Origin.")
    allowed = _listed(preflight, "allow-headers")
    # The Fetch standard leaves Authorization out of the wildcard.
    if missing := (names & {"authorization"} if "*" in allowed else names) - allowed:
        listing = ", ".join(sorted(missing))
        return outcome(f"A page may not send {listing}.", "server", f"Add {listing} to Access-Control-Allow-Headers.")
    reply = await knock(web, front, extra={"origin": page})
    if not let_in(reply) or not _listed(reply, "allow-origin") & origins:
        evidence = f"The preflight allows {page}, but the request itself (HTTP {reply.status}) does not."
        return outcome(evidence, "server", "Allow the origin in the Origin check, and send one CORS header, not two.")
    if SESSION_HEADER in reply.headers and not _listed(reply, "expose-headers") & {"*", SESSION_HEADER}:
        fix = "Add Mcp-Session-Id to Access-Control-Expose-Headers."
        return outcome("A page cannot read Mcp-Session-Id, so its second request fails.", "server", fix)
    return passed(f"Pages of {wanted or 'any origin'} can call it.")
