"""The report, for a person or a program, and what a direct visit adds to it."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator

import click

from moorage.doctor.findings import Finding
from moorage.doctor.visit import Visit
from moorage.protocol.wire import Json

_LABELS = {"passed": ("ok", "green"), "warning": ("warning", "yellow"), "failed": ("FAILED", "red")}
# They concern the address, and so differ between two addresses with no proxy to blame.
_OF_THE_ADDRESS = ("dns", "tcp", "tls")
_INDENT = " " * 22


def compare(visit: Visit, direct: Visit) -> list[Json]:
    """The checks that tell the proxy from the server. Corrects the layer of each that only the proxy fails."""
    differences = []
    for (check, through), without in zip(visit.findings().items(), direct.findings().values(), strict=True):
        statuses = through.status, without.status
        if check in _OF_THE_ADDRESS or "not made" in statuses or statuses in (("passed",) * 2, ("warning",) * 2):
            continue
        if without.status == "passed" or statuses == ("failed", "warning"):
            verdict = "It works without the proxy, so the proxy is the cause."
            visit.note(check, through._replace(layer="proxy"))
        elif statuses == ("failed", "failed"):
            verdict = "It fails without the proxy too, so the proxy is not the cause."
        else:
            verdict = "It is worse without the proxy."
        differences.append({"check": check, "status": through.status, "direct": without.status, "verdict": verdict})
    return differences


def as_json(visit: Visit) -> Json:
    return {
        "target": visit.target,
        "ok": not visit.failures,
        "milliseconds": {name: round(seconds * 1000, 2) for name, seconds in visit.timings.items()},
        "checks": [{"name": check, **finding._asdict()} for check, finding in visit.findings().items()],
    }


def as_text(visit: Visit) -> Iterator[str]:
    yield click.style(_printable(visit.target), bold=True)
    findings = visit.findings()
    for check, finding in findings.items():
        yield from _lines(check, finding)
    counts = Counter(finding.status for finding in findings.values())
    yield ", ".join(f"{status}: {counts[status]}" for status in ("failed", "warning", "passed", "not made"))


def differences_as_text(differences: list[Json]) -> Iterator[str]:
    yield click.style("Through the proxy, and direct", bold=True)
    for row in differences:
        yield f"  {row['check']}: {row['status']}, and {row['direct']}. {row['verdict']}"
    if not differences:
        yield "  No check above TLS that was made on both differs."


def _lines(check: str, finding: Finding) -> Iterator[str]:
    label, colour = _LABELS.get(finding.status, (finding.status, None))
    yield f"  {click.style(f'{label:8}', fg=colour)} {check:10} {_wrapped(finding.evidence)}"
    if finding.fix:
        yield f"{_INDENT}Likely layer: {finding.layer}"
        yield _INDENT + _wrapped(f"Fix: {finding.fix}")


def _wrapped(text: str) -> str:
    """A pipe gets whole lines, which can be searched."""
    columns = shutil.get_terminal_size((0, 0)).columns
    if columns < 2 * len(_INDENT):
        return _printable(text)
    lines = textwrap.wrap(_printable(text), columns - len(_INDENT), break_long_words=False, break_on_hyphens=False)
    return f"\n{_INDENT}".join(lines)


def _printable(text: str) -> str:
    """A control character could move the cursor, and so rewrite the report."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
