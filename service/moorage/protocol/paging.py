"""Reads a server's tools for Moorage's own use."""

from collections.abc import Awaitable, Callable

from moorage.protocol import wire
from moorage.protocol.wire import Json

MAX_PAGES = 100


async def all_tools(meta: Json, page_for: Callable[[Json], Awaitable[Json | None]]) -> dict[str, Json] | None:
    """By name. `page_for` takes the params of `tools/list`; where it gives no result, neither does this."""
    params: Json = {"_meta": meta}
    tools: dict[str, Json] = {}
    for _ in range(MAX_PAGES):
        if (page := await page_for(params)) is None:
            return None
        tools |= {str(tool.get("name")): tool for tool in wire.objects(page.get("tools"))}
        if not (cursor := page.get("nextCursor")):
            break
        params = params | {"cursor": cursor}
    return tools
