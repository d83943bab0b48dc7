"""How much a request says of external tools, so that many cost no more than a few."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from pycoded.tools.tool import Tool

MAX_OFFERED_TOOLS = 16
MAX_OFFERED_BYTES = 8 * 1024
NAMED_SOURCES = 12


def are_few(tools: Sequence[Tool]) -> bool:
    """Whether they are worth describing in full."""
    return len(tools) <= MAX_OFFERED_TOOLS and (
        sum(len(json.dumps([tool.name, tool.description, tool.schema.parameters])) for tool in tools)
        <= MAX_OFFERED_BYTES
    )


def sources_note(tools: Iterable[Tool]) -> str:
    """A line to append, or nothing if no tool is external."""
    counts = sorted(Counter(tool.source for tool in tools if tool.source).items())
    if not counts:
        return ""
    names = [f"{source} ({count})" for source, count in counts[:NAMED_SOURCES]]
    names += [f"{len(counts) - NAMED_SOURCES} more sources"] * (len(counts) > NAMED_SOURCES)
    return (
        f"\nExternal tools, by source: {', '.join(names)}. In a program, codemode.search_tools(query) gives their "
        'names and inputs, and codemode.call_tool("source.tool",…) calls one. Filter big results there.'
    )
