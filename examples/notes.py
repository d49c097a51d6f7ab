"""A stdio server that keeps state for its client, as many do. docs/migrating.md moves it to HTTP."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")
notes: list[str] = []


@server.tool()
def add_note(text: str) -> list[str]:
    """Adds a note, and returns all of them."""
    notes.append(text)
    return notes


if __name__ == "__main__":
    server.run()
