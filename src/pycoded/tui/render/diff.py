"""A ChangeSet as coloured lines. All of it is measured, but only the lines that are asked for are drawn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby, pairwise
from typing import Any

from rich.segment import Segment
from textual.strip import Strip

from pycoded.app.cells import chop
from pycoded.app.words.change_notes import notes_on
from pycoded.text.terminal_text import TAB_WIDTH, visible, visible_line
from pycoded.tui import theme
from pycoded.tui.render.diff_line import abridged, margin, painted
from pycoded.tui.render.file_colours import MAX_LINE_BYTES, FileColours, decoded, drawn_text
from pycoded.tui.render.loading import load_aside
from pycoded.tui.render.rows import MIN_WIDTH, Row, Spans, cells_of, divide, flow, text_of
from pycoded.workspace.diagnostics.source import Finding
from pycoded.workspace.edit.changes import CellsChange, ChangeSet, FileChange
from pycoded.workspace.edit.diffs import DiffLine
from pycoded.workspace.edit.long_lines import Stretch, abridge, compare
from pycoded.workspace.edit.selection import ChangeItem

NEARBY_LINES = 6  # how far to look for the line that a changed one replaces
CACHED_LINES = 256
FILES_AT_ONCE = 200  # more take too long to measure between two keys
ERRORS_PER_LINE = 3
ERROR_MARK = "▲ "
_STATUSES = {"created": theme.ADDED, "modified": theme.WARNING, "deleted": theme.REMOVED}
RowAt = Callable[[int], Row]
Draw = Callable[[], RowAt]


class DiffRows(Sequence[Row]):
    def __init__(self, changes: ChangeSet, width: int, gutter: Spans = (), errors: Sequence[Finding] = ()) -> None:
        """Each of the `errors` is drawn under its line, if the diff has that."""
        self._errors: dict[str, dict[int, list[Finding]]] = {}
        for error in errors:
            self._errors.setdefault(error.path, {}).setdefault(error.line, []).append(error)
        self._width, self._gutter = width - cells_of(gutter), gutter
        self._starts: list[int] = []
        self._draws: list[Draw] = []
        self._length = 0
        self._drawn = lru_cache(CACHED_LINES)(lambda index: self._draws[index]())
        self.part_starts: list[int] = []  # the first row of each part that can be rejected
        for index, item in enumerate(changes.items):
            if index:
                self._add_text(())
            self.part_starts.append(self._length)
            for change in item.diffs:
                self._add_file(item, change)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        index = range(self._length)[index]
        line = bisect_right(self._starts, index) - 1
        row = self._drawn(line)(index - self._starts[line])
        return row._replace(gutter=self._gutter + row.gutter)

    def _add(self, height: int, draw: Draw) -> None:
        self._starts.append(self._length)
        self._draws.append(draw)
        self._length += height

    def _add_text(self, spans: Spans, indent: int = 0) -> None:
        rows = partial(flow, [spans], (Segment(" " * indent, theme.PLAIN),), self._width)
        fits = indent + cells_of(spans) <= self._width
        self._add(1 if fits else len(rows()), lambda: rows().__getitem__)

    def _add_file(self, item: ChangeItem, change: FileChange) -> None:
        lead: Spans = (Segment(f"{change.status} ", _STATUSES[change.status]),)
        if item.is_rename:
            lead = Segment("renamed ", theme.WARNING), _path(item.changes[0]), Segment(" → ", theme.PLAIN)
        self._add_text((*lead, _path(change), *count_spans(change.count("+"), change.count("-"))))
        if change.before == change.after:
            return
        for note in notes_on(change):
            self._add_text((Segment(note, theme.WARNING),), indent=2)
        digits = len(str(max((max(hunk.old.stop, hunk.new.stop) for hunk in change.hunks), default=0)))
        room = max(self._width - digits - len("  + "), MIN_WIDTH)
        name = "cells.py" if isinstance(change, CellsChange) else change.path
        painter = _Painter(digits, room, FileColours(name, change.after.content if change.after else b""))
        errors = self._errors.get(change.path, {}) if _has_its_lines(change) else {}
        for index, hunk in enumerate(change.hunks):
            if index:
                if len(item.parts) > 1:
                    self.part_starts.append(self._length)
                self._add(1, lambda: lambda _: Row((Segment(" " * digits + "⋮", theme.MUTED),)))
            text = b"".join([line.content for line in hunk.lines])
            is_plain = text.count(b"\n") == len(hunk.lines) and _plain_lines(room).fullmatch(text.expandtabs(TAB_WIDTH))
            if is_plain and not any(number - 1 in hunk.new for number in errors):
                self._add(len(hunk.lines), partial(painter.plain_hunk, hunk.lines))
                continue
            for run, opposites in _runs(hunk.lines):
                self._add_run(run, opposites, painter, errors if run and run[0].sign != "-" else {})

    def _add_run(
        self, run: list[DiffLine], opposites: list[DiffLine], painter: "_Painter", errors: dict[int, list[Finding]]
    ) -> None:
        is_plain = _plain_lines(painter.room).fullmatch
        to_measure = [
            place
            for place, line in enumerate(run)
            if line.number in errors or not is_plain(line.content.expandtabs(TAB_WIDTH))
        ]
        abridgements = _abridgements(run, opposites) if to_measure else {}
        for previous, place in pairwise([-1, *to_measure, len(run)]):
            if between := place - previous - 1:
                self._add(between, partial(painter.plain_run, run, opposites, previous + 1))
            if place == len(run):
                break
            if (line := run[place]).number in abridgements:
                spans = abridged(line.sign, abridgements[line.number])
                self._add(len(chop(text_of(spans), painter.room)), partial(painter.rows, line, spans))
            else:
                height = len(chop(drawn_text(line.content), painter.room))
                self._add(height, partial(painter.line, run, opposites, place))
            if note := _ending_note(line, opposites[place] if place < len(opposites) else None):
                self._add_text((Segment(note, theme.COMMENT),), indent=painter.digits + len("  + "))
            self._add_errors(errors.get(line.number, []), painter.digits + len("  "))

    def _add_errors(self, errors: Sequence[Finding], indent: int) -> None:
        sayings = [visible(error.saying) for error in errors[:ERRORS_PER_LINE]]
        if len(errors) > ERRORS_PER_LINE:
            sayings[-1] = f"and {len(errors) - ERRORS_PER_LINE + 1:,} more on this line"
        mark, blank = (Segment(" " * indent + each, theme.FINDING) for each in (ERROR_MARK, "  "))
        for saying in sayings:
            first, *rest = flow([(Segment(saying, theme.FINDING),)], (blank,), self._width)
            self._add_rows([first._replace(gutter=(mark,)), *rest])

    def _add_rows(self, rows: Sequence[Row]) -> None:
        self._add(len(rows), lambda: rows.__getitem__)


class DiffLayout:
    """Makes the rows of one ChangeSet for each new width. Those of many files are made aside."""

    def __init__(self, changes: ChangeSet, gutter: Spans = ()) -> None:
        self.changes, self._gutter = changes, gutter
        self._latest: tuple[object, Callable[[], DiffRows]] | None = None

    def rows(self, width: int, errors: Sequence[Finding] = ()) -> DiffRows:
        lay_out = partial(DiffRows, self.changes, width, self._gutter, errors)
        if len(self.changes) <= FILES_AT_ONCE:
            return lay_out()
        if not self._latest or self._latest[0] != (width, errors):
            self._latest = (width, errors), load_aside(lay_out)
        return self._latest[1]()


class DiffLines:
    """The same rows as strips of exactly `width` cells."""

    def __init__(self, layout: DiffLayout, width: int, errors: Sequence[Finding] = ()) -> None:
        self._rows, self._width = layout.rows(width, errors), width

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Strip:
        row: Row = self._rows[index]
        return row.strip(self._width)


def off_the_diff(errors: Sequence[Finding], items: Iterable[ChangeItem]) -> list[Finding]:
    """Those whose lines it does not show."""
    if not errors:
        return []
    hunks = {diff.path: diff.hunks for item in items for diff in item.diffs if _has_its_lines(diff)}
    return [it for it in errors if not any(it.line - 1 in hunk.new for hunk in hunks.get(it.path, ()))]


def _has_its_lines(change: FileChange) -> bool:
    return not isinstance(change, CellsChange)


def count_spans(added: int, removed: int) -> Spans:
    counts = ((added, "+", theme.ADDED), (removed, "−", theme.REMOVED))
    return tuple(Segment(f" {sign}{count:,}", style) for count, sign, style in counts if count)


def _path(change: FileChange) -> Segment:
    return Segment(visible_line(change.path), theme.STRONG)


def _ending(line: DiffLine) -> bytes:
    return line.content[len(line.content.rstrip(b"\r\n")) :]


def _ending_note(line: DiffLine, other: DiffLine | None) -> str:
    if not (ending := _ending(line)):
        return "no newline at end of file"
    # Text after a lone CR is on a new line here, but many programs read it as part of this one.
    return "ends in CR" if ending == b"\r" and not (other and _ending(other) == ending) else ""


def _runs(lines: Sequence[DiffLine]) -> Iterator[tuple[list[DiffLine], list[DiffLine]]]:
    """Each run of lines with one sign, and the lines that it replaces or that replace it."""
    for _, group in groupby(lines, lambda line: line.sign == " "):
        run = list(group)
        removed = sum(line.sign == "-" for line in run)
        yield run[:removed], run[removed:]
        yield run[removed:], run[:removed]


def _nearby(lines: Sequence[DiffLine], index: int) -> list[str]:
    near = lines[max(index - NEARBY_LINES, 0) : index + NEARBY_LINES + 1]
    return [drawn_text(line.content) for line in near if len(line.content) <= MAX_LINE_BYTES]


@lru_cache(16)
def _plain_lines(room: int) -> re.Pattern[bytes]:
    """Matches whole ASCII lines that fit in `room`, which need no measuring."""
    return re.compile(rb"(?>(?:[ -~]{0,%d}+\r?\n)+)" % room)


def _abridgements(run: list[DiffLine], opposites: list[DiffLine]) -> dict[int, list[Stretch]]:
    """By their numbers, the long lines of `run` that are partly unchanged. Each is compared with its like in order."""
    mine, others = ([line for line in lines if len(line.content) > MAX_LINE_BYTES] for lines in (run, opposites))
    if mine and mine[0].sign == " ":
        return {line.number: abridge(decoded(line.content)) for line in mine}
    found = {}
    for line, other in zip(mine, others, strict=False):
        old, new = (line, other) if line.sign == "-" else (other, line)
        if sides := compare(decoded(old.content), decoded(new.content)):
            found[line.number] = sides[line is new]
    return found


@dataclass(frozen=True)
class _Painter:
    """Draws the lines of one file."""

    digits: int
    room: int
    colours: FileColours  # of the new file; a removed line has none

    def plain_hunk(self, lines: Sequence[DiffLine]) -> RowAt:
        places = [(run, opposites, index) for run, opposites in _runs(lines) for index in range(len(run))]
        return lru_cache(CACHED_LINES)(lambda y: self.line(*places[y])(0))

    def plain_run(self, run: list[DiffLine], opposites: list[DiffLine], start: int) -> RowAt:
        return lru_cache(CACHED_LINES)(lambda y: self.line(run, opposites, start + y)(0))

    def line(self, run: list[DiffLine], opposites: list[DiffLine], index: int) -> RowAt:
        line = run[index]
        syntax = [Segment(drawn_text(line.content))] if line.sign == "-" else self.colours.spans(line)
        others = _nearby(opposites, index) if len(line.content) <= MAX_LINE_BYTES else []
        return self.rows(line, painted(line.sign, syntax, _nearby(run, index) if others else [], others))

    def rows(self, line: DiffLine, spans: Sequence[Segment]) -> RowAt:
        first = margin(line.sign, f" {line.number:>{self.digits}}", line.sign)
        rest = margin(line.sign, " " * (self.digits + 1), "↪")
        pieces = chop(text_of(spans), self.room)
        if len(spans) == 1:  # a huge line is not divided ahead of need
            return lambda y: Row(rest if y else first, (Segment(pieces[y], spans[0].style),), y > 0)
        bodies = list(divide(spans, pieces))
        return lambda y: Row(rest if y else first, bodies[y], y > 0)
