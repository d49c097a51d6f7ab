"""Small tools that need no workspace, for smoke tests and everyday sums."""

import operator
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal, NotRequired
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from mcp_types import CallToolResult
from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from moorage.builtin.budget import fit_text
from moorage.builtin.calculator import bounded, evaluate
from moorage.builtin.deadline import SECONDS, Deadline
from moorage.builtin.errors import Refusal
from moorage.builtin.tools.declare import Call, services_of
from moorage.builtin.tools.replies import reply

# Integers stay exact, and the schema stays one plain type.
Operand = Annotated[int | float, WithJsonSchema({"type": "number"})]


class Computed(TypedDict):
    result: Operand


def _computed(value: int | float) -> CallToolResult:
    return reply([str(value)], {"result": value})


async def add(a: Operand, b: Operand) -> Annotated[CallToolResult, Computed]:
    """Add two numbers."""
    return _computed(bounded(operator.add, a, b))


async def multiply(a: Operand, b: Operand) -> Annotated[CallToolResult, Computed]:
    """Multiply two numbers."""
    return _computed(bounded(operator.mul, a, b))


async def calculate(
    expression: Annotated[str, Field(max_length=1000, description="Such as 2^10 / (3 + sqrt(16)).")],
) -> Annotated[CallToolResult, Computed]:
    """Evaluate arithmetic: + - * / // % and ^ or ** for powers; pi, e and tau; sqrt, exp, log (natural, or with a base
    as second argument), log2, log10, trigonometry in radians, abs, round, floor, ceil, min, max, gcd and factorial.
    Integers are exact up to 1000 digits."""
    return _computed(evaluate(expression))


class Greeting(TypedDict):
    result: str


async def get_greeting(name: Annotated[str, Field(max_length=1000)]) -> Annotated[CallToolResult, Greeting]:
    """Greet someone by name. Useful to check that the connection works."""
    greeting = f"Hello, {name}!"
    return reply([greeting], {"result": greeting})


class Processed(TypedDict):
    result: NotRequired[str]
    characters: NotRequired[int]
    words: NotRequired[int]
    lines: NotRequired[int]
    bytes: NotRequired[int]
    notes: list[str]


async def process_text(
    call: Call,
    text: Annotated[str, Field(max_length=4_000_000)],
    operation: Literal["upper", "lower", "reverse", "count"],
) -> Annotated[CallToolResult, Processed]:
    """Change text to upper or lower case, reverse it, or count its characters, words, lines and UTF-8 bytes. A
    character is what a reader sees as one, so emoji and accents stay whole. Each Chinese character counts as a word."""
    processed = await services_of(call).on_file(lambda deadline: _process(text, operation, deadline))
    counts = "{characters} characters, {words} words, {lines} lines, {bytes} bytes"
    return reply([counts.format_map(processed) if operation == "count" else processed["result"]], processed)


def _process(text: str, operation: str, deadline: Deadline) -> Processed:
    import regex  # Slow to import, and only needed here: `re` has no grapheme clusters or scripts.

    def find(pattern: str) -> Iterator[str]:
        for match in regex.finditer(pattern, text, timeout=SECONDS):
            deadline.check()
            yield match[0]

    if operation == "count":
        unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}"
        words = (word for word in find(rf"[{unspaced}]|[^\s{unspaced}]+") if any(map(str.isalnum, word)))
        return Processed(
            characters=sum(1 for _ in find(r"\X")),
            words=sum(1 for _ in words),
            lines=len(text.splitlines()),
            bytes=len(text.encode()),
            notes=[],
        )
    if operation == "reverse":
        whole = "".join(reversed(list(find(r"\X"))))
    else:
        whole = text.upper() if operation == "upper" else text.lower()
    result = fit_text(whole)
    cut = f"Cut to {len(result)} of {len(whole)} code points. For the rest, send the text in smaller parts."
    return Processed(result=result, notes=[cut] if result != whole else [])


class Time(TypedDict):
    time: str
    timezone: str
    weekday: str
    unix: int


async def get_time(
    timezone: Annotated[str, Field(max_length=64, description="An IANA name, such as Asia/Shanghai.")] = "UTC",
) -> Annotated[CallToolResult, Time]:
    """Get the current date and time in a time zone, as ISO 8601 with its UTC offset."""
    try:
        now = datetime.now(ZoneInfo(timezone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Refusal(
            f"{timezone!r} is not a time zone. Use an IANA name with its capitals, such as Asia/Shanghai or UTC."
        ) from None
    time = Time(
        time=now.isoformat(timespec="seconds"), timezone=timezone, weekday=f"{now:%A}", unix=int(now.timestamp())
    )
    return reply(["{time} ({weekday}, {timezone})".format_map(time)], time)
