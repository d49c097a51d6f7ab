"""Keeps replies small, and lets a caller continue where one was cut."""

import json
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from moorage.builtin.errors import Refusal

BUDGET = 24_000
"""Bytes of JSON for the part of a reply that grows with the workspace: about 6,000 tokens."""

_CURSOR = "after:"

T = TypeVar("T")


def size_of(value: object) -> int:
    return len(msgspec.json.encode(value))


def fit(items: Sequence[T], budget: int = BUDGET) -> list[T]:
    """The longest start of `items` within the budget. It has at least one, so that paging always advances."""
    for count, item in enumerate(items):
        budget -= size_of(item) + 1
        if budget < 0:
            return list(items[: max(count, 1)])
    return list(items)


def fit_text(text: str) -> str:
    """The start of `text` that is within the budget."""
    text = text[:BUDGET]
    while (size := size_of(text)) > BUDGET:
        text = text[: len(text) * BUDGET // size]
    return text


def cursor_after(path: str, line: int = 0) -> str:
    """A cursor names a place, not a count: any worker can continue from it, and new files shift nothing."""
    return f"{_CURSOR}{line}:{path}"


def place_of(cursor: str | None) -> tuple[str, int]:
    if not cursor:
        return "", 0
    line, _, path = cursor.removeprefix(_CURSOR).partition(":")
    if not (cursor.startswith(_CURSOR) and line.isdecimal() and len(line) < 20 and path):
        raise Refusal("The cursor is not one of ours. Pass nextCursor from the last reply as it is, or leave it out.")
    return path, int(line)


def how_to_continue(cursor: str) -> str:
    return f"For the rest, repeat the call with cursor={json.dumps(cursor, ensure_ascii=False)}"
