"""`pycoded recover`: copies out what a turn, or an undo, replaced or removed."""

import gc
import itertools
import os
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pycoded.app.build import project_root
from pycoded.cli.output import say
from pycoded.errors import PycodedError
from pycoded.file_io import write_new
from pycoded.wording import name_some
from pycoded.workspace.disk import is_within
from pycoded.workspace.history.steps import PathChange, PathState, RecordedStep, runs_of
from pycoded.workspace.paths.bounds import leaves_root
from pycoded.workspace.process.shell import allowed_environment
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace

LISTED_TURNS = 20
MAX_LABEL_CHARACTERS = 70
OUTSIDE_FOLDER = "outside-the-project"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the turn or undo; without one, they are listed")
    parser.add_argument("--path", metavar="PATH", help="only this file or folder; the list then goes all the way back")
    parser.add_argument("--to", metavar="DIR", help="a new folder for the copies; a temporary one by default")


def main(options: Namespace) -> int:
    gc.enable()
    with closing(Project(project_root("."), allowed_environment(()))) as project:
        workspace = Workspace(project)
        within = _name_of(workspace.root, options.path) if options.path else ""
        if options.id:
            _copy_out(workspace, options.id.lower(), within, options.to)
        else:
            _list(workspace, within)
    return 0


def _name_of(root: Path, given: str) -> str:
    """It may lie outside the project, in a folder that an earlier run added. A last link stands for itself."""
    folder, name = os.path.split(os.path.join(root, os.path.expanduser(given)).rstrip("/"))
    path = os.path.relpath(os.path.join(os.path.realpath(folder), name), root)
    return "" if path == "." else path


def _list(workspace: Workspace, within: str) -> None:
    rows: list[str] = []
    with workspace.project.recorder.journal() as journal:
        for turn in reversed(journal.turns()):
            if len(rows) == LISTED_TURNS and not within:
                rows.append("There are older ones. --path lists all for one file or folder.")
                break
            if paths := list(_replaced(workspace.root, journal.steps(turn.id), within)):
                moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(turn.started))
                label = " ".join(turn.label.split())[:MAX_LABEL_CHARACTERS] or "(an undo or a redo)"
                rows.append(f"{turn.short_id}  {moment}  {label}\n          {name_some(paths)}")
    if not rows:
        raise PycodedError(f"The record holds no earlier version of {within or 'any file in this directory'}.")
    say(*rows, "`pycoded recover ID` copies out those files as they were before it.")


def _copy_out(workspace: Workspace, wanted: str, within: str, destination: str | None) -> None:
    with workspace.project.recorder.journal() as journal:
        turns = [turn for turn in journal.turns() if turn.short_id.startswith(wanted)]
        if len(turns) != 1:
            count = "More than one" if turns else "No"
            raise PycodedError(
                f"{count} turn or undo here has an id that starts with {wanted!r}. See `pycoded recover`."
            )
        versions = _replaced(workspace.root, journal.steps(turns[0].id), within)
    if not versions:
        raise PycodedError(f"{turns[0].short_id} replaced or removed nothing{f' in {within}' if within else ''}.")
    try:
        folder = Path(destination or tempfile.mkdtemp(prefix="pycoded-recovered-")).expanduser()
        if destination:
            folder.mkdir(mode=0o700, parents=True)
        copies = {_copy_name(workspace.root, path): states for path, states in versions.items()}
        taken = {parent for path in copies for parent in Path(path).parents}
        for path, states in copies.items():
            # A path that was a file and later a folder cannot be both here.
            for name, state in zip(_names(path, is_taken=Path(path) in taken), states, strict=False):
                _write(workspace, folder / name, state)
    except OSError as error:
        raise PycodedError(f"Cannot write {error.filename or destination}: {error.strerror}.") from None
    say(f"Copied {name_some(list(copies))} to {folder}")


def _replaced(root: Path, steps: Sequence[RecordedStep], within: str) -> dict[str, list[PathState]]:
    """What each file held before. There are several versions if the user saved it between the steps."""
    by_path: dict[str, list[PathChange]] = {}
    for change in (change for step in steps for change in step.changes):
        if not within or is_within(_located(root, change.path), _located(root, within)):
            by_path.setdefault(change.path, []).append(change)
    found = {
        path: list(dict.fromkeys(run.before for run in runs_of(changes) if run.before and run.before.sha256))
        for path, changes in sorted(by_path.items())
    }
    return {path: states for path, states in found.items() if states}


def _located(root: Path, path: str) -> str:
    return os.path.normpath(os.path.join(root, path))


def _copy_name(root: Path, path: str) -> str:
    """An added folder's own name would lead out of the folder of copies."""
    return OUTSIDE_FOLDER + _located(root, path) if leaves_root(path) else path


def _names(path: str, *, is_taken: bool) -> Iterator[str]:
    if not is_taken:
        yield path
    yield from (f"{path}.~{number}~" for number in itertools.count(2))


def _write(workspace: Workspace, target: Path, state: PathState) -> None:
    node = workspace.project.recorder.node_of(state)
    assert node
    target.parent.mkdir(parents=True, exist_ok=True)
    if node.kind == "link":
        target.symlink_to(os.fsdecode(node.content))
    else:
        write_new(target, node.pieces(), node.mode)
