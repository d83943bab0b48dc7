"""The question that a waiting call puts to the user, docked above the prompt."""

from typing import Literal

from textual.strip import Strip

from pycoded.agent.approval import Approval
from pycoded.terminal_text import visible
from pycoded.tools.tool import Risk
from pycoded.tui import theme
from pycoded.tui.approval.arguments import ArgumentLines
from pycoded.tui.render.diff import DiffLines
from pycoded.tui.text import one_line, wrap
from pycoded.tui.widgets.rows import FRAME_HEIGHT, FRAME_WIDTH, Rows, Span, framed, line

Readiness = Literal["waiting", "behind draft", "ready"]
SHARE_OF_SCREEN = 2 / 3
WHEEL_ROWS = 3

_KEY = theme.ACCENT + theme.STRONG
_REJECT_OR_WAIT: list[Span] = [("Esc", _KEY), (" reject", theme.PLAIN)]
_KEY_LINES: dict[Readiness, list[Span]] = {
    "waiting": [("Keys go to the prompt until you pause   ", theme.MUTED), *_REJECT_OR_WAIT],
    "behind draft": [("Tab", _KEY), (" to answer (your draft is kept)   ", theme.PLAIN), *_REJECT_OR_WAIT],
    "ready": [
        *[("y", _KEY), ("/Enter approve   ", theme.PLAIN)],
        *[("n", _KEY), ("/Esc reject   ", theme.PLAIN)],
        *[("a", _KEY), (" approve all", theme.PLAIN)],
    ],
}


class ApprovalPanel(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.approval: Approval | None = None
        self.readiness: Readiness = "waiting"
        self._body: DiffLines | ArgumentLines = ArgumentLines({}, 0)
        self._body_is_for: tuple[Approval, int] | None = None
        self._top = 0
        self._page = 0

    @property
    def overflows(self) -> bool:
        return self.approval is not None and len(self._body) > self._page

    def show(self, approval: Approval | None, readiness: Readiness) -> None:
        if (approval, readiness) != (self.approval, self.readiness):
            self._top = self._top if approval is self.approval else 0
            self.approval, self.readiness = approval, readiness
            self.redraw()

    def scroll_by_key(self, key: str) -> bool:
        page, whole = max(self._page - 1, 1), len(self._body)
        steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -whole, "end": whole}
        if key in steps:
            self._scroll_by(steps[key])
        return key in steps

    def on_mouse_scroll_up(self) -> None:
        self._scroll_by(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_by(WHEEL_ROWS)

    def draw(self, width: int) -> list[Strip]:
        if not (approval := self.approval):
            return []
        room = max(width - FRAME_WIDTH, 8)
        if self._body_is_for != (approval, room):
            self._body_is_for = (approval, room)
            changes = approval.changes
            self._body = DiffLines(changes, room) if changes else ArgumentLines(approval.arguments, room)
        warnings = [row for text in visible(approval.warning).splitlines() for row in wrap(text, room)]
        above = [line((row, theme.WARNING + theme.STRONG)) for row in warnings]
        below = [line(), line(*_KEY_LINES[self.readiness])]
        total = len(self._body)
        self._page = max(int(self.app.size.height * SHARE_OF_SCREEN) - FRAME_HEIGHT - len(above) - len(below), 1)
        self._top = max(min(self._top, total - self._page), 0)
        end = min(self._top + self._page, total)
        label, colour = ("[DANGEROUS]", theme.ERROR) if approval.risk is Risk.DANGEROUS else ("[WRITE]", theme.WARNING)
        title = [(label, colour + theme.STRONG), (" " + one_line(approval.name, room - len(label) - 3), theme.STRONG)]
        more = [(f"rows {self._top + 1}-{end} of {total:,}", theme.STRONG), (" · PgUp/PgDn scroll", theme.MUTED)]
        body = [*above, *(self._body[y] for y in range(self._top, end)), *below]
        style = colour if self.readiness == "ready" else theme.MUTED
        return framed(body, width, style, title, more if self.overflows else ())

    def _scroll_by(self, rows: int) -> None:
        self._top += rows
        self.redraw()
