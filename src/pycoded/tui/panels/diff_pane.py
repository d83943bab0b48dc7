"""A dialog's text and diff, as one window that scrolls."""

from textual.strip import Strip

from pycoded.app.cells import wrap_text
from pycoded.tui import theme
from pycoded.tui.panels.rows import line
from pycoded.tui.render.diff import DiffLines
from pycoded.workspace.edit.changes import ChangeSet

MAX_LEADING_ROWS = 3  # of text above a diff; the rest follows it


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
