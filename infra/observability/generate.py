"""Writes the files that follow from source: Grafana's dashboards, and the table of metrics in the docs."""

import json
import re
from pathlib import Path

from infra.observability import dashboards
from moorage.telemetry import metrics
from moorage.telemetry.prometheus import name_of

HERE = Path(__file__).parent
MANUAL = HERE.parents[1] / "docs/observability.md"
_TABLE = re.compile(r"(?m)^\| Metric \|.*\n(\|.*\n)*")


def metrics_table():
    lines = ["| Metric | In Prometheus | Kind | Labels | Meaning |", "|---|---|---|---|---|"]
    for metric in metrics.ALL.values():
        labels = ", ".join(f"`{label}`" for label in metric.labels)
        lines.append(f"| `{metric.name}` | `{name_of(metric)}` | {metric.kind} | {labels} | {metric.about} |")
    return "\n".join(lines) + "\n"


def files():
    """What each file should hold."""
    manual, tables = _TABLE.subn(lambda _: metrics_table(), MANUAL.read_text())
    if tables != 1:
        raise SystemExit(f'{MANUAL} must have one table whose first heading is "Metric".')
    folder = HERE / "grafana/dashboards"
    boards = {folder / f"{name}.json": json.dumps(board, indent=2) + "\n" for name, board in dashboards.ALL.items()}
    return boards | {MANUAL: manual}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
