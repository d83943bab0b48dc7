"""Collects the chunks of `tokens`. Start servers/streamable_http_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "streamable_http",
    "call_template_type": "streamable_http",
    "url": os.environ.get("UTCP_STREAM_MANUAL", "http://127.0.0.1:8082/utcp"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("streamable_http.tokens", {"message": "Hello stream"})
    print(reply)
    if reply != [{"token": "Hello"}, {"token": "stream"}]:
        sys.exit("Wrong answer.")


asyncio.run(main())
