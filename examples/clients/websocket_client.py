"""Calls `echo` on a WebSocket. Start servers/websocket_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "websocket",
    "call_template_type": "websocket",
    "url": os.environ.get("UTCP_WEBSOCKET_URL", "ws://127.0.0.1:8083/"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("websocket.echo", {"message": "Hello WebSocket"})
    print(reply)
    if reply != {"echo": "Hello WebSocket"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
