"""Tools that show what happens to a call on its way through nginx."""

import os
from collections import defaultdict
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("probe")
released = defaultdict(anyio.Event)
# A file, because it must outlive the worker that `crash` ends.
LEDGER = Path("/tmp/ledger")


def record(event):
    with LEDGER.open("a") as ledger:
        print(event, file=ledger)


@server.tool()
async def count(event: str) -> int:
    return LEDGER.read_text().splitlines().count(event) if LEDGER.exists() else 0


@server.tool()
async def hold(name: str, ctx: Context) -> str:
    """Reports progress, then waits for `release`."""
    await ctx.report_progress(1, 2)
    record(f"{name} held")
    try:
        await released[name].wait()
    finally:
        record(f"{name} ended")
    return "released"


@server.tool()
async def release(name: str) -> None:
    released[name].set()


@server.tool()
async def keep_silent(seconds: float) -> str:
    await anyio.sleep(seconds)
    return "awake"


@server.tool()
async def length(text: str) -> int:
    return len(text)


@server.tool()
async def headers(ctx: Context) -> dict[str, str]:
    return dict(ctx.headers)


@server.tool()
async def crash() -> None:
    record("crashed")
    os._exit(1)
