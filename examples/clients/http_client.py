"""Calls `echo` over HTTP. Start servers/http_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "http",
    "call_template_type": "http",
    "url": os.environ.get("UTCP_HTTP_MANUAL", "http://127.0.0.1:8080/utcp"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("http.echo", {"message": "Hello HTTP"})
    print(reply)
    if reply != {"echo": "Hello HTTP"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
