"""Holds what each caller saw against what the tool wrote down."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

RIGHT, RESUMED = "The right result", "The right result, after resuming"


@dataclass
class Record:
    label: str
    # The tool waits for this file, and notes each run beside it.
    gate: Path
    phase: str
    lane: str
    began: float
    outcome: str = ""
    # Why the outcome is neither one right result nor one explicit error.
    fault: str = ""

    @property
    def is_right(self):
        return self.outcome in (RIGHT, RESUMED) and not self.fault

    def runs(self):
        ledger = Path(f"{self.gate}.ledger")
        return ledger.read_text().splitlines().count(self.label) if ledger.exists() else 0

    def problem(self, lossless):
        runs = self.runs()
        if self.fault:
            return f"{self.fault} (runs: {runs})"
        if runs > 1:
            return f"It ran {runs} times"
        if self.is_right and not runs:
            return "It has a result but never ran"
        if lossless and runs and not self.is_right:
            return f"It ran and was lost: {self.outcome}"
        return None


def problems(records, phases, lossless):
    """In the phase `lossless`, a call that reached its tool must also bring its result back."""
    found = [
        f"{record.label} ({record.lane}, {record.phase}, at {record.began:.3f}): {problem}"
        for record in records
        if (problem := record.problem(record.phase == lossless))
    ]
    # A host that refused everything would otherwise pass.
    served = {(record.phase, record.lane) for record in records if record.is_right}
    lanes = sorted({record.lane for record in records})
    return found + [f"No result: {lane}, {phase}" for phase in phases for lane in lanes if (phase, lane) not in served]


def tally(records, phases, lossless):
    """Rows of a table, with a column for each phase."""

    def kind(record):
        if record.problem(record.phase == lossless):
            return "**Unaccounted for**"
        return (
            record.outcome
            if record.is_right
            else f"{record.outcome}; the tool {'ran' if record.runs() else 'did not run'}"
        )

    counts = Counter((kind(record), record.phase) for record in records)
    kinds = [RIGHT, RESUMED, "**Unaccounted for**"]
    kinds[2:2] = sorted({name for name, _ in counts} - set(kinds))
    return [[name, *(f"{counts[name, phase]:,}" for phase in phases)] for name in kinds]
