"""A saved conversation is JSON Lines: a header, then one record a line."""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from pycoded.agent.records import Record, Said
from pycoded.errors import PycodedError
from pycoded.messages import AssistantMessage, ToolCall, UserMessage

VERSION = 1
TITLE_CHARACTERS = 200
MAX_HEADER_BYTES = 4096
_UNREADABLE = (ValueError, RecursionError)
_RECORDS: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class Header(Struct, frozen=True, tag="conversation"):
    version: int
    title: str = ""


def header_line(first_message: str) -> bytes:
    return msgspec.json.encode(Header(VERSION, " ".join(first_message.split())[:TITLE_CHARACTERS])) + b"\n"


def record_line(record: Record, clean: Callable[[str], str]) -> bytes:
    """Results and summaries are clean when they enter history; what the user and the model wrote is not."""
    match record:
        case Said(UserMessage() as message):
            record = Said(structs.replace(message, text=clean(message.text)))
        case Said(AssistantMessage() as reply, results):
            calls = tuple(ToolCall(call.id, clean(call.name), clean(call.arguments)) for call in reply.calls)
            # Signed thinking cannot be masked, and providers refuse it after history that was. So it is left out.
            reply = AssistantMessage(
                clean(reply.text), clean(reply.reasoning), calls, changed=tuple(map(clean, reply.changed))
            )
            record = Said(reply, results)
    return msgspec.json.encode(record) + b"\n"


def read_header(line: bytes) -> Header | None:
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(line.removeprefix(BOM_UTF8), type=Header)
    return None


def read_records(data: bytes, path: Path) -> tuple[list[Record], int]:
    """Return the good records, and the number of damaged lines."""
    lines = [line for line in data.split(b"\n") if line.strip()]
    header = read_header(lines[0]) if lines else None
    if header and header.version > VERSION:
        raise PycodedError(
            f"{path} is in format version {header.version}, and this pycoded reads up to {VERSION}. Upgrade pycoded."
        )
    records, damaged = [], 0
    for line in lines[bool(header) :]:
        try:
            records.append(_RECORDS.decode(line.strip(b"\0")))  # a power cut can leave zeros before a good record
        except _UNREADABLE:
            damaged += 1
    return records, damaged
