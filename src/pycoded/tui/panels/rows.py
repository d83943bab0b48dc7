"""The base of the fixed parts of the screen, and the pieces that they are drawn with."""

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.render.loading import or_when_loaded
from pycoded.tui.textual_private import Painted

StyledText = tuple[str, Style]
FRAME_WIDTH = 4  # the cells that `framed` takes from each row
FRAME_HEIGHT = 2


class Rows(Painted):
    """A full-width widget as tall as its rows. Only a new height causes a layout."""

    DEFAULT_CSS = "Rows { width: 100%; height: 0; }"
    ALLOW_SELECT = False

    _drawn: object = None

    def draw(self, width: int) -> list[Strip]:
        raise NotImplementedError

    def revision(self) -> object:
        """All that the rows depend on but the screen's size, to spare each frame a drawing. None draws every time."""
        return None

    def redraw(self) -> None:
        size, revision = self.app.size, self.revision()
        if revision is not None and self._drawn == (size, revision):
            return
        with or_when_loaded(lambda: self.call_later(self.redraw)):
            rows = self.draw(size.width)
            self._drawn = (size, revision) if revision == self.revision() else None  # another thread may change State
            if rows != self.strips:
                if len(rows) != len(self.strips):
                    self.styles.height = len(rows)
                self.set_strips(rows)


def line(*spans: StyledText) -> Strip:
    return Strip([Segment(text, style) for text, style in spans if text])


def spread(left: Strip, right: Strip, width: int, fill: StyledText = (" ", theme.PLAIN)) -> Strip:
    """`left` and `right` at the two ends of a row; `left` is cut if they do not fit."""
    left = left.crop(0, max(width - right.cell_length, 0))
    gap = width - left.cell_length - right.cell_length
    return Strip.join([left, line((fill[0] * gap, fill[1])), right])


def framed(
    body: Sequence[Strip], width: int, style: Style, title: Sequence[StyledText] = (), footer: Sequence[StyledText] = ()
) -> list[Strip]:
    def edge(corners: str, label: Sequence[StyledText]) -> Strip:
        padded = [(" ", style), *label, (" ", style)] if any(text for text, _ in label) else []
        return spread(line((corners[0] + "─", style), *padded), line((corners[1], style)), width, ("─", style))

    left, right = line(("│ ", style)), line((" │", style))
    return [edge("╭╮", title), *(spread(Strip.join([left, row]), right, width) for row in body), edge("╰╯", footer)]
