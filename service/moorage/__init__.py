"""Moorage runs MCP servers in production."""

__version__ = "0.1.0"
