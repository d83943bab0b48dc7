"""Calls `echo` over gRPC, then streams it. Start servers/grpc_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

WHOLE = {
    "name": "grpc",
    "call_template_type": "grpc",
    "host": os.environ.get("UTCP_GRPC_HOST", "127.0.0.1"),
    "port": os.environ.get("UTCP_GRPC_PORT", "50051"),
    "use_ssl": os.environ.get("UTCP_GRPC_TLS", "false"),
}
STREAMED = WHOLE | {"name": "grpc_stream", "method_name": "CallToolStream"}


async def main():
    async with await CodeModeClient.create([WHOLE, STREAMED]) as client:
        reply = await client.call_tool("grpc.echo", {"message": "Hello gRPC"})
        chunks = await client.call_tool("grpc_stream.echo", {"message": "Hello gRPC"})
    print(reply, chunks)
    if reply != {"echo": "Hello gRPC"} or chunks != [{"echo": "Hello"}, {"echo": "gRPC"}]:
        sys.exit("Wrong answer.")


asyncio.run(main())
