"""What stays in view during a turn: its question, its reasoning, and the messages that wait for it."""

from textual.strip import Strip

from pycoded.app.cells import one_line, truncate, wrap
from pycoded.app.state import CallEntry, ReasoningEntry, State
from pycoded.terminal_text import printable
from pycoded.tui import theme
from pycoded.tui.panels.rows import FRAME_HEIGHT, FRAME_WIDTH, Rows, framed, line
from pycoded.tui.render.calls import call_summary

MAX_ROWS = 4  # the transcript holds the rest
SHARE_OF_CHAT = 2 / 5
OTHER_ROWS = 5  # the title, the status bar and an empty prompt
GROWTH_STEP = 2  # rows; each new height costs a layout
TAIL_CHARACTERS = 4_000
MAX_QUEUED_ROWS = 3
_LABEL = " Queued: "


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


class ThinkingPanel(Rows):
    """It only grows during a turn, so the transcript above does not jump about."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._height = 0

    def draw(self, width: int) -> list[Strip]:
        state, room = self._state, max(width - FRAME_WIDTH, 8)
        limit = min(max(int((self.app.size.height - OTHER_ROWS) * SHARE_OF_CHAT) - FRAME_HEIGHT, 1), MAX_ROWS)
        rows: list[Strip] = []
        with state.lock:
            if state.activity is None:
                self._height = 0
            if state.activity is None or state.approval:
                return []
            hidden = [e for e in state.entries[state.turn_start :] if isinstance(e, CallEntry | ReasoningEntry)]
            while hidden and len(rows) < limit:
                entry = hidden.pop()
                rows[:0] = _call(entry, room) if isinstance(entry, CallEntry) else _reasoning(entry, room, limit)
        if not rows:
            return []
        self._height = min(max(self._height, len(rows) + -len(rows) % GROWTH_STEP), limit)
        body = rows[-limit:] + [line()] * (self._height - len(rows))
        omitted = f" {len(hidden)} earlier omitted" if hidden else ""
        return framed(body, width, theme.MUTED, [("thinking...", theme.ACCENT), (omitted, theme.MUTED)])


def _call(entry: CallEntry, width: int) -> list[Strip]:
    mark = ("?? ", theme.WARNING) if entry.status == "pending" else (">> ", theme.ACCENT)
    rows = [line(mark, (one_line(call_summary(entry), width - 3), theme.MUTED))]
    if entry.status == "running":
        result = entry.output[-TAIL_CHARACTERS:].rstrip().rpartition("\n")[2]
    else:
        result = entry.output[:TAIL_CHARACTERS].lstrip().partition("\n")[0]
    style = theme.ERROR if entry.status == "failed" else theme.MUTED
    return [*rows, line(("   " + one_line(result, width - 3), style))] if result else rows


def _reasoning(entry: ReasoningEntry, width: int, limit: int) -> list[Strip]:
    start, size = len(entry.parts), 0
    while start and size < TAIL_CHARACTERS:
        start -= 1
        size += len(entry.parts[start])
    tail = printable("".join(entry.parts[start:])[-TAIL_CHARACTERS:])
    rows: list[str] = []
    for paragraph in reversed(tail.split("\n")):
        if paragraph.strip() and len(rows) < limit:
            rows[:0] = wrap(paragraph, width)
    return [line((row, theme.MUTED + theme.EMPHASIS)) for row in rows[-limit:]]


class QueuePanel(Rows):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def draw(self, width: int) -> list[Strip]:
        with self._state.lock:
            shown, hidden = self._state.queued[-MAX_QUEUED_ROWS:], len(self._state.queued) - MAX_QUEUED_ROWS
        room = max(width - len(_LABEL), 1)
        rows = [line((_LABEL, theme.ACCENT), (one_line(text[: room * 8], room), theme.PLAIN)) for text in shown]
        return [line((f" {hidden} more queued before these", theme.MUTED)), *rows] if hidden > 0 else rows
