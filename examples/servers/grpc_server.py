"""Serves `echo` over gRPC, whole or one word at a time."""

import asyncio
import json
import os
from contextlib import suppress

import grpc

from pycoded.external.utcp.grpc import utcp_pb2, utcp_pb2_grpc


async def read_message(request, context):
    if request.tool.rpartition(".")[2] != "echo":
        await context.abort(grpc.StatusCode.NOT_FOUND, f"No tool is named {request.tool}.")
    with suppress(ValueError):
        match json.loads(request.args_json):
            case {"message": str(message)}:
                return message
    return await context.abort(grpc.StatusCode.INVALID_ARGUMENT, 'Expected {"message": "some text"}.')


def echo(message):
    return utcp_pb2.ToolCallResponse(result_json=json.dumps({"echo": message}))


class Tools(utcp_pb2_grpc.UTCPServiceServicer):
    async def GetManual(self, request, context):
        return utcp_pb2.Manual(version="1.0.0", tools=[utcp_pb2.Tool(name="echo", description="Repeat `message`.")])

    async def CallTool(self, request, context):
        return echo(await read_message(request, context))

    async def CallToolStream(self, request, context):
        for word in (await read_message(request, context)).split():
            yield echo(word)


async def main():
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])  # a busy port is an error, not a shared one
    utcp_pb2_grpc.add_UTCPServiceServicer_to_server(Tools(), server)
    port = server.add_insecure_port(f"127.0.0.1:{os.environ.get('PORT', '50051')}")
    await server.start()
    print(f"gRPC server on 127.0.0.1:{port}", flush=True)
    try:
        await asyncio.Event().wait()
    finally:
        await server.stop(grace=None)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
