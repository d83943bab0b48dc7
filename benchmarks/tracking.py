"""What recording changes adds to a command and to a file edit. Give tree sizes as arguments to try others."""

import itertools
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from timing import TREE_SIZES, Timing, print_table, source_tree, time_in_turns, time_once

from pycoded.workspace.checkpoints.database import store_directory
from pycoded.workspace.workspace import Workspace
from pycoded.workspace.writing import check_changes, write_changes

COMMANDS = {"Command that changes nothing": "true", "Command that changes a file": "echo line >> notes.txt"}
EDIT_RUNS = 51
_edit_numbers = itertools.count()


def tracked(workspace: Workspace, command: str) -> None:
    workspace.run_command(command, 60, Event(), lambda _: None)


def untracked(workspace: Workspace, command: str) -> None:
    workspace.shell.run(workspace.shell.arguments_for(command, 60), 60, Event())


def edit(workspace: Workspace, *, is_tracked: bool) -> None:
    number = next(_edit_numbers)
    workspace.files.write("edited.py", "".join(f"value_{line} = {number}\n" for line in range(500)))
    changes = workspace.staging.close()
    if is_tracked:
        workspace.apply(changes)
    else:
        check_changes(workspace.root, changes)
        write_changes(workspace.root, changes)


def extra(recorded: Timing, bare: Timing) -> str:
    return f"{(recorded.wall - bare.wall) * 1000:.1f} ms ({(recorded.cpu - bare.cpu) * 1000:.1f})"


def rows(root: Path) -> Iterator[list[object]]:
    for label in ("First command ever", "First command after a restart"):
        workspace = Workspace(root, os.environ)
        yield [label, time_once(partial(tracked, workspace, "true"))]
        workspace.close()
    workspace = Workspace(root, os.environ)
    for label, command in COMMANDS.items():
        yield [label, extra(*time_in_turns(*(partial(run, workspace, command) for run in (tracked, untracked))))]
    edits = (partial(edit, workspace, is_tracked=is_tracked) for is_tracked in (True, False))
    yield ["Edit of a 500-line file", extra(*time_in_turns(*edits, runs=EDIT_RUNS))]
    yield ["Limits", " ".join(workspace.record.report().limits) or "none"]
    workspace.close()
    yield ["Store", f"{sum(file.stat().st_size for file in store_directory(root).iterdir()) >> 20} MiB"]


def main() -> None:
    for size in map(int, sys.argv[1:] or TREE_SIZES):
        with source_tree(size) as root, TemporaryDirectory() as home:
            os.environ["HOME"] = home
            print(f"## {size:,} files: extra wall time (CPU time)\n")
            print_table(["Change tracking", "Cost"], rows(root.resolve()))


if __name__ == "__main__":
    main()
