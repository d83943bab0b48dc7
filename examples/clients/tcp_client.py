"""Calls `echo` over TCP. Start servers/tcp_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "tcp",
    "call_template_type": "tcp",
    "host": os.environ.get("UTCP_TCP_HOST", "127.0.0.1"),
    "port": os.environ.get("UTCP_TCP_PORT", "9000"),
    "framing_strategy": "length_prefix",
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("tcp.echo", {"message": "Hello TCP"})
    print(reply)
    if reply != {"echo": "Hello TCP"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
