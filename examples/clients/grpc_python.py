"""Calls servers/grpc_server.py through the generated stubs, with no UTCP client."""

import json
import os
import sys

import grpc

from pycoded.external.utcp.grpc import utcp_pb2, utcp_pb2_grpc

ADDRESS = f"{os.environ.get('UTCP_GRPC_HOST', '127.0.0.1')}:{os.environ.get('UTCP_GRPC_PORT', '50051')}"
TLS = os.environ.get("UTCP_GRPC_TLS", "false").lower() in ("1", "true")
TIMEOUT = 30

with grpc.secure_channel(ADDRESS, grpc.ssl_channel_credentials()) if TLS else grpc.insecure_channel(ADDRESS) as channel:
    stub = utcp_pb2_grpc.UTCPServiceStub(channel)
    request = utcp_pb2.ToolCallRequest(tool="grpc.echo", args_json=json.dumps({"message": "Hello stubs"}))
    try:
        tools = [tool.name for tool in stub.GetManual(utcp_pb2.Empty(), timeout=TIMEOUT).tools]
        reply = json.loads(stub.CallTool(request, timeout=TIMEOUT).result_json)
        chunks = [json.loads(chunk.result_json) for chunk in stub.CallToolStream(request, timeout=TIMEOUT)]
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")

print(tools, reply, chunks)
if (tools, reply, chunks) != (["echo"], {"echo": "Hello stubs"}, [{"echo": "Hello"}, {"echo": "stubs"}]):
    sys.exit("Wrong answer.")
