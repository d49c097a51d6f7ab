"""Judges a function's measurements."""

from moorage.builtin.analysis.model import Definition, Measured

# A measurement, the highest value that passes without comment, and what to do above it.
_LIMITS = (
    ("cyclomatic", 10, "split it, or replace branches with a lookup table"),
    ("cognitive", 15, "move inner blocks and long conditions into named functions"),
    ("nesting", 4, "flatten it with early returns"),
    ("length", 80, "split it into steps"),
)


def worst_first(function: Definition) -> tuple[int, int, int]:
    return -function.cognitive, -function.cyclomatic, function.line


def measured(function: Definition) -> Measured:
    row = Measured(
        name=function.name,
        line=function.line,
        length=function.end_line - function.line + 1,
        cyclomatic=function.cyclomatic,
        cognitive=function.cognitive,
        nesting=function.nesting,
    )
    if advice := [f"{name} over {limit}: {remedy}" for name, limit, remedy in _LIMITS if row[name] > limit]:  # type: ignore[literal-required]
        row["advice"] = "; ".join(advice)
    return row
