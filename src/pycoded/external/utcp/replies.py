"""Reads a server's reply as JSON values, within limits."""

import io
from collections.abc import AsyncIterable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import msgspec

from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES
from pycoded.external.values import json_or_text, parse_json
from pycoded.http_client import EventReader, httpx, new_client

MAX_CHUNKS = 10_000
PIECE_BYTES = 2**16
TOO_LARGE = f"The reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB."

Shape = TypeVar("Shape")


class StatusError(ToolError):
    """An HTTP server refused a request."""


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


def json_lines(text: str) -> list[Any]:
    return _chunks(parse_json(line) for line in io.StringIO(text) if line.strip())


def server_events(text: str, wanted: str | None) -> list[Any]:
    return _chunks(json_or_text(data.decode()) for kind, data in _events(text) if wanted in (None, kind.decode()))


def _events(text: str) -> Iterator[tuple[bytes, bytes]]:
    """In pieces, so that a stream with too many events is not read to its end."""
    reader, data = EventReader(), text.encode()
    for start in range(0, len(data), PIECE_BYTES):
        yield from reader.feed(data[start : start + PIECE_BYTES])
    if reader.is_inside_event:
        raise ToolError("The stream ended in the middle of an event.")


def _chunks(values: Iterable[Any]) -> list[Any]:
    chunks = list(islice(values, MAX_CHUNKS + 1))
    if len(chunks) > MAX_CHUNKS:
        raise ToolError(f"The stream is over the limit of {MAX_CHUNKS:,} chunks.")
    return chunks


async def post(url: httpx.URL, shape: type[Shape], timeout: float, **request: Any) -> Shape:
    """One request with a JSON reply, for a token or for signalling."""
    try:
        async with new_client(url, {}, timeout) as client, client.stream("POST", url, **request) as response:
            if not response.is_success:
                raise StatusError(f"{url.host} answered POST {url.path} with HTTP {response.status_code}.")
            body = await read_all(response.aiter_bytes())
        return msgspec.json.decode(body, type=shape, strict=False)
    except httpx.TimeoutException:
        raise TimeoutError from None
    except httpx.HTTPError as error:
        raise ToolError(f"Cannot reach {url.netloc.decode()}: {str(error) or type(error).__name__}") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"Cannot read the reply to POST {url.path}: {error}") from None
