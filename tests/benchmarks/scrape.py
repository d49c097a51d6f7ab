"""Reads a host's own counts, to confirm that a measurement did what it claims."""

from tests.benchmarks.workloads import WrongAnswer
from tests.support.host import key_of
from tests.telemetry.collector import Scrape

OPERATOR = "operator"


def total(host, name):
    scrape = Scrape(host, key_of(OPERATOR))
    confirm(scrape.text.startswith("# HELP"), f"/metrics answered: {scrape.text[:200]}")
    return scrape.total(name)


def confirm(holds, problem):
    if not holds:
        raise WrongAnswer(problem)
