"""A call's arguments in full, for the user to approve."""

import json

from textual.strip import Strip

from pycoded.messages import Json
from pycoded.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.text import chop
from pycoded.tui.widgets.rows import line


class ArgumentLines:
    """Rows in which nothing is cut or hidden. `↪` tells a wrapped row from a new line."""

    def __init__(self, arguments: Json, width: int, tool: str = "") -> None:
        self._rows: list[tuple[str, str]] = []
        is_shell = tool.removeprefix("workspace.") == "run_command"
        for name, value in arguments.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            mark, text = ("$ ", text) if name == "command" and is_shell else ("  ", f"{name}: {text}")
            for source_line in visible(text).split("\n"):
                first, *rest = chop(source_line, max(width - len(mark), 2))
                self._rows += [(mark, first), *(("↪ ", row) for row in rest)]
                mark = "  "

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Strip:
        mark, text = self._rows[index]
        return line((mark, theme.MUTED), (text, theme.STRONG))
