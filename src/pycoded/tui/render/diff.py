"""A ChangeSet as coloured lines. All of it is measured, but only the lines that are asked for are drawn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.render.rows import MIN_WIDTH, Row, Spans, divide, flow
from pycoded.tui.text import chop, visible
from pycoded.workspace.changes import ChangeSet, FileChange, Node
from pycoded.workspace.diff import DiffLine

MAX_COMPARED_WORDS = 200  # comparing words takes quadratic time
MIN_LIKENESS = 0.5  # below this, a line was rewritten and marking its words is noise
CACHED_LINES = 256

_SIGNS = {" ": theme.PLAIN, "+": theme.ADDED, "-": theme.REMOVED}
_STATUSES = {"created": theme.ADDED, "modified": theme.WARNING, "deleted": theme.REMOVED}
_ENDINGS = {b"\r\n": "CRLF", b"\n": "LF", b"\r": "CR"}
_WORD = re.compile(r"\w+| +|.")

Draw = Callable[[], Sequence[Row]]


class DiffRows(Sequence[Row]):
    def __init__(self, changes: ChangeSet, width: int, gutter: Spans = ()) -> None:
        self._width, self._gutter = width - sum(span.cell_length for span in gutter), gutter
        self._starts: list[int] = []
        self._draws: list[Draw] = []
        self._length = 0
        self._drawn = lru_cache(CACHED_LINES)(lambda index: self._draws[index]())
        for index, change in enumerate(changes):
            if index:
                self._add_text(())
            self._add_file(change)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        index = range(self._length)[index]
        line = bisect_right(self._starts, index) - 1
        row = self._drawn(line)[index - self._starts[line]]
        return row._replace(gutter=self._gutter + row.gutter)

    def _add(self, height: int, draw: Draw) -> None:
        self._starts.append(self._length)
        self._draws.append(draw)
        self._length += height

    def _add_text(self, spans: Spans, indent: int = 0) -> None:
        rows = flow([spans], (Segment(" " * indent, theme.PLAIN),), self._width)
        self._add(len(rows), lambda: rows)

    def _add_file(self, change: FileChange) -> None:
        path = Segment(visible(change.path).replace("\n", "\\n"), theme.STRONG)
        status = Segment(f"{change.status} ", _STATUSES[change.status])
        self._add_text((status, path, *count_spans(change.count("+"), change.count("-"))))
        for note in _notes(change):
            self._add_text((Segment(note, theme.WARNING),), indent=2)
        digits = len(str(max((max(hunk.old.stop, hunk.new.stop) for hunk in change.hunks), default=0)))
        room = max(self._width - digits - len("  + "), MIN_WIDTH)
        for index, hunk in enumerate(change.hunks):
            if index:
                self._add_text((Segment("⋮", theme.MUTED),), indent=digits)
            for line, other in _with_counterparts(hunk.lines):
                self._add(len(chop(_text(line), room)), partial(_line_rows, line, other, digits, room))
                if note := _ending_note(line, other):
                    self._add_text((Segment(note, theme.COMMENT),), indent=digits + len("  + "))


class DiffLines:
    """The same rows as strips of exactly `width` cells."""

    def __init__(self, changes: ChangeSet, width: int) -> None:
        self._rows, self._width = DiffRows(changes, width), width

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Strip:
        row: Row = self._rows[index]
        return row.strip(self._width)


def count_spans(added: int, removed: int) -> Spans:
    counts = ((added, "+", theme.ADDED), (removed, "−", theme.REMOVED))
    return tuple(Segment(f" {sign}{count}", style) for count, sign, style in counts if count)


def _notes(change: FileChange) -> Iterator[str]:
    """What the lines cannot show."""
    before, after = change.before, change.after
    nodes = [node for node in (before, after) if node]
    kinds = " → ".join(dict.fromkeys("symbolic link" if node.kind == "link" else node.kind for node in nodes))
    if kinds != "file":
        yield kinds
    elif any(b"\0" in node.content for node in nodes):
        yield f"binary file, {' → '.join(f'{len(node.content):,}' for node in nodes)} bytes"
    elif not any(node.content for node in nodes):
        yield "empty file"
    if before and after and before.content and after.content:
        old, new = _line_endings(before), _line_endings(after)
        if old and new and old != new and change.hunks:
            yield f"line endings {old} → {new}"
    if after and after.mode is not None:
        if before and before.mode not in (None, after.mode):
            yield f"mode {before.mode:o} → {after.mode:o}"
        elif not before and after.kind == "file" and after.mode & 0o111:
            yield f"mode {after.mode:o}"


def _line_endings(node: Node) -> str:
    pairs = node.content.count(b"\r\n")
    used = [name for ending, name in _ENDINGS.items() if node.content.count(ending) > (len(ending) == 1) * pairs]
    return " and ".join(used)


def _ending(line: DiffLine) -> bytes:
    return line.content[len(line.content.rstrip(b"\r\n")) :]


def _ending_note(line: DiffLine, other: DiffLine | None) -> str:
    if not (ending := _ending(line)):
        return "no newline at end of file"
    # Text after a lone CR is on a new line here, but many programs read it as part of this one.
    return "ends in CR" if ending == b"\r" and not (other and _ending(other) == ending) else ""


def _text(line: DiffLine) -> str:
    return visible(line.content.rstrip(b"\r\n").decode(errors="backslashreplace"))


def _with_counterparts(lines: Sequence[DiffLine]) -> Iterator[tuple[DiffLine, DiffLine | None]]:
    """Pair the nth removed line of each run of changes with its nth added line."""
    for _, group in groupby(lines, lambda line: line.sign == " "):
        run = list(group)
        removed = sum(line.sign == "-" for line in run)
        paired = min(removed, len(run) - removed)
        for index, line in enumerate(run):
            place, other = (index, index + removed) if index < removed else (index - removed, index - removed)
            yield line, run[other] if place < paired else None


def _line_rows(line: DiffLine, other: DiffLine | None, digits: int, room: int) -> list[Row]:
    text, style = _text(line), _SIGNS[line.sign]
    spans = _mark_words(text, _text(other), style) if other else [Segment(text, style)]
    first = (Segment(f" {line.number:>{digits}} ", theme.MUTED), Segment(f"{line.sign} ", style))
    rest = (Segment(" " * (digits + 2) + "↪ ", theme.MUTED),)
    bodies = divide(spans, chop(text, room))
    return [Row(rest if index else first, body, index > 0) for index, body in enumerate(bodies)]


def _mark_words(text: str, other: str, style: Style) -> list[Segment]:
    if max(len(text), len(other)) > MAX_COMPARED_WORDS * 10:
        return [Segment(text, style)]
    words, other_words = _WORD.findall(text), _WORD.findall(other)
    matcher = SequenceMatcher(None, words, other_words, autojunk=False)
    if max(len(words), len(other_words)) > MAX_COMPARED_WORDS or matcher.ratio() < MIN_LIKENESS:
        return [Segment(text, style)]
    return [
        Segment("".join(words[start:end]), style if tag == "equal" else style + theme.CHANGED_WORD)
        for tag, start, end, _, _ in matcher.get_opcodes()
    ]
