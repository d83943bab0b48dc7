"""The title bar, with the model, mode and folder, and the status bar, with activity, tokens and cost."""

from collections.abc import Iterator
from pathlib import Path

from rich.cells import cell_len
from textual.strip import Strip
from textual.timer import Timer

from pycoded.agent.events import Status
from pycoded.app.cells import one_line
from pycoded.app.state import State
from pycoded.tui import theme
from pycoded.tui.panels.rows import Rows, StyledText, line, spread

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPINNER_SECONDS = 0.125
ACTIVITY_WIDTH = 32
JOB_NAMES_FROM_WIDTH = 100
CONTEXT_WARNING_PERCENT = 80
_SEPARATOR = (" | ", theme.MUTED)


class TitleBar(Rows):
    def __init__(self, state: State, root: Path) -> None:
        super().__init__()
        self._state = state
        self._folder = str("~" / root.relative_to(Path.home()) if root.is_relative_to(Path.home()) else root)
        self._folder_name = root.name

    def draw(self, width: int) -> list[Strip]:
        status = self._state.status
        # What decides the questions asked comes first: the model's name, the effort and the folder give way to it.
        mode = line((f" [{status.mode}]", theme.ACCENT), (" no sandbox" if status.sandbox == "" else "", theme.WARNING))
        model = one_line(str(status.model), min(width * 2 // 3, width - mode.cell_length - 2))
        effort = f" effort: {status.effort} " if status.effort else " "
        left = Strip.join([line((f" {model}", theme.STRONG)), mode, line((effort, theme.ACCENT))])
        room = width - left.cell_length - 3
        folder = self._folder if cell_len(self._folder) <= room else self._folder_name
        right = line((f" {one_line(folder, room)} " if room > 1 else "", theme.MUTED))
        return [spread(left, right, width, ("─", theme.MUTED))]


class StatusBar(Rows):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._spinner: Timer | None = None
        self._turns = 0

    def sync(self) -> None:
        is_working = self._state.activity is not None and self._state.approval is None
        if is_working and not self._spinner:
            self._spinner = self.set_interval(SPINNER_SECONDS, self._spin)
        elif self._spinner and not is_working:
            self._spinner.stop()
            self._spinner, self._turns = None, 0
        self.redraw()

    def draw(self, width: int) -> list[Strip]:
        with self._state.lock:
            status = self._state.status
            activity = self._state.shown_activity
        lead: list[StyledText] = [(" ", theme.PLAIN)]
        if status.approve_all:
            lead += [(" APPROVE ALL ", theme.WARNING + theme.SELECTED), (" ", theme.PLAIN)]
        if jobs := status.background:
            label = "1 job" if len(jobs) == 1 else f"{len(jobs)} jobs"
            if width >= JOB_NAMES_FROM_WIDTH:
                label += f": {one_line(', '.join(jobs), width // 5)}"
            lead += [(label, theme.ACCENT), _SEPARATOR]
        if activity is not None:
            mark = SPINNER[self._turns % len(SPINNER)] if self._spinner else "●"
            lead += [(f"{mark} {one_line(activity, min(ACTIVITY_WIDTH, width // 3))}", theme.ACCENT), _SEPARATOR]
        for figures, account in _wordings(status, width):
            left, right = line(*lead, *figures), line((f" {account} ", theme.MUTED))
            if left.cell_length + right.cell_length < width:
                break
        return [spread(left, right, width)]

    def _spin(self) -> None:
        self._turns += 1
        self.redraw()


def _wordings(status: Status, width: int) -> Iterator[tuple[list[StyledText], str]]:
    """The two ends of the bar, from the fullest wording to the shortest."""
    usage, percent = status.usage, status.context_percent
    thinking = f" 💭{usage.thinking_tokens:,}" if usage.thinking_tokens else ""
    counts = (f"↑{usage.prompt_tokens:,} ↓{usage.output_tokens:,}{thinking}", theme.MUTED)
    total = (f" ({usage.total:,} tokens)", theme.MUTED)
    context_style = theme.WARNING if (percent or 0) >= CONTEXT_WARNING_PERCENT else theme.MUTED
    context = ("Ctx: N/A" if percent is None else f"Ctx: {percent}%", context_style)
    cost = f"Cost: {_dollars(status.cost)}"
    login = f" ({status.login})" if status.login and status.login != status.model.provider else ""
    model = one_line(str(status.model), width) + login
    yield [counts, total, _SEPARATOR, context], f"{model} | {cost}"
    yield [counts, total, _SEPARATOR, context], cost
    yield [counts, _SEPARATOR, context], cost
    yield [context], cost


def _dollars(cost: float | None) -> str:
    if cost is None:
        return "N/A"
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"
