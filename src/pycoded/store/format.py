"""A saved conversation is JSON Lines: a header, then one record a line."""

import json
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


class LineWriter:
    """Masks what the user and the model wrote. Results and summaries are clean when they enter history."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._has_masked = False  # providers refuse signed thinking once anything up to it has changed

    def line(self, record: Record) -> bytes:
        match record:
            case Said(UserMessage() as message):
                record = Said(structs.replace(message, text=self._mask(message.text)))
            case Said(AssistantMessage() as reply, results):
                record = Said(self._mask_reply(reply), results)
        return msgspec.json.encode(record) + b"\n"

    def _mask_reply(self, reply: AssistantMessage) -> AssistantMessage:
        mask = self._mask
        calls = tuple(ToolCall(call.id, mask(call.name), mask(call.arguments)) for call in reply.calls)
        text, reasoning = mask(reply.text), mask(reply.reasoning)
        if reply.replay:
            mask(json.dumps(reply.replay.data, ensure_ascii=False))
        replay = None if self._has_masked else reply.replay
        return AssistantMessage(text, reasoning, calls, replay, changed=tuple(map(self._clean, reply.changed)))

    def _mask(self, text: str) -> str:
        cleaned = text and self._clean(text)
        self._has_masked |= cleaned != text
        return cleaned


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
    return ([_unsigned(record) for record in records] if damaged else records), damaged


def _unsigned(record: Record) -> Record:
    if isinstance(record, Said) and isinstance(record.message, AssistantMessage):
        return Said(structs.replace(record.message, replay=None), record.results)
    return record
