"""Starts servers/mcp_stdio_server.py and calls its `echo`."""

import asyncio
import sys
from pathlib import Path

from pycoded.client import CodeModeClient

SERVER = Path(__file__).resolve().parents[1] / "servers" / "mcp_stdio_server.py"
SERVERS = {"example": {"command": sys.executable, "args": [str(SERVER)]}}
TEMPLATE = {"name": "mcp", "call_template_type": "mcp", "config": {"mcpServers": SERVERS}}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("mcp.echo", {"message": "Hello MCP"})
    print(reply)
    if reply != {"message": "Hello MCP"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
