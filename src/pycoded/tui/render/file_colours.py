"""Syntax colours for any line of a file, at a cost that does not grow with the file or the line's place in it."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from rich.segment import Segment

from pycoded.text.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.render.highlight import language_of, lazy_spans
from pycoded.tui.render.rows import Spans, divide
from pycoded.workspace.edit.diffs import DiffLine

MAX_FILE_BYTES = 2**20
MAX_LINE_BYTES = 400  # some lexers take quadratic time
PAGE_LINES = 16  # coloured at a time
SURROUNDING_LINES = 80  # read on each side, for a string or a comment that spans lines
CACHED_PAGES = 32
CACHED_READINGS = 4
_DECLARATION = re.compile(
    rb"[ \t]*(?:async|class|def|export|fn|func|function|impl|private|pub|public|static) .*[:{(;]\s*$"
)


class FileColours:
    """Nothing is read until a line is asked for."""

    def __init__(self, path: str, content: bytes) -> None:
        self._path, self._content = path, content

    def spans(self, line: DiffLine) -> Sequence[Segment]:
        if len(self._content) > MAX_FILE_BYTES or len(line.content) > MAX_LINE_BYTES:
            return [Segment(drawn_text(line.content), theme.PLAIN)]
        page, place = divmod(line.number - 1, PAGE_LINES)
        return _cached_page(self, page)[place]

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._content.splitlines()

    def page(self, index: int) -> list[Spans]:
        first, stop = index * PAGE_LINES, (index + 1) * PAGE_LINES
        start = self._start_for(first)
        done, rest = _cached_reading(self, start)
        done += islice(rest, max(stop - start - len(done), 0))
        return done[first - start : stop - start]

    def reading(self, start: int) -> tuple[list[Spans], Iterator[Spans]]:
        """The lines that are coloured so far, and those to come. Pages with one start share them."""
        lines = self._lines[start : start + PAGE_LINES + 2 * SURROUNDING_LINES]
        texts = [drawn_text(line) if len(line) <= MAX_LINE_BYTES else "" for line in lines]
        pieces = (piece for text in texts for piece in (text, "\n"))
        return [], islice(divide(lazy_spans("\n".join(texts), language_of(self._path)), pieces), 0, None, 2)

    def _start_for(self, first: int) -> int:
        """A line that is most likely outside any string or comment."""
        for index in range(first, max(first - SURROUNDING_LINES, 0), -1):
            if _DECLARATION.match(self._lines[index][:MAX_LINE_BYTES]):
                return index
        return 0 if first <= SURROUNDING_LINES else first


_cached_page = lru_cache(CACHED_PAGES)(FileColours.page)
_cached_reading = lru_cache(CACHED_READINGS)(FileColours.reading)


def decoded(line: bytes) -> str:
    return line.rstrip(b"\r\n").decode(errors="backslashreplace")


def drawn_text(line: bytes) -> str:
    return visible(decoded(line))
