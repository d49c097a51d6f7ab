"""Small tools that need no workspace, for smoke tests and everyday sums."""

import math
from typing import Annotated

from mcp_types import CallToolResult, TextContent
from typing_extensions import TypedDict

from moorage.builtin.errors import Refusal


class Number(TypedDict):
    result: int | float


def _number(value: int | float) -> CallToolResult:
    if isinstance(value, float) and not math.isfinite(value):
        raise Refusal("The result is too large for a number. Use smaller values.")
    return CallToolResult(content=[TextContent(type="text", text=str(value))], structured_content={"result": value})


async def add(a: int | float, b: int | float) -> Annotated[CallToolResult, Number]:
    """Add two numbers."""
    return _number(a + b)
