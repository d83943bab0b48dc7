"""TCP and UDP. Each exchange has its own socket, so a late reply can never answer another call."""

import asyncio
import json
import socket
from contextlib import suppress

from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES
from pycoded.external.utcp.replies import TOO_LARGE, check_size, decode
from pycoded.external.utcp.templates import Socket, Tcp, Udp, as_text, fill_message
from pycoded.messages import Json

READ_BYTES = 2**16  # also holds the largest datagram
QUIET_SECONDS = 2  # an unframed reply is over when the server closes, or says no more for this long


def message_for(template: Socket, arguments: Json) -> str:
    if template.request_data_format == "json":
        return json.dumps(arguments)
    if template.request_data_template:
        return fill_message(template.request_data_template, arguments)
    return " ".join(map(as_text, arguments.values()))


async def exchange(template: Tcp | Udp, message: str) -> str:
    data = message.encode()
    reply = await (_tcp(template, data) if isinstance(template, Tcp) else _udp(template, data))
    return decode(reply, template.response_byte_format)


async def _tcp(template: Tcp, message: bytes) -> bytes:
    framed = _frame(template, message)
    reader, writer = await asyncio.open_connection(template.host, template.port, limit=MAX_REPLY_BYTES)
    try:
        writer.write(framed)
        return await _read_frame(template, reader)
    except asyncio.LimitOverrunError:
        raise ToolError(TOO_LARGE) from None
    except asyncio.IncompleteReadError:
        raise ToolError("The server hung up before its reply was complete.") from None
    finally:
        writer.transport.abort()


def _delimiter(template: Tcp) -> bytes:
    written = template.message_delimiter.encode()
    return written.decode("unicode_escape").encode("latin-1") if template.interpret_escape_sequences else written


def _frame(template: Tcp, message: bytes) -> bytes:
    match template.framing_strategy:
        case "length_prefix":
            if len(message) >= 256**template.length_prefix_bytes:
                raise ToolError("The arguments are too long for this server's length prefix.")
            return len(message).to_bytes(template.length_prefix_bytes, template.length_prefix_endian) + message
        case "delimiter":
            if _delimiter(template) in message:
                raise ToolError("The arguments contain this server's message delimiter.")
            return message + _delimiter(template)
        case "fixed_length" if template.fixed_message_length is None:
            raise ToolError("fixed_length framing needs fixed_message_length.")
    return message


async def _read_frame(template: Tcp, reader: asyncio.StreamReader) -> bytes:
    match template.framing_strategy:
        case "delimiter":
            return (await reader.readuntil(_delimiter(template))).removesuffix(_delimiter(template))
        case "stream":
            return await _read_unframed(reader)
        case "length_prefix":
            size = int.from_bytes(await reader.readexactly(template.length_prefix_bytes), template.length_prefix_endian)
        case "fixed_length":
            size = template.fixed_message_length or 0
    check_size(size)
    return await reader.readexactly(size)


async def _read_unframed(reader: asyncio.StreamReader) -> bytes:
    data = bytearray(await reader.readexactly(1))
    with suppress(TimeoutError):
        while piece := await asyncio.wait_for(reader.read(READ_BYTES), QUIET_SECONDS):
            data += piece
            check_size(len(data))
    return bytes(data)


async def _udp(template: Udp, message: bytes) -> bytes:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(template.host, template.port, type=socket.SOCK_DGRAM)
    family, kind, _, _, address = min(found, key=lambda info: info[0] != socket.AF_INET)
    data = bytearray()
    with socket.socket(family, kind) as channel:
        channel.setblocking(False)
        await loop.sock_connect(channel, address)
        await loop.sock_sendall(channel, message)
        for _ in range(template.number_of_response_datagrams):
            data += await loop.sock_recv(channel, READ_BYTES)
            check_size(len(data))
    return bytes(data)
