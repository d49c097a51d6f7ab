"""`moorage doctor`: finds the layer that breaks an MCP endpoint, ours or not."""
