"""The other ways in which people write a Python server. Moorage hosts each name in BUILDERS."""

from mcp.server import MCPServer, Server
from mcp_types import CallToolResult, ListToolsResult, TextContent, Tool
from pydantic import BaseModel

from tests.benchmarks.peers import tools

ROWS = 100


class Order(BaseModel):
    number: int
    customer: str
    total: float
    paid: bool
    tags: list[str]


class Page(BaseModel):
    label: str
    orders: list[Order]


ORDERS = [
    {"number": number, "customer": f"Customer {number}", "total": number + 0.5, "paid": True, "tags": ["a", "b"]}
    for number in range(ROWS)
]


def threaded():
    server = MCPServer("bench", log_level="WARNING")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    return server


def with_data():
    server = MCPServer("bench", log_level="WARNING")

    @server.tool()
    async def orders(label: str) -> Page:
        return Page(label=label, orders=ORDERS)

    @server.resource("notes://{name}")
    async def note(name: str) -> str:
        return f"A note on {name}"

    return server


def with_middleware():
    async def pass_on(context, call_next):
        return await call_next(context)

    server = tools.build(wide=False)
    server.middleware.append(pass_on)
    return server


def low_level():
    async def add(context, params):
        return CallToolResult(content=[TextContent(text=str(params.arguments["a"] + params.arguments["b"]))])

    async def listing(context, params):
        return ListToolsResult(tools=[Tool(name="add", input_schema={"type": "object"})])

    return Server("bench", on_call_tool=add, on_list_tools=listing)


def fastmcp(size=2):
    from fastmcp import FastMCP

    server = FastMCP("bench", tools=[tools.add, tools.echo])
    for number in range(2, size):
        server.tool(tools.add, name=f"add_{number}")
    return server


def wide_fastmcp():
    return fastmcp(tools.WIDE)


BUILDERS = {
    f"{build.__name__}_server": build
    for build in (threaded, with_data, with_middleware, low_level, fastmcp, wide_fastmcp)
}


def __getattr__(name):
    if name not in BUILDERS:
        raise AttributeError(name)
    return BUILDERS[name]()
