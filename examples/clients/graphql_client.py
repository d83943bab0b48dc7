"""Calls the query `hello`, found by introspection. Start servers/graphql_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "graphql",
    "call_template_type": "graphql",
    "url": os.environ.get("UTCP_GRAPHQL_URL", "http://127.0.0.1:8085/graphql"),
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("graphql.hello", {"name": "GraphQL"})
    print(reply)
    if reply != {"hello": "Hello, GraphQL!"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
