"""The top line: the model, the mode and the project's folder."""

from pathlib import Path

from rich.cells import cell_len
from textual.strip import Strip

from pycoded.agent.mode import RuntimeMode
from pycoded.tui import theme
from pycoded.tui.state import State
from pycoded.tui.text import one_line
from pycoded.tui.widgets.rows import Rows, line, spread


class TitleBar(Rows):
    def __init__(self, state: State, root: Path) -> None:
        super().__init__()
        self._state = state
        self._folder = str("~" / root.relative_to(Path.home()) if root.is_relative_to(Path.home()) else root)
        self._folder_name = root.name

    def draw(self, width: int) -> list[Strip]:
        status = self._state.status
        mode = "" if status.mode is RuntimeMode.CHAT else f" [{status.mode}]"
        mode += f" effort: {status.effort}" if status.effort else ""
        left = line((" " + one_line(str(status.model), width * 2 // 3), theme.STRONG), (mode + " ", theme.ACCENT))
        room = width - left.cell_length - 3
        folder = self._folder if cell_len(self._folder) <= room else self._folder_name
        return [spread(left, line((f" {one_line(folder, room)} ", theme.MUTED)), width, ("─", theme.MUTED))]
