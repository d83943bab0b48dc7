"""The tools that a model can be offered, by name."""

import re
from collections.abc import Iterable, Iterator, Mapping

from pycoded.tools.tool import Tool

FUNCTION_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider takes


class Registry:
    """Any thread may read it while one changes it."""

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._added: dict[str, set[str]] = {}  # names, by owner

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def find(self, name: str) -> Tool | None:
        return _find(self._tools, name)

    def replace(self, owner: str, tools: Iterable[Tool]) -> list[str]:
        """Make these the owner's only tools. Those whose names are taken are left out, and returned."""
        own = self._added.get(owner, set())
        others = {name: tool for name, tool in self._tools.items() if name not in own}
        added, taken = {}, []
        for tool in tools:
            if not (tool.source or FUNCTION_NAME.fullmatch(tool.name)):
                raise ValueError(f"{tool.name!r} is no tool name: use up to 64 ASCII letters, digits, _ and -")
            if _find(others, tool.name):
                taken.append(tool.name)
            else:
                added[tool.name] = tool
        self._tools, self._added[owner] = others | added, set(added)
        return taken


def _find(tools: Mapping[str, Tool], name: str) -> Tool | None:
    """Also take a name that a model dressed up, as in `tools--read_file_tool`."""
    plain = name.rpartition("--")[2]
    return tools.get(name) or tools.get(plain) or tools.get(plain.removesuffix("_tool"))
