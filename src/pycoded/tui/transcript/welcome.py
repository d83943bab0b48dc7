"""What the transcript shows before the first message, if there is room."""

from rich.cells import cell_len
from rich.segment import Segment

from pycoded import __version__
from pycoded.tui import theme
from pycoded.tui.render.rows import Row

_LOGO = (
    "┌─┐┬ ┬┌─┐┌─┐┌┬┐┌─┐┌┬┐",
    "├─┘└┬┘│  │ │ ││├┤  ││",
    "┴   ┴ └─┘└─┘─┴┘└─┘─┴┘",
)
_LINES = (
    *((line, theme.ACCENT) for line in _LOGO),
    (f"pycoded {__version__}", theme.MUTED),
    ("", theme.PLAIN),
    ("Ask a question or describe a change.", theme.PLAIN),
    ("/help lists the commands and keys.", theme.MUTED),
)


def welcome_rows(width: int, height: int) -> list[Row]:
    rows = [Row((Segment(" " * ((width - cell_len(text)) // 2) + text, style),)) for text, style in _LINES]
    return [*[Row()] * ((height - len(rows)) // 2), *rows] if len(rows) <= height else []
