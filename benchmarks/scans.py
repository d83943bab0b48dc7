"""Times grep against ripgrep, if that is installed, then symbols and a first checkpoint, on real source files."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from threading import Event

from timing import SOURCE_FILES, print_table, source_tree, time_in_turns, time_once

from pycoded.tools.assistant.scans import grep, symbols
from pycoded.tools.tool import Tool, ToolContext
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace

# Each has less than a page of matches, so the tool searches the whole tree, as ripgrep does.
SEARCHES = (
    ("class AsyncClient", False),
    ("no_such_identifier", False),
    (r"def \w+_redirects?\(", False),
    (r"\b[A-Z]{4}\d{9}[a-z]\b", False),
    ("TooManyRedirects|PoolTimeout|zebra_crossing", False),
    ("quokka_one|wombat_two|numbat_three", False),
    ("class asyncclient", True),
    ("no_such_identifier", True),
)
QUERIES = ("AsyncClient.send", "no_such_identifier", "Redirect")


def call(tool: Tool, workspace: Workspace, **arguments: object) -> int:
    """The number of results."""
    result = tool.function(ToolContext(workspace), **tool.validate(arguments))
    if "[More follow" in result or "[scan_truncated" in result:
        raise SystemExit(f"{tool.name} stopped early for {arguments}, so its time would mislead.")
    return sum(not line.startswith(("[", "(")) for line in result.split("\n"))


def ripgrep(workspace: Workspace, pattern: str, ignore_case: bool) -> int:
    command = ["rg", "--no-config", "--hidden", "-n", "-i" if ignore_case else "-s", "-e", pattern, "."]
    return subprocess.run(command, cwd=workspace.root, capture_output=True).stdout.count(b"\n")


def grep_rows(workspace: Workspace) -> Iterator[list[object]]:
    for pattern, ignore_case in SEARCHES:
        ours = partial(call, grep, workspace, pattern=pattern, ignore_case=ignore_case)
        theirs = partial(ripgrep, workspace, pattern, ignore_case)
        label = f"`{pattern}`{', any case' if ignore_case else ''}"
        if shutil.which("rg"):
            matches = f"{ours()} ({theirs()})"
            own, other = time_in_turns(ours, theirs)
            yield [label, matches, own, other, f"{own.wall / other.wall:.1f} ({own.cpu / other.cpu:.1f})"]
        else:
            yield [label, ours(), *time_in_turns(ours), "", ""]


def symbols_rows(workspace: Workspace) -> Iterator[list[object]]:
    for query in QUERIES:
        find = partial(call, symbols, workspace, query=query)
        first = time_once(find)
        yield [f"`{query}`", find(), first, *time_in_turns(find)]


def main() -> None:
    with source_tree(SOURCE_FILES) as root, TemporaryDirectory() as home:
        os.environ["HOME"] = home
        workspace = Workspace(Project(root, os.environ))
        print(f"## {SOURCE_FILES:,} source files: wall time (CPU time)\n")
        print_table(["Pattern", "Matches (rg)", "grep", "rg", "Ratio"], grep_rows(workspace))
        print_table(["Symbols query", "Found", "First", "Repeated"], symbols_rows(workspace))
        command = partial(workspace.run_command, "true", 60, Event(), lambda _: None)
        print_table(["Checkpoints", "First", "Repeated"], [["`true`", time_once(command), *time_in_turns(command)]])
        workspace.project.close()


if __name__ == "__main__":
    main()
