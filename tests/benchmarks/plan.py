"""How long to measure, and what to leave out."""

from dataclasses import dataclass, replace

from tests.benchmarks import contenders
from tests.benchmarks.network import only_loopback
from tests.benchmarks.workloads import ERAS, WORKLOADS

CHOICES = {"server": contenders.NAMES, "workload": [workload.name for workload in WORKLOADS], "era": list(ERAS)}


@dataclass(frozen=True)
class Plan:
    only: frozenset[str]
    seed: int
    warm_up_seconds: float = 3
    round_seconds: float = 1.2
    rounds: int = 3
    # For what happens once in a client's life: connecting, and starting up.
    repeats: int = 9
    # For a difference of a few percent: many rounds, so short that both sides meet the same machine.
    short_rounds: int = 20
    short_round_seconds: float = 0.2
    # Of streams, or of sessions.
    crowd: int = 10_000
    chaos_seconds: float = 26
    soak_seconds: float = 600

    @classmethod
    def quick(cls, only, seed):
        lengths = {"warm_up_seconds": 0.3, "round_seconds": 0.4, "chaos_seconds": 13, "soak_seconds": 20}
        return cls(only, seed, **lengths, rounds=1, repeats=2, short_rounds=3, crowd=500)

    def wants(self, kind, name):
        """`--only` narrows just the kinds of thing that it names."""
        return name in self.only or self.only.isdisjoint(CHOICES[kind])

    @property
    def eras(self):
        return [era for era in ERAS if self.wants("era", era)]

    def in_era(self, era):
        return replace(self, only=(self.only - set(ERAS)) | {era})

    def among(self, candidates):
        safe = [candidate for candidate in candidates if candidate is not contenders.SUPERGATEWAY or only_loopback()]
        return [candidate for candidate in safe if self.wants("server", candidate.name)]


def interleaved(entries, rounds):
    """Every entry once a round, starting one further on each time, so that drift favours nobody."""
    for turn in range(rounds):
        for place in range(len(entries)):
            yield entries[(turn + place) % len(entries)]
