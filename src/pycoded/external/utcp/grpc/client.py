"""A channel to one UTCPService, and the calls made on it."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import grpc
import msgspec
from google.protobuf.message import DecodeError, Message

from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES, RemoteTool, SourceEntry
from pycoded.external.utcp.auth import AuthHeaders
from pycoded.external.utcp.grpc.utcp_pb2 import Empty, Manual, ToolCallRequest, ToolCallResponse
from pycoded.external.utcp.templates import Auth, Seconds, read_settings
from pycoded.external.values import MAX_ERROR_CHARACTERS, json_or_text
from pycoded.http_client import LOOPBACK
from pycoded.messages import Json

MAX_CHUNKS = 100_000

Reply = TypeVar("Reply", bound=Message)
Identifier = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_.]*\Z")]


class GrpcTemplate(msgspec.Struct, forbid_unknown_fields=True):
    host: Annotated[str, msgspec.Meta(pattern=r"^([\w.-]+|\[?[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,}\]?)\Z")]
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    service_name: Identifier = "grpcpb.UTCPService"
    method_name: Identifier = "CallTool"
    target: str = ""
    use_ssl: bool = True
    timeout: Seconds = 30.0
    metadata: dict[str, str] = {}
    auth: Auth | None = None

    @property
    def address(self) -> str:
        return f"[{self.host.strip('[]')}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class GrpcSource:
    def __init__(self, name: str, template: GrpcTemplate, channel: grpc.aio.Channel) -> None:
        self.tools: Sequence[RemoteTool] = ()
        self._name = name
        self._template = template
        self._channel = channel
        self._credentials = AuthHeaders()

    async def discover(self) -> None:
        manual = _only(await self._invoke("GetManual", Empty(), Manual))
        self.tools = [RemoteTool(tool.name, tool.description, {"type": "object"}) for tool in manual.tools]

    async def call(self, name: str, arguments: Json) -> Any:
        method = self._template.method_name
        request = ToolCallRequest(tool=f"{self._name}.{name}", args_json=json.dumps(arguments))
        replies = await self._invoke(method, request, ToolCallResponse)
        return [_value(reply) for reply in replies] if method.endswith("Stream") else _value(_only(replies))

    async def _invoke(self, method: str, request: Message, shape: type[Reply]) -> list[Reply]:
        template = self._template
        # On the wire, a single reply is a stream of one.
        start: grpc.aio.UnaryStreamMultiCallable[bytes, bytes]
        start = self._channel.unary_stream(f"/{template.service_name}/{method}")
        try:
            async with asyncio.timeout(template.timeout):
                call = start(request.SerializeToString(), metadata=await self._metadata(), timeout=template.timeout)
                try:
                    return await _collect(call, shape)
                finally:
                    call.cancel()
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNAUTHENTICATED:
                self._credentials.forget_token(template.auth)
            if error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                details = (error.details() or "")[:MAX_ERROR_CHARACTERS]
                raise ToolError(f"{method} at {template.address} failed with {error.code().name}: {details}") from None
        except DecodeError:
            raise ToolError(f"The reply to {method} is not a {shape.__name__} message.") from None
        except TimeoutError:
            pass
        raise ToolError(f"{method} at {template.address} did not finish within {template.timeout:g} s.")

    async def _metadata(self) -> tuple[tuple[str, str | bytes], ...]:
        entries = {key.lower(): value for key, value in self._template.metadata.items()}
        if self._template.target:
            entries["target"] = self._template.target
        entries |= {key.lower(): value for key, value in (await self._credentials.headers(self._template.auth)).items()}
        return tuple(_metadata_entry(key, value) for key, value in entries.items())


@asynccontextmanager
async def connect(entry: SourceEntry) -> AsyncIterator[GrpcSource]:
    template = read_settings(entry, GrpcTemplate)
    async with _open_channel(template) as channel:
        source = GrpcSource(entry.name, template, channel)
        await source.discover()
        yield source


def _open_channel(template: GrpcTemplate) -> grpc.aio.Channel:
    target = f"dns:///{template.address}"  # or a host named "unix" would be read as a scheme
    options = [
        ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
        ("grpc.enable_http_proxy", template.host not in LOOPBACK),
        ("grpc.use_local_subchannel_pool", True),  # a reload must not inherit a failed channel's back-off
    ]
    # gRPC's core logs straight to the terminal. It reads this variable as it starts; commands must not inherit it.
    silence = "GRPC_VERBOSITY" not in os.environ
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        if template.use_ssl:
            return grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(), options)
        return grpc.aio.insecure_channel(target, options)
    finally:
        if silence:
            del os.environ["GRPC_VERBOSITY"]


def _metadata_entry(key: str, value: str) -> tuple[str, str | bytes]:
    if not re.fullmatch(r"[a-z0-9_.-]+", key):
        raise ToolError(f"The metadata key {key!r} may hold only letters, digits, '_', '.' and '-'.")
    if key.endswith("-bin"):
        return key, value.encode()
    if not (value.isascii() and value.isprintable()):
        raise ToolError(f"The metadata value of {key!r} must be printable ASCII.")
    return key, value


async def _collect(call: grpc.aio.UnaryStreamCall[bytes, bytes], shape: type[Reply]) -> list[Reply]:
    replies: list[Reply] = []
    size = 0
    async for chunk in call:
        size += len(chunk)
        if size > MAX_REPLY_BYTES or len(replies) == MAX_CHUNKS:
            raise ToolError(f"The stream is over {MAX_REPLY_BYTES:,} bytes or {MAX_CHUNKS:,} chunks.")
        replies.append(shape.FromString(chunk))
    return replies


def _only(replies: list[Reply]) -> Reply:
    if len(replies) != 1:
        raise ToolError(f"The server sent {len(replies)} replies, not one. A streaming method's name ends in Stream.")
    return replies[0]


def _value(reply: ToolCallResponse) -> Any:
    return json_or_text(reply.result_json or "null")
