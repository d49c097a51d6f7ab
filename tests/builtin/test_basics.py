"""The small tools."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.builtin.calculator import evaluate
from moorage.builtin.errors import Refusal
from tests.support.values import seeded

FAMILY = "👨\u200d👩\u200d👧"


async def test_the_smoke_tests(workspace):
    assert await workspace.text("add", a=2, b=3) == "5"
    assert await workspace.call("add", a=2**60, b=1) == {"result": 2**60 + 1}
    assert await workspace.call("multiply", a=1.5, b=-4) == {"result": -6}
    assert "too large" in await workspace.refusal("multiply", a=1e308, b=10)
    assert "valid number" in await workspace.refusal("add", a="two", b=3)
    assert await workspace.text("get_greeting", name="世界") == "Hello, 世界!"
    assert await workspace.text("calculate", expression="2^3") == "8"


@pytest.mark.parametrize(
    ("text", "operation", "expected"),
    [
        ("straße 你好", "upper", "STRASSE 你好"),
        ("ÉA你好", "lower", "éa你好"),
        (f"你好{FAMILY}🇨🇳e\u0301👍🏽", "reverse", f"👍🏽e\u0301🇨🇳{FAMILY}好你"),
        (f"你好。it's ok {FAMILY}\nbye", "count", "16 characters, 5 words, 2 lines, 39 bytes"),
        ("", "count", "0 characters, 0 words, 0 lines, 0 bytes"),
    ],
)
async def test_text_is_processed_by_whole_characters(workspace, text, operation, expected):
    assert await workspace.text("process_text", text=text, operation=operation) == expected


async def test_a_long_text_is_cut_and_says_so(workspace):
    assert "of 100000 code points" in await workspace.text("process_text", text="好" * 100_000, operation="upper")


async def test_the_time_is_now_in_the_zone_asked_for(workspace):
    before = datetime.now(UTC).replace(microsecond=0)
    told = datetime.fromisoformat((await workspace.call("get_time", timezone="Asia/Kathmandu"))["time"])
    assert before <= told <= datetime.now(UTC)
    assert told.utcoffset() == timedelta(hours=5, minutes=45)
    assert (await workspace.call("get_time"))["time"].endswith("+00:00")
    for zone in ("Mars/Base", "../zone", "Asia", "", "zone.tab"):
        assert "Use an IANA name" in await workspace.refusal("get_time", timezone=zone)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2^3 * 2", 17),
        ("2^3^2", 512),
        ("-2^2", -4),
        ("2^-1", 0.5),
        (" 7 // 2\n + 7 % 2 ", 4),
        ("sqrt(16) + log(8, 2) + max(1, 2)", 9),
        ("round(pi, 2)", 3.14),
        ("factorial(20)", math.factorial(20)),
        ("6 ÷ 4", 1.5),
        ("1^(10^999) + round(5, -10^999)", 1),
    ],
)
def test_arithmetic(expression, expected):
    assert evaluate(expression) == expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("999999**999999", "too large"),
        ("9^9^9^9", "too large"),
        ("factorial(10^9)", "too large"),
        ("10^999 * 10^999", "too large"),
        ("1e999", "too large"),
        ("1/0", "divides by zero"),
        ("(-8)^0.5", "not defined"),
        ("sqrt(1, 2)", "not defined"),
        ("2 +", "not valid"),
        ("1,000", "without separators"),
        ("1 << 99", "Cannot compute"),
        ("open(1)", "Cannot compute"),
        ("pi.real", "Cannot compute"),
        ("True + 1", "Cannot compute"),
        ("'a' * 9", "only arithmetic"),
        ("-" * 999 + "1", "too deeply"),
    ],
)
def test_what_cannot_be_computed_is_refused_with_the_cause(expression, cause):
    with pytest.raises(Refusal, match=cause):
        evaluate(expression)


TOKENS = [*"+-*/^%(),", "0", "9", "999", "1e300", ".5", "pi", "sqrt(", "factorial(", "round(", "pow(", "min(", "log("]


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=10).map(" ".join))
def test_any_expression_gives_a_bounded_number_or_a_refusal(expression):
    try:
        value = evaluate(expression)
    except Refusal:
        return
    assert abs(value) < 10**1000
