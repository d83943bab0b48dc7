"""An MCP server on standard input and output. clients/mcp_client.py starts it."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("example")


@server.tool()
def echo(message: str) -> dict[str, str]:
    """Send a message back."""
    return {"message": message}


if __name__ == "__main__":
    server.run()
