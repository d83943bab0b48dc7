"""One page of a file or a listing of any size, in bounded memory."""

import json
from codecs import BOM_UTF8, getincrementaldecoder
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice
from threading import Event
from typing import BinaryIO, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.text.masking import AROUND_A_CUT, Mask, masked_part
from pycoded.text.secret_shapes import KEY_LABEL, mask_private_keys
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.edit.decoding import check_text, decode

CHUNK_BYTES = 64 * 1024
PAGE_ROWS = 200
LAST_LINES = 20  # shown for an offset past the end
MAX_OFFSET = 10_000_000

NOT_UTF8 = "The file is not UTF-8: \ufffd marks bytes that cannot be shown. Only its ASCII text can be edited."
_KEY_BYTES = 16 * 1024  # the longest private key
_LINE_NUMBER_BYTES = 16  # room for the `N: ` before a line
_QUOTE = json.JSONEncoder(ensure_ascii=False).encode  # `dumps` would make an encoder for each line

Row = TypeVar("Row")


class Page(Struct, frozen=True):
    path: str
    text: str
    lines: range  # 1-based, the lines given to their ends
    total_lines: int
    sha256: str  # of the whole file
    is_utf8: bool  # the whole file
    start_byte: int = 0  # where in its first line `text` begins
    next_byte: int = 0  # where it stops, if that line alone is over the budget
    note: str = ""  # for the model, on the form of `text`

    @property
    def is_cut(self) -> bool:
        return self.next_byte > 0

    @property
    def is_past_end(self) -> bool:
        return self.lines.start > max(self.total_lines, 1)


class _Utf8Check:
    def __init__(self) -> None:
        self.has_passed = True
        self._decoder = getincrementaldecoder("utf-8")()

    def add(self, chunk: bytes) -> None:
        """An empty chunk ends the file."""
        try:
            if self.has_passed:
                self._decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError:
            self.has_passed = False


def read_page(
    path: str,
    file: BinaryIO,
    first: int,
    max_lines: int,
    max_bytes: int,
    cancelled: Event,
    mask: Mask,
    start_byte: int = 0,
) -> Page:
    """Lines end at LF. `max_bytes` bounds the text as UTF-8."""
    hasher, utf8, window, newlines, is_line_open = sha256(), _Utf8Check(), b"", 0, False
    window_bytes = max_bytes + len(BOM_UTF8) + 1  # enough to tell that the budget is passed
    bytes_to_skip, lead = start_byte, b""
    while chunk := file.read(CHUNK_BYTES):
        stop_if(cancelled)
        check_text(path, chunk)
        hasher.update(chunk)
        utf8.add(chunk)
        to_skip = max(0, first - 1 - newlines)
        newlines += chunk.count(b"\n")
        if newlines < first - 1:
            lead = lead[-_KEY_BYTES:] + chunk
        elif len(window) < window_bytes + AROUND_A_CUT:
            rest = chunk.split(b"\n", to_skip)[-1]
            if b"\n" in rest[:bytes_to_skip]:
                break
            if not window:
                lead = lead[-_KEY_BYTES:] + chunk[: len(chunk) - len(rest) + bytes_to_skip]
            window += rest[bytes_to_skip:]
            bytes_to_skip = max(0, bytes_to_skip - len(rest))
        is_line_open = not chunk.endswith(b"\n")
    if start_byte < 0 or (start_byte and not window):
        raise ToolError(f"Line {first} of {path} has no byte {start_byte}.")
    utf8.add(b"")
    page = Page(path, "", range(first, first), newlines + is_line_open, hasher.hexdigest(), utf8.has_passed, start_byte)
    if page.is_past_end:
        return page
    page = _filled(page, window[:window_bytes], max_lines, max_bytes)
    if KEY_LABEL in (before := decode(lead[-_KEY_BYTES:])):  # the page may begin inside a key, which only shows here
        page = replace(page, text=mask_private_keys(page.text, before, decode(window)[len(page.text) :]))
    if not (start_byte or page.is_cut):
        return page
    piece, line_break, others = page.text.partition("\n")
    after = decode(window[page.next_byte - start_byte :][:AROUND_A_CUT]) if page.is_cut else ""
    return replace(page, text=masked_part(before.rpartition("\n")[2], piece, after, mask) + line_break + others)


