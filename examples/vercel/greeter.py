from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("greeter")


class Visitor(BaseModel):
    name: str


def ask_for_name() -> Elicit[Visitor]:
    return Elicit("What is your name?", Visitor)


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def greet(visitor: Annotated[Visitor, Resolve(ask_for_name)]) -> str:
    """Asks the user's name, and greets them."""
    return f"Hello, {visitor.name}!"
