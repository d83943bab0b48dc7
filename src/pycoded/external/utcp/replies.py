"""Turns a server's bytes into JSON values, within limits."""

import io
from collections.abc import AsyncIterable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES

MAX_CHUNKS = 10_000
TOO_LARGE = f"The reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB."


def check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise ToolError(TOO_LARGE)


async def read_all(pieces: AsyncIterable[bytes]) -> bytes:
    data = bytearray()
    async for piece in pieces:
        data += piece
        check_size(len(data))
    return bytes(data)


def decode(data: bytes, encoding: str | None = None) -> str:
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ToolError(f"The reply is not {encoding or 'UTF-8'} text.") from None


def parse_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ToolError(f"The reply is not valid JSON ({error}).") from None


def json_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except ToolError:
        return text


def json_lines(text: str) -> list[Any]:
    return _chunks(parse_json(line) for line in io.StringIO(text) if line.strip())


def server_events(text: str, wanted: str | None) -> list[Any]:
    return _chunks(json_or_text(data) for kind, data in _events(text) if wanted in (None, kind))


def _events(text: str) -> Iterator[tuple[str, str]]:
    kind, data = "message", io.StringIO()
    for line in io.StringIO(text, newline=None):
        field, _, value = line.removesuffix("\n").partition(":")
        if line == "\n":
            if data.tell():
                yield kind, data.getvalue()[:-1]
            kind, data = "message", io.StringIO()
        elif field == "data":
            data.write(value.removeprefix(" ") + "\n")
        elif field == "event":
            kind = value.removeprefix(" ") or "message"
    if data.tell():
        raise ToolError("The stream ended in the middle of an event.")


def _chunks(values: Iterable[Any]) -> list[Any]:
    chunks = list(islice(values, MAX_CHUNKS + 1))
    if len(chunks) > MAX_CHUNKS:
        raise ToolError(f"The stream is over the limit of {MAX_CHUNKS:,} chunks.")
    return chunks
