"""Reads a host's own counts, to confirm that a measurement did what it claims."""

from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.workloads import WrongAnswer
from tests.support.client import Response
from tests.support.host import key_of

OPERATOR = "operator"


def total(host, name):
    response = Response("GET", f"{host.url}/metrics", headers=key_of(OPERATOR))
    page = response.text()
    confirm(response.status == 200, f"/metrics answered {response.status}: {page[:200]}")
    families = text_string_to_metric_families(page)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def confirm(holds, problem):
    if not holds:
        raise WrongAnswer(problem)
