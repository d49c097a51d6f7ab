"""What a check can find."""

from typing import Literal, NamedTuple

Status = Literal["passed", "warning", "failed", "not made"]
Layer = Literal["client", "dns", "network", "tls", "proxy", "auth", "server"]


class Finding(NamedTuple):
    status: Status
    evidence: str
    layer: Layer | None = None  # The likeliest one, which is not always certain.
    fix: str | None = None


def passed(evidence: str) -> Finding:
    return Finding("passed", evidence)


def warning(evidence: str, layer: Layer, fix: str) -> Finding:
    return Finding("warning", evidence, layer, fix)


def failed(evidence: str, layer: Layer, fix: str) -> Finding:
    return Finding("failed", evidence, layer, fix)


def not_made(reason: str) -> Finding:
    return Finding("not made", reason)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def some_of(problems: list[str], shown: int = 5) -> str:
    more = f" And {len(problems) - shown} more." if len(problems) > shown else ""
    return " ".join(problems[:shown]) + more
