"""The benchmark counts a call only if its answer is right."""

import dataclasses
import shutil

import pytest

from tests.benchmarks.contenders import MOORAGE
from tests.benchmarks.load import Caller
from tests.benchmarks.workloads import ERAS, LARGE, PROGRESS, TINY, WrongAnswer, text
from tests.support.node import require_node

pytestmark = pytest.mark.skipif(not shutil.which("wrk"), reason="Needs wrk on PATH.")

WRONG = {
    "another call's answer": dataclasses.replace(TINY, expected=text("@ID@")),
    "an error": dataclasses.replace(TINY, params={"name": "absent"}),
    "a lost event": dataclasses.replace(PROGRESS, markers=1001),
}


@pytest.fixture(scope="module")
def port():
    require_node()
    with MOORAGE.start(wide=False) as running:
        yield running.port


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("workload", [TINY, LARGE, PROGRESS], ids=lambda workload: workload.name)
def test_right_answers_are_timed(port, era, workload):
    burst = Caller(port, era).burst(workload, calls=5, connections=2)
    assert 0 < burst.p50_ms <= burst.p99_ms


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_ends_the_measurement(port, fault):
    caller = Caller(port, ERAS[0])
    with pytest.raises(WrongAnswer, match=r"HTTP 200|1000 of 1001"):
        caller.burst(WRONG[fault], calls=5, connections=2)
    with pytest.raises(WrongAnswer):
        caller.call(WRONG[fault])
