"""Errors that the host makes, as opposed to those of a hosted server, which pass through untouched."""

import time
from typing import Any

from moorage import __version__
from moorage.telemetry.metrics import count_refusal

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800

# Our own codes are this plus an HTTP status, which keeps them out of the range that JSON-RPC reserves.
OWN_CODES = 10_000


class StartError(Exception):
    """Something that the operator must fix. The message says what and how, so no stack trace is shown."""


class HostError(Exception):
    """A request that we refuse, or a call that we end. The message names the cause and the fix."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: int | None = None,
        data: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = OWN_CODES + status if code is None else code
        self.data = data or {}
        self.headers = headers or {}

    def render(self, request_id: str, started: float, trace_id: str = "") -> dict[str, Any]:
        """For sending, which is when a refusal is counted."""
        count_refusal(self.code - OWN_CODES, str(self))
        elapsed_ms = round((time.monotonic() - started) * 1000, 1)
        about = {"layer": "moorage", "version": __version__, "requestId": request_id, "elapsedMs": elapsed_ms}
        about |= {"traceId": trace_id} if trace_id else {}
        return {"code": self.code, "message": str(self), "data": self.data | about}


def busy(message: str, *, status: int = 503, retry_after: int = 1) -> HostError:
    """A refusal of work that has not started, and so is safe to send again."""
    return HostError(status, message, data={"retryable": True}, headers={"retry-after": str(retry_after)})


def failed(status: int, message: str) -> HostError:
    """The end of a call that may have run. It travels as a 200, so that no proxy or client repeats the call."""
    return HostError(200, message, code=OWN_CODES + status)


def our_fault() -> HostError:
    problem = "Moorage failed on this request. Its log has the details, under this request id."
    return HostError(500, problem, code=INTERNAL_ERROR)


def cancelled() -> HostError:
    return HostError(200, "The request was cancelled.", code=REQUEST_CANCELLED)


def quoted(text: object, limit: int = 100) -> str:
    """Somebody else's text, made short and printable for a message of ours."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "…")
