"""Calls `echo` over UDP. Start servers/udp_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "udp",
    "call_template_type": "udp",
    "host": os.environ.get("UTCP_UDP_HOST", "127.0.0.1"),
    "port": os.environ.get("UTCP_UDP_PORT", "9001"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("udp.echo", {"message": "Hello UDP"})
    print(reply)
    if reply != {"echo": "Hello UDP"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
