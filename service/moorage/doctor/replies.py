"""What came back for one request, on any transport, and the causes that look the same whatever was asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from moorage.doctor.findings import Finding, duration, failed
from moorage.doctor.visit import Visit
from moorage.protocol import wire
from moorage.protocol.wire import Json

READ_TIMEOUT_FIX = (
    "Raise the proxy's read timeout (nginx: `proxy_read_timeout 3600s;`) and any load balancer's idle timeout, "
    "or have the server send heartbeats more often than that (Moorage: MOORAGE_HEARTBEAT_SECONDS)."
)


@dataclass
class Reply:
    status: int = 0  # None came, or the transport has none.
    headers: Mapping[str, str] = field(default_factory=dict)
    content_type: str = ""
    answer: Json | None = None  # A JSON-RPC response, under whatever id.
    text: str = ""  # The body, where it is not a stream.
    trouble: Literal["silence", "cut", "unreadable"] | None = None
    detail: str = ""
    seconds: float = 0
    arrivals: list[float] = field(default_factory=list)  # When each event came, in seconds from the request.

    @property
    def result(self) -> Json | None:
        result = (self.answer or {}).get("result")
        return result if isinstance(result, dict) else None

    @property
    def error(self) -> Json:
        return wire.member(self.answer, "error")

    @property
    def is_answered(self) -> bool:
        """Whether the request reached something that speaks JSON-RPC, and was taken."""
        return self.answer is not None and self.status < 300

    @property
    def words(self) -> str:
        """What the server said about it."""
        if self.error:
            return str(self.error.get("message"))
        title = re.search(r"<title>([^<]{1,200})", self.text[:4096], re.IGNORECASE)
        return title[1] if title else self.text

    def is_like(self, other: "Reply") -> bool:
        challenges = (reply.headers.get("www-authenticate") for reply in (self, other))
        return (self.status, self.words) == (other.status, other.words) and len(set(challenges)) == 1


def describe(visit: Visit, reply: Reply, *, words: bool = True) -> str:
    """Completes "The request got ..."."""
    status = f"HTTP {reply.status}" if reply.status else ""
    if reply.trouble:
        what = {"silence": "no answer", "cut": "a connection that ended", "unreadable": "an unreadable answer"}
        detail = f" ({visit.quote(reply.detail)})" if reply.detail else ""
        return f"{status}{', then ' if status else ''}{what[reply.trouble]} after {duration(reply.seconds)}{detail}"
    if not words:
        return status
    code = reply.error.get("code")
    parts = [status, f"error {code}" if type(code) is int else "", visit.quote(reply.words) if reply.words else ""]
    return ", ".join(filter(None, parts)) or "an answer with neither a result nor an error"


def explain(visit: Visit, asked: str, reply: Reply) -> Finding:
    """Why a request that should have had a result did not."""
    evidence = f"{asked} got {describe(visit, reply)}."
    if reply.trouble == "silence":
        fix = (
            "The server takes the request and never answers. Read its log: it may be starting, stuck, or running "
            "blocking code on its event loop. If it is only slow, raise --timeout."
        )
        return failed(evidence, "server", fix)
    if not reply.error and (reply.status == 504 or (reply.trouble == "cut" and reply.status == 200)):
        return failed(evidence, "proxy", f"{READ_TIMEOUT_FIX} If the server crashed instead, its log will say.")
    if not reply.error and reply.status in (502, 503):
        fix = "The proxy cannot reach the server. Check that it runs, and the address in `proxy_pass`."
        return failed(evidence, "proxy", fix)
    if not reply.error and reply.status == 413:
        return failed(evidence, "proxy", "Raise the proxy's limit (nginx: `client_max_body_size 16m;`).")
    if reply.status in (401, 403):
        return failed(evidence, "auth", "Use a credential that is allowed to do this.")
    if reply.status == 429:
        return failed(evidence, "server", "Doctor sends about 60 requests. Wait, or raise this caller's rate limit.")
    return failed(evidence, "server", "Read the server's log for this request.")
