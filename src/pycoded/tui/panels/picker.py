"""A diff with a cursor on one of its hunks, the user's marks beside it, and their comments under it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.panels.comments import Comments
from pycoded.tui.panels.panes import STEP_ROWS, Scroller, prose_rows
from pycoded.tui.panels.rows import line
from pycoded.tui.render.diff import DiffLayout
from pycoded.workspace.diagnostics.source import Finding
from pycoded.workspace.edit.selection import ChangePart, Selection

MARGIN = 3  # cells for the cursor and the mark
KEPT = ("✓ ", theme.SUCCESS + theme.STRONG)
REJECTED = ("✗ ", theme.ERROR + theme.STRONG)
_QUOTE = "  » "


class CommentedDiff:
    def __init__(self, layout: DiffLayout, selection: Selection, width: int, errors: Sequence[Finding]) -> None:
        self._diff, self._selection, self._width = layout.rows(width, errors), selection, width
        self._comments: list[list[str]] = []  # the rows of each part's
        self._length = 0
        self.starts: list[int] = []  # the first row of each part

    def place(self, comments: Comments) -> None:
        room = max(self._width - len(_QUOTE), 2)
        rows = {part: prose_rows(text, room) for part, text in comments.texts.items()}
        self._comments = [rows.get(part, []) for part in self._selection.parts]
        *shifts, added = accumulate(map(len, self._comments), initial=0)
        self.starts = [start + shift for start, shift in zip(self._diff.part_starts, shifts, strict=True)]
        self._length = len(self._diff) + added

    def part_at(self, y: int) -> int:
        return bisect_right(self.starts, y) - 1

    def stop(self, index: int) -> int:
        return self.starts[index + 1] if index + 1 < len(self.starts) else len(self)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Strip:
        at, parts = self.part_at(index), self._selection.parts
        comment = self._comments[at]
        end = self.stop(at) - (at + 1 < len(parts) and not parts[at + 1].hunk)  # a blank row ends a file
        if index >= end:
            return line()
        if index >= end - len(comment):
            return line((_QUOTE, theme.ACCENT), (comment[index - end], theme.ACCENT + theme.STRONG))
        row: Strip = self._diff[self._diff.part_starts[at] + index - self.starts[at]].strip(self._width)
        return line((row.text, theme.MUTED)) if parts[at] in self._selection.rejected else row


class HunkPicker(Scroller):
    """A diff with a cursor, which is always on a part that is in view."""

    rows: CommentedDiff

    def __init__(
        self,
        layout: DiffLayout,
        selection: Selection,
        comments: Comments,
        width: int,
        cursor: int,
        errors: Sequence[Finding] = (),
    ) -> None:
        super().__init__(CommentedDiff(layout, selection, width - MARGIN, errors))
        self.rows.place(comments)
        self._selection, self._comments = selection, comments
        self.cursor = cursor
        self.top = self.rows.starts[cursor]
        self.spared: list[str] = []  # paths that the last toggle also rejected, so that nothing is lost
        self._shows_end = False

    @property
    def part(self) -> ChangePart:
        return self._selection.parts[self.cursor]

    def stay_as(self, other: "HunkPicker") -> None:
        """Show what it showed, though rows have come or gone."""
        part = other.rows.part_at(other.top)
        self.top = min(self.rows.starts[part] + other.top - other.rows.starts[part], self.rows.stop(part) - 1)
        self.page, self.spared = other.page, other.spared

    def show_comment(self) -> None:
        """The comment on the cursor's part has changed."""
        self.rows.place(self._comments)
        self._shows_end = True

    def fit(self, height: int) -> list[Strip]:
        """A new height leaves the cursor where it is, or a mark or a comment would land on another hunk."""
        page = max(height, 1)
        if self._shows_end:
            stop, self._shows_end = self.rows.stop(self.cursor), False
            self.top = min(max(self.top, stop - page), stop - 1)
        elif self.rows.starts[self.cursor] >= self.top + page or page < self.page:
            self.top = max(self.top, min(self.rows.stop(self.cursor) - page, self.rows.starts[self.cursor]))
        return super().fit(height)

    def scroll_by(self, rows: int) -> None:
        super().scroll_by(rows)
        self.cursor = min(max(self.cursor, self.rows.part_at(self.top)), self.rows.part_at(self.end - 1))

    def press(self, key: str) -> bool:
        part, siblings = self.part, self._selection.items[self.part.path].parts
        first, self.spared = self.cursor - part.hunk, []
        if key in ("space", "f"):
            self.spared = self._selection.toggle([part] if key == "space" else siblings)
        elif key == "down" and self.rows.stop(self.cursor) > self.end:
            self.scroll_by(min(STEP_ROWS, self.page))
        elif key == "up" and self.rows.starts[self.cursor] < self.top:
            self.scroll_by(-min(STEP_ROWS, self.page))
        else:
            previous_file = first - 1 - self._selection.parts[first - 1].hunk if first else 0
            moves = {"up": self.cursor - 1, "down": self.cursor + 1, "home": 0, "end": len(self.rows.starts) - 1}
            moves |= {"left": previous_file, "right": first + len(siblings)}
            if key not in moves:
                return False
            if 0 <= moves[key] < len(self.rows.starts):
                self._move_to(moves[key])
                if key in ("left", "right"):  # a file is read from its heading down
                    self.top = self.rows.starts[self.cursor]
        return True

    def _strip(self, y: int) -> Strip:
        index = self.rows.part_at(y)
        mark = REJECTED if self._selection.parts[index] in self._selection.rejected else KEPT
        is_marked = y == max(self.rows.starts[index], self.top)
        margin = line(("▌" if index == self.cursor else " ", theme.ACCENT), mark if is_marked else ("  ", theme.PLAIN))
        return Strip.join([margin, self.rows[y]])

    def _move_to(self, index: int) -> None:
        self.cursor = index
        self.top = min(max(self.top, self.rows.stop(index) - self.page), self.rows.starts[index])
