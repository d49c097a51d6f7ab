"""Prints samples as Markdown tables: medians, and each peer's cost as a multiple of Moorage's."""

from dataclasses import dataclass, field
from statistics import median

CPU, WALL = "CPU µs per call", "ms to first answer"


@dataclass
class Row:
    title: str
    samples: list[dict[str, float]] = field(default_factory=list)
    # Why there are no figures.
    failure: str = ""

    def median(self, column):
        return median(sample[column] for sample in self.samples)


def call_costs(calls, cpu_seconds, seconds, p50_ms, p99_ms, rss_mb):
    return {
        "Calls per CPU-second": calls / cpu_seconds,
        CPU: cpu_seconds / calls * 1e6,
        "Calls per second": calls / seconds,
        "p50, ms": p50_ms,
        "p99, ms": p99_ms,
        "RSS, MB": rss_mb,
    }


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title, rows, cost):
    """`cost` names the column that is compared. Its range over the rounds shows how far to trust the ratio."""
    measured = [row for row in rows if not row.failure]
    lines = [f"\n### {title}\n"]
    if measured:
        columns = list(measured[0].samples[0])
        ours = next((row.median(cost) for row in measured if row.title == "Moorage"), None)
        table = [["Server", *columns, f"{cost}, range", "Moorage's lead"], ["---", *["--:"] * (len(columns) + 2)]]
        for row in measured:
            costs = [sample[cost] for sample in row.samples]
            lead = f"{row.median(cost) / ours:.2f}x" if ours and row.title != "Moorage" else ""
            medians = [figure(row.median(column)) for column in columns]
            table.append([row.title, *medians, f"{figure(min(costs))} to {figure(max(costs))}", lead])
        lines += [f"| {' | '.join(cells)} |" for cells in table]
    lines += [f"\n{row.title} gave no right answer: `{row.failure[:160]}`" for row in rows if row.failure]
    print("\n".join(lines), flush=True)
