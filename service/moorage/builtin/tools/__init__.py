"""The tools: their descriptions, arguments and replies."""
