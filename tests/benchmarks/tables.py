"""Prints samples as Markdown tables: medians, and each peer's cost as a multiple of Moorage's."""

from dataclasses import dataclass, field
from statistics import median

CPU, WALL, P99 = "CPU µs per call", "ms to first answer", "p99, ms"


@dataclass
class Row:
    title: str
    samples: list[dict[str, float]] = field(default_factory=list)
    # Why there are no figures.
    failure: str = ""

    @property
    def is_ours(self):
        return self.title.startswith("Moorage")

    def median(self, column):
        return median(sample[column] for sample in self.samples)


def call_costs(calls, cpu_seconds, burst, processes):
    return {
        "Calls per CPU-second": calls / cpu_seconds,
        CPU: cpu_seconds / calls * 1e6,
        "Calls per second": calls / burst.seconds,
        "p50, ms": burst.p50_ms,
        P99: burst.p99_ms,
        "RSS, MB": processes.rss_mb(),
        "Worker's peak RSS, MB": processes.worker_peak_mb(),
    }


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_cells(title, heads, rows, *notes):
    table = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows] if rows else []
    lines = [f"\n### {title}\n", *(f"| {' | '.join(cells)} |" for cells in table), *(f"\n{note}" for note in notes)]
    print("\n".join(lines), flush=True)


def print_table(title, rows, cost, *notes):
    """`cost` names the column that is compared. Its range over the rounds shows how far to trust the ratio."""
    measured = [row for row in rows if not row.failure]
    columns = list(measured[0].samples[0]) if measured else []
    ours = [row for row in measured if row.is_ours]
    table = []
    for row in measured:
        costs = [sample[cost] for sample in row.samples]
        lead = "" if row in ours else " / ".join(f"{row.median(cost) / each.median(cost):.2f}x" for each in ours)
        medians = [figure(row.median(column)) for column in columns]
        table.append([row.title, *medians, f"{figure(min(costs))} to {figure(max(costs))}", lead])
    failures = [f"{row.title} gave no right answer: `{row.failure[:160]}`" for row in rows if row.failure]
    print_cells(title, ["Server", *columns, f"{cost}, range", "Moorage's lead"], table, *failures, *notes)
