"""What scrolls inside an approval or a dialog: a call's arguments, or a diff."""

import json
from bisect import bisect_right

from textual.strip import Strip

from pycoded.app.cells import chop, wrap_text
from pycoded.messages import Json
from pycoded.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.panels.rows import line
from pycoded.tui.render.diff import DiffLines, DiffRows
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.edit.selection import ChangePart, Selection

STEP_ROWS = 3
MARGIN = 3  # cells for the cursor and the mark
MAX_LEADING_ROWS = 3  # of text above a diff; the rest follows it


class ArgumentLines:
    """Rows in which nothing is cut or hidden. `↪` tells a wrapped row from a new line."""

    def __init__(self, arguments: Json, width: int, shell_argument: str = "") -> None:
        self._rows: list[tuple[str, str]] = []
        for name, value in arguments.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            mark, text = ("$ ", text) if name and name == shell_argument else ("  ", f"{name}: {text}")
            for source_line in visible(text).split("\n"):
                first, *rest = chop(source_line, max(width - len(mark), 2))
                self._rows += [(mark, first), *(("↪ ", row) for row in rest)]
                mark = "  "

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Strip:
        mark, text = self._rows[index]
        return line((mark, theme.MUTED), (text, theme.STRONG))


class Scroller:
    """A window on some rows."""

    def __init__(self, rows: DiffLines | ArgumentLines | DiffRows) -> None:
        self.rows = rows
        self.top = 0
        self.page = 1

    @property
    def end(self) -> int:
        return min(self.top + self.page, len(self.rows))

    @property
    def overflows(self) -> bool:
        return len(self.rows) > self.page

    def scroll_by(self, rows: int) -> None:
        self.top = max(min(self.top + rows, len(self.rows) - self.page), 0)

    def scroll_by_key(self, key: str) -> bool:
        page, whole = max(self.page - 1, 1), len(self.rows)
        steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -whole, "end": whole}
        if is_taken := key in steps and self.overflows:
            self.scroll_by(steps[key])
        return is_taken

    def strip(self, y: int) -> Strip:
        return self.rows[y]


class HunkPicker(Scroller):
    """A diff with a cursor, which is always on a part that is in view."""

    rows: DiffRows

    def __init__(self, changes: ChangeSet, selection: Selection, width: int, cursor: int) -> None:
        super().__init__(DiffRows(changes, width - MARGIN))
        self._selection, self._width = selection, width - MARGIN
        self._starts = self.rows.part_starts
        self.cursor = cursor
        self.top = self._starts[cursor]
        self.spared: list[str] = []  # by the last toggle

    @property
    def part(self) -> ChangePart:
        return self._selection.parts[self.cursor]

    def scroll_by(self, rows: int) -> None:
        super().scroll_by(rows)
        self.cursor = min(max(self.cursor, self._part_at(self.top)), self._part_at(self.end - 1))

    def press(self, key: str) -> bool:
        part, siblings = self.part, self._selection.items[self.part.path].parts
        first, self.spared = self.cursor - part.hunk, []
        if key in ("space", "f"):
            self.spared = self._selection.toggle([part] if key == "space" else siblings)
        elif key == "down" and self._stop(self.cursor) > self.end:
            self.scroll_by(min(STEP_ROWS, self.page))
        elif key == "up" and self._starts[self.cursor] < self.top:
            self.scroll_by(-min(STEP_ROWS, self.page))
        else:
            previous_file = first - 1 - self._selection.parts[first - 1].hunk if first else 0
            moves = {"up": self.cursor - 1, "down": self.cursor + 1, "home": 0, "end": len(self._starts) - 1}
            moves |= {"left": previous_file, "right": first + len(siblings)}
            if key not in moves:
                return False
            if 0 <= moves[key] < len(self._starts):
                self._move_to(moves[key])
        return True

    def strip(self, y: int) -> Strip:
        index = self._part_at(y)
        is_rejected = self._selection.parts[index] in self._selection.rejected
        mark = ("✗ ", theme.ERROR + theme.STRONG) if is_rejected else ("✓ ", theme.SUCCESS + theme.STRONG)
        is_marked = y == max(self._starts[index], self.top)
        row: Strip = self.rows[y].strip(self._width)
        margin = line(("▌" if index == self.cursor else " ", theme.ACCENT), mark if is_marked else ("  ", theme.PLAIN))
        return Strip.join([margin, line((row.text, theme.MUTED)) if is_rejected else row])

    def _move_to(self, index: int) -> None:
        self.cursor = index
        self.top = min(max(self.top, self._stop(index) - self.page), self._starts[index])

    def _part_at(self, y: int) -> int:
        return bisect_right(self._starts, y) - 1

    def _stop(self, index: int) -> int:
        return self._starts[index + 1] if index + 1 < len(self._starts) else len(self.rows)


class DiffPane:
    def __init__(self, text: str, changes: ChangeSet) -> None:
        self._text, self._changes = text, changes
        self._rows: list[str] = []
        self._trailing: list[str] = []
        self._diff = DiffLines(ChangeSet(), 0)
        self._width = self._top = self._page = 0
        self.overflows = self.was_read = False
        self._rows_seen = 0  # from the top, with no gap

    def scroll(self, key: str, *, by_line: bool) -> bool:
        """Return whether the key was one for scrolling."""
        steps = {"pageup": -self._page, "pagedown": self._page, "home": -self._length, "end": self._length}
        steps |= {"up": -1, "down": 1} if by_line else {}
        self._top += steps.get(key, 0)
        return key in steps

    def draw(self, width: int, height: int) -> list[Strip]:
        if width != self._width:
            self._width, self._diff = width, DiffLines(self._changes, width)
            self._rows = wrap_text(self._text, width)
            self._trailing = []
            if self._changes and len(self._rows) > MAX_LEADING_ROWS:
                self._trailing = ["", *self._rows[MAX_LEADING_ROWS - 1 :]]
                self._rows[MAX_LEADING_ROWS - 1 :] = ["… more notes follow the diff (End)"]
            elif self._changes and self._rows:
                self._rows.append("")
        self.overflows = self._length > height
        self._page = max(height - 1, 1) if self.overflows else self._length
        self._top = max(min(self._top, self._length - self._page), 0)
        stop = self._top + self._page
        if self._top <= self._rows_seen:
            self._rows_seen = max(self._rows_seen, stop)
        self.was_read |= self._rows_seen >= self._length
        place = [line((f"lines {self._top + 1:,} to {stop:,} of {self._length:,}", theme.MUTED))]
        return [*map(self._row, range(self._top, stop)), *(place if self.overflows else [])]

    @property
    def _length(self) -> int:
        return len(self._rows) + len(self._diff) + len(self._trailing)

    def _row(self, y: int) -> Strip:
        if (past := y - len(self._rows) - len(self._diff)) >= 0:
            return line((self._trailing[past], theme.PLAIN))
        return line((self._rows[y], theme.PLAIN)) if y < len(self._rows) else self._diff[y - len(self._rows)]
