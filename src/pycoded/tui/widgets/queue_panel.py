"""The messages that wait for the running turn."""

from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.state import State
from pycoded.tui.text import one_line
from pycoded.tui.widgets.rows import Rows, line

MAX_ROWS = 3
_LABEL = " Queued: "


class QueuePanel(Rows):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def draw(self, width: int) -> list[Strip]:
        with self._state.lock:
            shown, hidden = self._state.queued[-MAX_ROWS:], len(self._state.queued) - MAX_ROWS
        room = max(width - len(_LABEL), 1)
        rows = [line((_LABEL, theme.ACCENT), (one_line(text[: room * 8], room), theme.PLAIN)) for text in shown]
        return [line((f" {hidden} more queued before these", theme.MUTED)), *rows] if hidden > 0 else rows
