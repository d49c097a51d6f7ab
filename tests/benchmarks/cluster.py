"""The group `cluster`: the price of many clients, and of more than one worker."""

from tests.benchmarks.crowds import measure_crowds
from tests.benchmarks.forwarding import measure_forwarding


def cluster_group(plan):
    if plan.wants("server", "moorage"):
        measure_crowds(plan)
        measure_forwarding(plan)
