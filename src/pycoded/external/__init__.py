"""Tools from outside pycoded: MCP servers and UTCP manuals."""
