"""The tools that a model can be offered, by name."""

from collections.abc import Iterable, Iterator

from pycoded.tools.tool import Tool


class Registry:
    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def find(self, name: str) -> Tool | None:
        """Also take a name that a model dressed up, as in `tools--read_file_tool`."""
        plain = name.rpartition("--")[2]
        return self._tools.get(name) or self._tools.get(plain) or self._tools.get(plain.removesuffix("_tool"))
