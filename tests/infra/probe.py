"""The server in the test VMs' workspace."""

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("probe")


@server.tool()
async def wait_for_file(path: str, ctx: Context) -> str:
    """Ended by a file, because a draining service takes no new call."""
    await ctx.report_progress(1, 2)
    while not await anyio.Path(path).exists():
        await anyio.sleep(0.05)
    return "there"


@server.tool()
async def length(text: str) -> int:
    return len(text)