def _filled(page: Page, raw: bytes, max_lines: int, max_bytes: int) -> Page:
    first = page.lines.start
    mark = len(BOM_UTF8) if (first, page.start_byte) == (1, 0) and raw.startswith(BOM_UTF8) else 0
    # Each invalid byte grows to three, so the budget applies to the cleaned text.
    window = decode(raw[mark:]).encode()
    if len(window) > max_bytes:
        end = window.rfind(b"\n", 0, max_bytes) + 1
        if not end:
            piece = _piece_of_line(raw[mark:], max_bytes)
            return replace(page, text=decode(piece), next_byte=page.start_byte + mark + len(piece))
        window, available = window[:end], window.count(b"\n", 0, end)
    else:
        available = page.total_lines - first + 1
    if available > max_lines:
        window = window[: len(window) - len(window.split(b"\n", max_lines)[-1])]
    return replace(page, text=window.decode(), lines=range(first, first + min(available, max_lines)))


def _piece_of_line(raw: bytes, max_bytes: int) -> bytes:
    """A beginning that fits even when it is quoted, and splits no character."""
    size = max_bytes
    while size > 1 and (quoted := _quoted_bytes(decode(raw[:size]))) > max_bytes:
        size = size * max_bytes // quoted
    decoder = getincrementaldecoder("utf-8")("replace")
    decoder.decode(raw[:size])
    unfinished, _ = decoder.getstate()
    return raw[: max(size - len(unfinished), 1)]


def read_numbered_page(
    path: str,
    file: BinaryIO,
    first: int,
    max_lines: int,
    max_bytes: int,
    cancelled: Event,
    mask: Mask,
    start_byte: int = 0,
) -> Page:
    """As many lines as fit once each is written `N: text`, ending in LF."""
    page = read_page(path, file, first, max_lines, max_bytes - _LINE_NUMBER_BYTES, cancelled, mask, start_byte)
    return _numbered(replace(page, text=page.text.replace("\r\n", "\n")), ": ", _quoted_bytes, max_bytes)


def read_shown_page(
    path: str, file: BinaryIO, first: int, max_lines: int, max_bytes: int, cancelled: Event, mask: Mask
) -> Page:
    """As many lines as fit once each is written `N<TAB>text`.

    A negative `first` counts from the end. One past the end gives the last few lines.
    """

    def page_from(line: int, count: int) -> Page:
        file.seek(0)
        return read_page(path, file, max(line, 1), count, max_bytes - _LINE_NUMBER_BYTES, cancelled, mask)

    page = page_from(first, max_lines)
    if first < 0 or page.is_past_end:
        page = page_from(page.total_lines + 1 - (-first if first < 0 else min(max_lines, LAST_LINES)), max_lines)
    return _numbered(page, "\t", lambda row: len(row.encode()), max_bytes)


def _numbered(page: Page, separator: str, size_of: Callable[[str], int], max_bytes: int) -> Page:
    if page.is_cut:
        return replace(page, text=f"{page.lines.start}{separator}{page.text}")
    *ended, last = page.text.split("\n")
    lines = [*(f"{each}\n" for each in ended), last]
    rows = (f"{number}{separator}{line}" for number, line in zip(page.lines, lines, strict=False))
    # A line that fits only without its escapes gets a page to itself.
    shown, _ = take_rows(rows, 0, lambda row: min(size_of(row), max_bytes), len(page.lines), max_bytes)
    return replace(page, text="".join(shown), lines=page.lines[: len(shown)])


def _quoted_bytes(text: str) -> int:
    """A program returns a page as JSON or prints its repr, and neither may be cut, so escapes count."""
    return len(_QUOTE(text)[1:-1].encode()) + text.count("'")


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
