"""A ChangeSet in the record's terms: what it is about to do, and afterwards what it did."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.workspace.changes import ChangeSet, Node
from pycoded.workspace.checkpoints.contents import Contents
from pycoded.workspace.checkpoints.steps import Change, State
from pycoded.workspace.disk import first_missing_parent, kind_at, node_at, parents_of_all


def intended(root: Path, changes: ChangeSet, contents: Contents) -> tuple[Change, ...]:
    """With the folders that writing will make on the way."""
    planned = {}
    for change in changes:
        before = _with_mode(root, change.path, _stored(change.before, contents))
        if change.after == Node("directory") and kind_at(f"{root}/{change.path}") == "directory":
            continue
        planned[change.path] = Change(change.path, before, _stored(change.after, contents))
    for parent in parents_of_all(change.path for change in changes if change.after) - planned.keys():
        if kind_at(f"{root}/{parent}") is None:
            planned[parent] = Change(parent, None, State("directory"))
    return tuple(planned[path] for path in sorted(planned))


def written(root: Path, planned: Iterable[Change]) -> tuple[Change, ...]:
    return _effective(Change(each.path, each.before, _with_mode(root, each.path, each.after)) for each in planned)


def partly_written(root: Path, planned: Iterable[Change], contents: Contents) -> tuple[Change, ...]:
    """After a failure, only the disk can say how far writing got."""
    found = []
    for change in planned:
        is_reachable = first_missing_parent(root, change.path) is None
        with suppress(OSError, ToolError):
            after = _stored(node_at(root, change.path), contents) if is_reachable else None
            found.append(Change(change.path, change.before, _with_mode(root, change.path, after)))
    return _effective(found)


def _effective(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(change for change in changes if change.before != change.after)


def _stored(node: Node | None, contents: Contents) -> State | None:
    if node is None:
        return None
    if node.kind == "directory":
        return State("directory")
    return State(node.kind, node.mode, contents.put(node.content), len(node.content))


def _with_mode(root: Path, path: str, state: State | None) -> State | None:
    if state and state.kind != "link":
        with suppress(OSError):
            return replace(state, mode=stat.S_IMODE(os.lstat(f"{root}/{path}").st_mode))
    return state
