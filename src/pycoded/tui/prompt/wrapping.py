"""Where a draft's characters fall on the screen."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import lru_cache

from rich.cells import cell_len

from pycoded.tui.text import wrap

_wrap = lru_cache(maxsize=256)(wrap)


class WrappedDraft:
    """`spell` gives the text to draw, and must spell each character the same wherever it stands."""

    def __init__(self, text: str, width: int, spell: Callable[[str], str]) -> None:
        self._text, self._spell = text, spell
        self.rows: list[str] = []
        self._starts: list[int] = []  # of each row, in the spelled text
        start = 0
        for line in spell(text).split("\n"):
            for row in _wrap(line, width):
                self.rows.append(row)
                self._starts.append(start)
                start += len(row)
            start += 1

    def locate(self, position: int) -> tuple[int, int]:
        """The row and the cell of a position in the draft."""
        index = len(self._spell(self._text[:position]))
        row = bisect_right(self._starts, index) - 1
        return row, cell_len(self.rows[row][: index - self._starts[row]])

    def position_at(self, row: int, cell: int) -> int:
        """The last position that is not past that cell."""
        return bisect_left(range(len(self._text) + 1), (row, cell + 1), key=self.locate) - 1
