"""What scrolls inside an approval or a dialog: a call's arguments, or a diff."""

from typing import Protocol

from rich.style import Style
from textual.strip import Strip

from pycoded.app.cells import chop, wrap, wrap_text
from pycoded.messages import Json
from pycoded.text.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.panels.rows import line
from pycoded.tui.render.diff import DiffLayout, DiffLines
from pycoded.wording import as_text
from pycoded.workspace.edit.changes import ChangeSet

STEP_ROWS = 3
MAX_LEADING_ROWS = 3  # of text above a diff; the rest follows it
ALARM = theme.WARNING + theme.STRONG


class Lines(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Strip: ...


class ArgumentLines:
    """Rows in which nothing is cut or hidden. `↪` tells a wrapped row from a new line."""

    def __init__(self, arguments: Json, width: int, shell_argument: str = "", question: str = "") -> None:
        self._rows: list[tuple[str, str, Style]] = [("", row, ALARM) for row in prose_rows(question, width)]
        self._width = max(width - len("$ "), 2)
        reason = ""
        for name, value in arguments.items():
            if name == "reason" and isinstance(value, str):
                reason = value.strip()
            elif name and name == shell_argument:
                self._add("$ ", as_text(value))
            else:
                self._add("  ", f"{name}: {as_text(value)}")
        if reason:  # last, and marked on every row, so that it can neither hide the facts nor pass for them
            self._rows.append(("The model's reason:", "", theme.PLAIN))
            self._rows += [("> ", row, theme.EMPHASIS) for row in prose_rows(reason, self._width)]

    def _add(self, mark: str, text: str) -> None:
        for source_line in visible(text).split("\n"):
            first, *rest = chop(source_line, self._width)
            self._rows += [(mark, first, theme.STRONG), *(("↪ ", row, theme.STRONG) for row in rest)]
            mark = "  "

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Strip:
        mark, text, style = self._rows[index]
        return line((mark, theme.MUTED), (text, style))


def prose_rows(text: str, width: int) -> list[str]:
    return [row for each in visible(text).splitlines() for row in wrap(each, width)]


class NotesAndDiff:
    """A dialog's text above its diff. Most of a long text goes below, so that the diff begins in view."""

    def __init__(self, text: str, layout: DiffLayout, width: int) -> None:
        self._above, self._diff = wrap_text(text, width), DiffLines(layout, width)
        self._below: list[str] = []
        if layout.changes and len(self._above) > MAX_LEADING_ROWS:
            self._below = ["", *self._above[MAX_LEADING_ROWS - 1 :]]
            self._above[MAX_LEADING_ROWS - 1 :] = ["… more notes follow the diff (End)"]
        elif layout.changes and self._above:
            self._above.append("")

    def __len__(self) -> int:
        return len(self._above) + len(self._diff) + len(self._below)

    def __getitem__(self, index: int) -> Strip:
        if index < len(self._above):
            return line((self._above[index], theme.PLAIN))
        index -= len(self._above)
        if index < len(self._diff):
            return self._diff[index]
        return line((self._below[index - len(self._diff)], theme.PLAIN))


class Scroller:
    """A window of `page` rows, from `top`."""

    PAGE_OVERLAP = 1  # rows that PgUp and PgDn keep in view

    def __init__(self, rows: Lines, top: int = 0) -> None:
        self.rows = rows
        self.top = top
        self.page = 1

    @property
    def end(self) -> int:
        return min(self.top + self.page, len(self.rows))

    @property
    def overflows(self) -> bool:
        return len(self.rows) > self.page

    def fit(self, height: int) -> list[Strip]:
        """Take this height, and return the rows in view."""
        self.page = max(height, 1)
        self.scroll_by(0)
        return [self._strip(y) for y in range(self.top, self.end)]

    def scroll_by(self, rows: int) -> None:
        self.top = max(min(self.top + rows, len(self.rows) - self.page), 0)

    def scroll_by_key(self, key: str) -> bool:
        """Return whether the key is one that scrolls."""
        page, whole = max(self.page - self.PAGE_OVERLAP, 1), len(self.rows)
        steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -whole, "end": whole}
        if key in steps:
            self.scroll_by(steps[key])
        return key in steps

    def _strip(self, y: int) -> Strip:
        return self.rows[y]


class DiffPane(Scroller):
    """A dialog's text and diff, which knows whether the user has seen every row."""

    PAGE_OVERLAP = 0

    def __init__(self, text: str, changes: ChangeSet) -> None:
        super().__init__(NotesAndDiff("", DiffLayout(ChangeSet()), 0))
        self._text, self._layout = text, DiffLayout(changes)
        self._width = 0
        self._rows_seen = 0  # from the top, with no gap
        self.was_drawn = self.was_read = False

    def draw(self, width: int, height: int) -> list[Strip]:
        if width != self._width:
            self._width, self.rows = width, NotesAndDiff(self._text, self._layout, width)
        shown = self.fit(height - 1 if len(self.rows) > height else height)  # one row says where the window is
        self.was_drawn = True
        if self.top <= self._rows_seen:
            self._rows_seen = max(self._rows_seen, self.end)
        self.was_read |= self._rows_seen >= len(self.rows)
        if self.overflows:
            shown.append(line((f"lines {self.top + 1:,} to {self.end:,} of {len(self.rows):,}", theme.MUTED)))
        return shown
