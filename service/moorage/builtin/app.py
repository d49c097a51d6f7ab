"""Assembles the server."""

from mcp.server import MCPServer

from moorage import __version__
from moorage.builtin.services import lifespan
from moorage.builtin.tools import basics, reading, searching
from moorage.builtin.tools.declare import declare

server = MCPServer(
    "moorage",
    version=__version__,
    tools=[
        declare(reading.read_summary, "Read a file"),
        declare(searching.search_files, "Find files"),
        declare(reading.file_stats, "Measure a file or tree"),
        declare(basics.add, "Add"),
    ],
    lifespan=lifespan,
    # Logging belongs to whoever runs the server.
    log_level=None,
)
