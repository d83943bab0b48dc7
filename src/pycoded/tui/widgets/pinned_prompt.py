"""The header that keeps a question in view while its answer is being read."""

from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.text import one_line, truncate, wrap
from pycoded.tui.widgets.rows import FRAME_WIDTH, Rows, framed, line


class PinnedPrompt(Rows):
    _question: str | None = None

    def pin(self, question: str | None) -> None:
        self._question = question
        self.redraw()

    def draw(self, width: int) -> list[Strip]:
        if self._question is None:
            return []
        room = max(width - FRAME_WIDTH, 2)
        first, *rest = wrap(one_line(self._question[: room * 8], room * 3), room)
        body = [line((first, theme.PLAIN)), line((truncate("".join(rest), room), theme.PLAIN))]
        return framed(body, width, theme.MUTED, [("current prompt", theme.ACCENT)])
