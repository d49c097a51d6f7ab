"""The chaos run fails on each way that a call can go missing."""

import pytest

from tests.benchmarks.ledger import RIGHT, Record, problems
from tests.benchmarks.witness import STEPS, Unaccounted, judge


def events(*steps):
    return [{"method": "notifications/progress", "params": {"progress": step}} for step in steps]


def result(text="mine", call_id=1):
    return {"id": call_id, "result": {"content": [{"type": "text", "text": text}]}}


UNACCOUNTED = {
    "a clean end with no reply": events(1, 2),
    "another call's result": [*events(*STEPS), result("theirs")],
    "another call's id": [*events(*STEPS), result(call_id=2)],
    "two results": [*events(*STEPS), result(), result()],
    "a repeated event": [*events(1, 2, 2, 3, 4), result()],
    "a lost event": [*events(1, 2, 3), result()],
}


@pytest.mark.parametrize("heard", UNACCOUNTED)
def test_only_one_right_result_or_one_error_is_accepted(heard):
    assert judge(1, "mine", [*events(*STEPS), result()], "answered") == RIGHT
    assert judge(1, "mine", events(1, 2), "reset") == "A broken connection"
    with pytest.raises(Unaccounted):
        judge(1, "mine", UNACCOUNTED[heard], "clean")


@pytest.mark.parametrize(
    ("outcome", "runs", "lossless", "problem"),
    [
        (RIGHT, 2, None, "ran 2 times"),
        (RIGHT, 0, None, "never ran"),
        ("HTTP 503", 1, "reloads", "ran and was lost"),
        ("HTTP 503", 0, "reloads", "No result"),
    ],
)
def test_the_ledger_overrules_the_caller(tmp_path, outcome, runs, lossless, problem):
    (tmp_path / "gate.ledger").write_text("mine\n" * runs)
    record = Record("mine", tmp_path / "gate", "reloads", "lane", 0, outcome)
    assert problem in problems([record], ["reloads"], lossless)[0]
