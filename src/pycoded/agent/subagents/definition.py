"""What a subagent is told, and what it may use. A definition can only narrow what its parent may do."""

from collections.abc import Callable

from msgspec import Struct

MAX_TURNS = 50  # replies, unless a definition gives another number


class Definition(Struct, frozen=True):
    name: str
    description: str
    prompt: str
    # Both hold pycoded's own names of tools, in which `*` matches anything.
    tools: tuple[str, ...] | None = None  # None stands for all of its parent's
    disallowed: tuple[str, ...] = ()
    model: str = ""  # as written; empty for its parent's
    max_turns: int = MAX_TURNS
    source: str = ""  # its file, as the user would name it; empty for the built-in one
    only_reads: bool = False  # whatever its tools, so its commands get a read-only project
    commands: tuple[str, ...] | None = None  # patterns in Claude Code's syntax, which each must fit; None for any


BUILT_IN = Definition("explore", "Reads files, searches and runs commands, and changes nothing.", "", only_reads=True)

# By its name, which is empty for the built-in one. It runs in a worker, and raises a ToolError for an unknown name.
FindDefinition = Callable[[str], Definition]
