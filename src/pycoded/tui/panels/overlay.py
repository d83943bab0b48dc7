"""The overlays of plugins, such as the list of completions."""

from collections.abc import Callable

from rich.cells import cell_len, set_cell_size
from textual.strip import Strip

from pycoded.app.cells import one_line
from pycoded.extensions.plugin import Overlay
from pycoded.tui import theme
from pycoded.tui.panels.rows import FRAME_WIDTH, Rows, framed, line

MAX_ROWS = 8
_MARK = "❯ "

OverlaySource = Callable[[Callable[[Overlay], None]], None]  # hands over each overlay that is open


class OverlayPanel(Rows):
    def __init__(self, source: OverlaySource) -> None:
        super().__init__()
        self._source = source

    def draw(self, width: int) -> list[Strip]:
        rows: list[Strip] = []
        height = max(min(MAX_ROWS, self.app.size.height // 3), 1)
        self._source(lambda overlay: rows.extend(_draw(overlay, width, height)))
        return rows[: self.app.size.height // 2 + 1]


def _draw(overlay: Overlay, width: int, height: int) -> list[Strip]:
    room, count, selected = width - FRAME_WIDTH - len(_MARK), len(overlay.rows), overlay.selected
    top = max(min((selected or 0) - height // 2, count - height), 0)
    shown = [
        (one_line(label, room * 2 // 3 if description else room), description)
        for label, description in overlay.rows[top : top + height]
    ]
    column = max((cell_len(label) for label, _ in shown), default=0) + 2
    body = []
    for index, (label, description) in enumerate(shown, top):
        mark, style = (_MARK, theme.ACCENT + theme.STRONG) if index == selected else (" " * len(_MARK), theme.PLAIN)
        about = one_line(description, room - column)
        body.append(line((mark + set_cell_size(label, column), style), (about, theme.MUTED)))
    position = f"{(selected or 0) + 1} of {count}" if count > height else ""
    title, hint = one_line(f"{overlay.title} {position}", room), one_line(overlay.hint, room)
    return framed(body, width, theme.MUTED, [(title, theme.PLAIN)] * bool(title), [(hint, theme.MUTED)] * bool(hint))
