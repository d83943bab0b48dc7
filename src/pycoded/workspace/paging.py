"""One page of a file of any size, read in bounded memory."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from hashlib import sha256
from threading import Event
from typing import BinaryIO

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.text import check_text, decode

CHUNK_BYTES = 64 * 1024


@dataclass(frozen=True)
class Page:
    path: str
    text: str
    lines: range  # 1-based, the lines given in full
    total_lines: int
    sha256: str  # of the whole file
    is_cut: bool  # the first line alone is over the budget, and `text` is its beginning


def read_page(path: str, file: BinaryIO, first: int, max_lines: int, max_bytes: int, cancelled: Event) -> Page:
    """Lines end at LF. `max_bytes` bounds the text as UTF-8."""
    hasher, window, newlines, is_line_open = sha256(), b"", 0, False
    window_bytes = max_bytes + len(BOM_UTF8) + 1  # enough to tell that the budget is passed
    while chunk := file.read(CHUNK_BYTES):
        stop_if(cancelled)
        check_text(path, chunk)
        hasher.update(chunk)
        to_skip = max(0, first - 1 - newlines)
        newlines += chunk.count(b"\n")
        if newlines >= first - 1 and len(window) < window_bytes:
            window += chunk.split(b"\n", to_skip)[-1]
        is_line_open = not chunk.endswith(b"\n")
    total = newlines + is_line_open
    if first > max(total, 1):
        raise ToolError(f"Line {first} is past the end of {path}, which has {total} lines.")
    # Each invalid byte grows to three, so the budget applies to the cleaned text.
    window = decode(window[:window_bytes].removeprefix(BOM_UTF8 if first == 1 else b"")).encode()
    if len(window) > max_bytes:
        end = window.rfind(b"\n", 0, max_bytes) + 1
        if not end:
            beginning = window[:max_bytes].decode(errors="ignore")
            return Page(path, beginning, range(first, first), total, hasher.hexdigest(), is_cut=True)
        window, available = window[:end], window.count(b"\n", 0, end)
    else:
        available = total - first + 1
    if available > max_lines:
        window = window[: len(window) - len(window.split(b"\n", max_lines)[-1])]
    lines = range(first, first + min(available, max_lines))
    return Page(path, window.decode(), lines, total, hasher.hexdigest(), is_cut=False)
