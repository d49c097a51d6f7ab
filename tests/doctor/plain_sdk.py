"""What the SDK's tutorial leads a user to give to gunicorn."""

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tutorial")


@server.tool()
async def work(ctx: Context) -> str:
    for step in range(3):
        await ctx.report_progress(step)
        await anyio.sleep(0.5)
    return "done"


app = server.streamable_http_app()
