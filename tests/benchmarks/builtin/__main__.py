"""Measures the built-in server beside its peers, through MCP, and prints Markdown tables."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.builtin.install import install_peers
from tests.benchmarks.builtin.trees import generate
from tests.benchmarks.builtin.trials import CALLS_PER_SECOND, over_stdio, percentile, project_analysis
from tests.benchmarks.tables import figure
from tests.support.node import NodeUnavailable

MAX_P99_MS = 50


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_comparison(row):
    lead = row.theirs_ms / row.ours_ms
    goal = f"{row.goal:g}x" if row.goal >= 1 else f"within {1 / row.goal:g}x"
    times = figure(row.ours_ms), row.peer, figure(row.theirs_ms)
    print_row(row.title, *times, f"{figure(lead)}x", goal, "yes" if lead >= row.goal else "**no**")


def measure(count, slow_rounds, rounds, show_waits):
    with tempfile.TemporaryDirectory(prefix="moorage-tree-") as folder:
        tree = generate(Path(folder).resolve(), count)
        print(f"\n### Built-in server: {len(tree.files):,} files\n")
        print_row("Operation", "Moorage, ms", "Peer", "Peer, ms", "Moorage's lead", "Goal", "Met")
        print_row("---", "--:", "---", "--:", "--:", "---", "---")
        for row in over_stdio(tree, slow_rounds, rounds):
            print_comparison(row)
        row, waits = project_analysis(tree, rounds)
        print_comparison(row)
    if show_waits:
        print(f"\nOther calls, each {CALLS_PER_SECOND} times a second, during the first `analyze_project`:\n")
        print_row("Tool", "Calls", "p50, ms", "p99, ms", f"p99 under {MAX_P99_MS} ms")
        print_row("---", "--:", "--:", "--:", "---")
        for tool, samples in waits.items():
            p50, p99 = percentile(samples, 50), percentile(samples, 99)
            print_row(f"`{tool}`", str(len(samples)), figure(p50), figure(p99), "yes" if p99 < MAX_P99_MS else "**no**")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.builtin", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small tree and few rounds: shows that it works")
    arguments = parser.parse_args()
    try:
        install_peers()
    except NodeUnavailable as reason:
        sys.exit(str(reason))
    print(
        "Wall time, as the median of alternating calls after a warm-up, with every answer checked. `analyze_project` "
        "goes through `moorage serve` with one worker, and the rest through `moorage stdio`."
    )
    if arguments.quick:
        measure(500, slow_rounds=3, rounds=5, show_waits=True)
    else:
        measure(500, slow_rounds=41, rounds=101, show_waits=False)
        measure(50_000, slow_rounds=3, rounds=9, show_waits=True)


if __name__ == "__main__":
    main()
