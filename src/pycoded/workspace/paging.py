"""One page of a file or a listing of any size, in bounded memory."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice
from threading import Event
from typing import BinaryIO, TypeVar

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.text import check_text, decode

CHUNK_BYTES = 64 * 1024
PAGE_ROWS = 200
MAX_OFFSET = 10_000_000

Row = TypeVar("Row")


@dataclass(frozen=True)
class Page:
    path: str
    text: str
    lines: range  # 1-based, the lines given in full
    total_lines: int
    sha256: str  # of the whole file
    is_cut: bool  # the first line alone is over the budget, and `text` is its beginning

    @property
    def is_past_end(self) -> bool:
        return self.lines.start > max(self.total_lines, 1)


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
        return Page(path, "", range(first, first), total, hasher.hexdigest(), is_cut=False)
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


def numbered(page: Page, max_bytes: int) -> Page:
    """As many whole lines as fit once each is written `N: text`, ending in LF."""
    *ended, last = page.text.replace("\r\n", "\n").split("\n")
    rows = (
        f"{number}: {line}" for number, line in zip(page.lines, [*(f"{each}\n" for each in ended), last], strict=False)
    )
    shown, more = take_rows(rows, 0, lambda row: _quoted_bytes(row, max_bytes), len(page.lines), max_bytes)
    if page.is_cut or more == 0:
        raise ToolError(
            f"Line {page.lines.start} of {page.path} is over this read's {max_bytes:,} bytes. "
            "Search in it, or start after it."
        )
    return replace(page, text="".join(shown), lines=page.lines[: len(shown)])


def _quoted_bytes(row: str, max_bytes: int) -> int:
    """A program returns a page as JSON or prints its repr, and neither may be cut, so escapes count.

    They never make a line unreadable: one that fits only without them gets a page to itself.
    """
    quoted = len(json.dumps(row, ensure_ascii=False)[1:-1].encode()) + row.count("'")
    return max(len(row.encode()), min(quoted, max_bytes))


def take_rows(
    rows: Iterable[Row], offset: int, size_of: Callable[[Row], int], max_rows: int, max_bytes: int
) -> tuple[list[Row], int | None]:
    """The rows from `offset` that fit, and the next offset if more follow."""
    if not 0 <= offset <= MAX_OFFSET:
        raise ToolError(f"offset must be from 0 to {MAX_OFFSET}.")
    taken: list[Row] = []
    size = 0
    for row in islice(rows, offset, None):
        size += size_of(row)
        if len(taken) == max_rows or size > max_bytes:
            return taken, offset + len(taken)
        taken.append(row)
    return taken, None
