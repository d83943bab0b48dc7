"""The question that a waiting call puts to the user, docked above the prompt."""

from textual.strip import Strip

from pycoded.agent.approval import Approval
from pycoded.terminal_text import visible
from pycoded.tools.tool import Risk
from pycoded.tui import theme
from pycoded.tui.approval.arguments import ArgumentLines
from pycoded.tui.approval.bodies import STEP_ROWS, HunkPicker, Scroller
from pycoded.tui.approval.legend import Readiness, legend
from pycoded.tui.render.diff import DiffLines
from pycoded.tui.text import one_line, wrap
from pycoded.tui.widgets.rows import FRAME_HEIGHT, FRAME_WIDTH, Rows, Span, framed, line
from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.selection import Selection

SHARE_OF_SCREEN = 2 / 3


class ApprovalPanel(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.approval: Approval | None = None
        self.readiness: Readiness = "waiting"
        self.selection = Selection(ChangeSet())
        self._body = Scroller(ArgumentLines({}, 0))
        self._room: int | None = None  # the width that the body was made for

    @property
    def is_partial(self) -> bool:
        return 0 < len(self.selection.rejected) < len(self.selection.parts)

    def show(self, approval: Approval | None, readiness: Readiness) -> None:
        if (approval, readiness) == (self.approval, self.readiness):
            return
        if approval is not self.approval:
            self.selection = Selection(approval.changes if approval else ChangeSet())
            self._body, self._room = Scroller(ArgumentLines({}, 0)), None
        self.approval, self.readiness = approval, readiness
        self.redraw()

    def take_key(self, key: str) -> bool:
        """Until the panel is ready, only the keys that mean nothing to the prompt."""
        body, is_ready = self._body, self.readiness == "ready"
        is_taken = is_ready and isinstance(body, HunkPicker) and body.press(key)
        is_taken = is_taken or ((is_ready or key in ("pageup", "pagedown")) and body.scroll_by_key(key))
        if is_taken:
            self.redraw()
        return is_taken

    def on_mouse_scroll_up(self) -> None:
        self._body.scroll_by(-STEP_ROWS)
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self._body.scroll_by(STEP_ROWS)
        self.redraw()

    def draw(self, width: int) -> list[Strip]:
        if not (approval := self.approval):
            return []
        room = max(width - FRAME_WIDTH, 8)
        if self._room != room:
            self._body, self._room = self._make_body(approval, room), room
        body = self._body
        warnings = [row for text in visible(approval.warning).splitlines() for row in wrap(text, room)]
        above = [line((row, theme.WARNING + theme.STRONG)) for row in warnings]
        can_pick = isinstance(body, HunkPicker)
        below = [self._remark(room), *legend(self.readiness, can_pick, self.is_partial, approval.always, room)]
        body.page = max(int(self.app.size.height * SHARE_OF_SCREEN) - FRAME_HEIGHT - len(above) - len(below), 1)
        body.scroll_by(0)
        label, colour = ("[DANGEROUS]", theme.ERROR) if approval.risk is Risk.DANGEROUS else ("[WRITE]", theme.WARNING)
        title = [(label, colour + theme.STRONG), (" " + one_line(approval.name, room - len(label) - 3), theme.STRONG)]
        rows = [*above, *(body.strip(y) for y in range(body.top, body.end)), *below]
        style = theme.MUTED if self.readiness in ("waiting", "behind draft") else colour
        return framed(rows, width, style, title, self._footer())

    def _make_body(self, approval: Approval, room: int) -> Scroller:
        if len(self.selection.parts) > 1:
            cursor = self._body.cursor if isinstance(self._body, HunkPicker) else 0
            return HunkPicker(approval.changes, self.selection, room, cursor)
        changes = approval.changes
        body = Scroller(DiffLines(changes, room) if changes else ArgumentLines(approval.arguments, room, approval.name))
        body.top = self._body.top
        return body

    def _remark(self, room: int) -> Strip:
        """Where the cursor is, since its file's heading may be out of view."""
        if not isinstance(body := self._body, HunkPicker):
            return line()
        if body.spared:
            return line((one_line(f"Also rejected, to lose nothing: {', '.join(body.spared)}", room), theme.WARNING))
        rejected, total = len(self.selection.rejected), len(self.selection.parts)
        tally = f"{rejected:,} rejected · " if rejected else ""
        place = one_line(f"hunk {body.cursor + 1:,} of {total:,} · {body.part.path}", room - len(tally))
        return line((tally, theme.ERROR + theme.STRONG), (place, theme.MUTED))

    def _footer(self) -> list[Span]:
        body = self._body
        place = f"rows {body.top + 1}-{body.end} of {len(body.rows):,}"
        return [(place, theme.STRONG), (" · PgUp/PgDn scroll", theme.MUTED)] if body.overflows else []
