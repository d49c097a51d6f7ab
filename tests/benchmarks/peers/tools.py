"""The tools that every Python server in the benchmark offers. tools.mjs has the same ones.

Moorage hosts `server`, or `server_of_N` for N tools. As a script, this serves the first on the SDK's own stdio.
"""

from mcp.server.mcpserver import Context, MCPServer

WIDE = 200


async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


async def echo(text: str):
    """Returns its text."""
    return text


async def count(label: str, events: int, ctx: Context):
    """Reports progress many times, then returns its label."""
    for done in range(events):
        await ctx.report_progress(done + 1, events)
    return label


def build(wide, size=WIDE):
    built = MCPServer("bench", log_level="WARNING")
    for tool in (add, echo, count):
        built.add_tool(tool)
    for number in range(3, size if wide else 0):
        built.add_tool(add, name=f"add_{number}")
    return built


server = build(wide=False)


def __getattr__(name):
    # Built on demand, so that it is no part of the start-up that is timed.
    if name.startswith("server_of_"):
        return build(wide=True, size=int(name.removeprefix("server_of_")))
    raise AttributeError(name)


if __name__ == "__main__":
    server.run()
