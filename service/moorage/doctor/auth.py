"""Whether the credentials arrive and are accepted, and whether a client could find out how to get some."""

import re

from yarl import URL

from moorage.doctor.findings import Finding, failed, not_made, passed, warning
from moorage.doctor.replies import Reply, describe
from moorage.doctor.visit import Visit
from moorage.doctor.web import Web, object_in

WELL_KNOWN = "/.well-known/oauth-protected-resource"
REFUSALS = (401, 403)
_SEND = "--header 'Authorization: Bearer KEY'"


def _parameter(reply: Reply, name: str) -> str | None:
    found = re.search(rf'\b{name}=(?:"([^"]*)"|([^\s,]+))', reply.headers.get("www-authenticate", ""))
    return found and (found[1] or found[2])


def credentials(visit: Visit, reply: Reply, anonymous: Reply) -> Finding:
    """`anonymous` is the reply to the same request without the user's headers."""
    names = ", ".join(visit.options.headers)
    if reply.status not in REFUSALS:
        if anonymous.status in REFUSALS:
            return passed(f"Accepted with {names}, and refused with HTTP {anonymous.status} without.")
        if names and anonymous.status != reply.status:
            return passed(f"Accepted with {names}. Without, it got {describe(visit, anonymous)}.")
        return passed("It asks for no credentials: anyone who can reach it is let in.")
    evidence = f"The request got {describe(visit, reply)}."
    if reply.status == 403:
        if _parameter(reply, "error") == "insufficient_scope":
            scope = visit.quote(_parameter(reply, "scope") or "that the server needs")
            return failed(
                f"{evidence} The token is valid, but lacks a scope.", "auth", f"Get one with the scope {scope}."
            )
        if reply.is_like(anonymous):
            fix = "Look for a firewall or an address rule (nginx: `deny`). A server that wants credentials says 401."
            return failed(f"{evidence} It is refused alike whoever asks.", "proxy", fix)
        return failed(f"{evidence} The caller is known, and not allowed here.", "auth", "Grant this caller access.")
    if not names:
        return failed(f"{evidence} No credentials were given.", "client", f"Add {_SEND}.")
    if not reply.is_like(anonymous):
        return failed(f"{evidence} The credential arrived, and was refused.", "auth", "Use a current key or token.")
    return _unnoticed(visit, reply, f"{evidence} A request without {names} gets the very same answer")


def _unnoticed(visit: Visit, reply: Reply, evidence: str) -> Finding:
    headers = visit.options.headers
    if " " not in headers.get("authorization", " "):
        return failed(f"{evidence}, and Authorization has only one word.", "client", f"Send {_SEND}.")
    if any("_" in name for name in headers):
        fix = "nginx drops headers with _ in their names, unless it has `underscores_in_headers on;`."
        return failed(f"{evidence}.", "proxy", fix)
    if not headers.keys() & {"authorization", "x-api-key"}:
        return failed(f"{evidence}.", "client", f"The server may not read that header. Try {_SEND}.")
    name = "Authorization" if "authorization" in headers else "X-API-Key"
    forward = (
        f'Have the proxy pass it on. In nginx, remove `proxy_set_header {name} "";`, '
        f"or add `proxy_set_header {name} $http_{name.lower().replace('-', '_')};`."
    )
    # RFC 6750, 3.1: a challenge has no error code only when the request had no token.
    if reply.headers.get("www-authenticate", "").lower().startswith("bearer") and not _parameter(reply, "error"):
        return failed(f"{evidence}, so the header is stripped on the way.", "proxy", forward)
    fix = f"Check the credential, then compare with --direct. If it works there: {forward}"
    return failed(f"{evidence}: either the credential is wrong, or the header is stripped on the way.", "auth", fix)


async def oauth(web: Web, anonymous: Reply) -> Finding:
    """The protected resource metadata of RFC 9728."""
    visit = web.visit
    if anonymous.status != 401:
        return not_made("A request without credentials gets no 401.")
    if named := _parameter(anonymous, "resource_metadata"):
        url = web.resolve(named)
        if url is None or not web.is_ours(url):
            fix = "If that is an inner address, give the server its public one (Moorage: MOORAGE_PUBLIC_URL)."
            evidence = f"The 401 puts its metadata at {visit.quote(named)}: another origin, so it was not read."
            return warning(evidence, "server", fix)
        return _metadata(web, url, await web.fetch("GET", url, anonymous=True))
    for path in dict.fromkeys([WELL_KNOWN + web.url.path.rstrip("/"), WELL_KNOWN]):
        url = web.url.with_path(path)
        reply = await web.fetch("GET", url, anonymous=True)
        if reply.status == 200 and reply.content_type == "application/json":
            return _metadata(web, url, reply)
    return not_made("It offers no OAuth metadata, so each client must be given a key.")


def _metadata(web: Web, url: URL, reply: Reply) -> Finding:
    visit, where = web.visit, web.visit.show(url)
    document = object_in(reply.text.encode())
    if reply.status != 200 or not document:
        fix = f"Have the proxy pass {WELL_KNOWN} and all below it to the server, without auth."
        return failed(f"{where}, which the 401 names, got {describe(visit, reply)}.", "proxy", fix)
    resource = web.resolve(str(document.get("resource"))) if document.get("resource") else None
    if not (resource and web.is_ours(resource) and f"{web.url.path}/".startswith(resource.path.rstrip("/") + "/")):
        evidence = f"{where} describes {visit.quote(document.get('resource'))}, not this URL. Clients refuse that."
        return failed(evidence, "server", "Give the server its public URL (Moorage: MOORAGE_PUBLIC_URL).")
    issuers = document.get("authorization_servers")
    if not (isinstance(issuers, list) and issuers):
        return failed(f"{where} names no authorization server.", "server", "List one in `authorization_servers`.")
    return passed(f"{where} describes this URL, and names the issuer {visit.quote(issuers[0])}.")
