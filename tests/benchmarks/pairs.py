"""What one difference between two servers adds to a call, when that is only a few percent."""

from dataclasses import dataclass
from math import sqrt
from statistics import stdev

from tests.benchmarks.plan import interleaved
from tests.benchmarks.tables import CPU, figure, print_cells
from tests.benchmarks.throughput import Entry
from tests.benchmarks.workloads import TINY, WrongAnswer

METHOD = (
    "Each figure is a server's CPU over the whole comparison, divided by its calls, so that work which it puts off "
    "until between rounds counts. The margin is two standard errors of the rounds' ratios."
)


@dataclass
class Difference:
    without_us: float
    with_us: float
    margin: float
    # That each side was sent, warming up included.
    calls: list[int]

    def cells(self):
        added = self.with_us / self.without_us - 1
        return [figure(self.without_us), figure(self.with_us), f"{added:+.1%}", f"±{self.margin:.1%}"]


def difference(plan, contender, servers, era, rounds, workloads=(TINY, TINY)):
    """`servers` are two running ones: without the thing, and with it. Each is given one of `workloads`."""
    entries = [Entry(contender, running, workload, era) for running, workload in zip(servers, workloads, strict=True)]
    for entry in entries:
        entry.warm_up(plan.warm_up_seconds / 3)
    before = [
        (running.processes.cpu_seconds(), entry.caller.calls) for running, entry in zip(servers, entries, strict=True)
    ]
    for entry in interleaved(entries, rounds):
        entry.measure(plan.short_round_seconds)
    costs = []
    for running, entry, (seconds, calls) in zip(servers, entries, before, strict=True):
        if entry.row.failure:
            raise WrongAnswer(entry.row.failure)
        costs.append((running.processes.cpu_seconds() - seconds) / (entry.caller.calls - calls) * 1e6)
    ratios = [other[CPU] / one[CPU] for one, other in zip(*(entry.row.samples for entry in entries), strict=True)]
    return Difference(*costs, 2 * stdev(ratios) / sqrt(rounds), [entry.caller.calls for entry in entries])


def print_differences(title, rows, *notes):
    """A row is a title, a Difference and a target."""
    heads = ["", "CPU µs per call, without", "With", "Added", "Margin", "Target"]
    print_cells(title, heads, [[name, *found.cells(), target] for name, found, target in rows], METHOD, *notes)
