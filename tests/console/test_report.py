"""The console's arithmetic, on plain values."""

from bisect import bisect_left

import pytest

from moorage.console.report import MAX_TOOLS, report
from moorage.console.tally import Tally, quantile
from moorage.telemetry import metrics
from moorage.telemetry.snapshots import Snapshot


def histogram(*durations):
    row = [0] * (len(metrics.SECONDS) + 1)
    for seconds in durations:
        row[bisect_left(metrics.SECONDS, seconds)] += 1
    return [*row, sum(durations)]


def calls(*series):
    """Each series is a method, a tool, an error and the durations."""
    return {metrics.call_duration.name: {("s", "sse", *key): histogram(*taken) for *key, taken in series}}


def reported(values, history=(), now=1000):
    return report(Snapshot(values), list(history), now=now, base_url="", needs_key=False, call_timeout=300)


@pytest.mark.parametrize(
    ("share", "durations", "expected"),
    [(0.5, [], None), (0.5, [0.21] * 4, 0.225), (0.99, [0.001] * 98 + [4, 4], 4), (0.5, [9999], 300)],
)
def test_quantiles_are_interpolated_within_a_bucket(share, durations, expected):
    assert quantile(share, histogram(*durations)) == pytest.approx(expected)


@pytest.mark.parametrize(("slowest", "advised"), [(0.1, 5), (4, 10), (25, 60), (299, 600)])
def test_the_timeout_is_at_least_twice_the_slowest_p99(slowest, advised):
    values = calls(("tools/call", "quick", "", [0.001] * 9), ("tools/call", "slow", "", [slowest]))
    timeout = reported(values)["timeout"]
    assert (timeout["tool"]["name"], timeout["advised"]) == ("slow", advised)


def test_neither_a_cancellation_nor_a_declined_discovery_is_an_error():
    outcomes = [("tools/call", "t", error, [1]) for error in ("", "-32800", "tool_error", "10504")]
    values = calls(*outcomes, ("server/discover", "", "-32601", [1]))
    shown = reported(values, [Tally.of({}, 940)])
    assert [(tool["calls"], tool["errors"]) for tool in shown["tools"]] == [(4, 2)]
    assert (shown["minute"]["per_minute"]["calls"], shown["minute"]["per_minute"]["errors"]) == (4, 2)


def test_each_step_of_the_history_shows_only_its_own_calls():
    slow, both = calls(("ping", "", "", [4])), calls(("ping", "", "", [4, 0.21, 0.21]))
    history = [Tally.of(values, 980 + 5 * step) for step, values in enumerate([{}, slow, both, both])]
    steps = reported(both, history)["history"]
    assert [step["latency"]["p50"] for step in steps] == pytest.approx([4, 0.225, None])
    assert [step["per_minute"]["calls"] for step in steps] == [12, 24, 0]


def test_a_rare_tool_that_is_left_out_of_the_table_still_sets_the_timeout():
    common = [("tools/call", f"tool{number}", "", [0.1, 0.1]) for number in range(MAX_TOOLS)]
    shown = reported(calls(*common, ("tools/call", "rare", "", [20])))
    assert (len(shown["tools"]), shown["tools_left_out"], shown["timeout"]["tool"]["name"]) == (MAX_TOOLS, 1, "rare")
