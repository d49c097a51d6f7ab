"""Builds replies: compact text beside structured content."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from mcp_types import CallToolResult, TextContent


def reply(lines: Iterable[str], structured: Mapping[str, Any]) -> CallToolResult:
    """The text is `lines`, then each of the structured content's `notes` in brackets."""
    text = "\n".join([*lines, *(f"[{note}]" for note in structured.get("notes", ()))])
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=structured)


def one_line(path: str) -> str:
    """A path as it is, or quoted if it could pass for two."""
    return path if path.isprintable() else json.dumps(path, ensure_ascii=False)
