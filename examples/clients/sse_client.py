"""Collects the server-sent events of `watch`. Start servers/sse_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "sse",
    "call_template_type": "sse",
    "url": os.environ.get("UTCP_SSE_MANUAL", "http://127.0.0.1:8081/utcp"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("sse.watch", {"message": "Hello"})
    print(reply)
    if reply != [{"tick": tick, "message": "Hello"} for tick in (1, 2, 3)]:
        sys.exit("Wrong answer.")


asyncio.run(main())
