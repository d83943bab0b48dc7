"""Works out what a step changed: from a file tool's ChangeSet, from two checkpoints, and from git's index."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.workspace import nofollow
from pycoded.workspace.disk import (
    CHANGED,
    CLOCK_TICK_NS,
    INODE,
    MODIFIED,
    Stamp,
    clock_tick_ns,
    exact_node_at,
    kind_at,
    parents_of_all,
    stamp_at,
    with_parents,
)
from pycoded.workspace.edit.changes import ChangeSet, Node
from pycoded.workspace.git.repository import OPERATION_MARKS, Index, Repository
from pycoded.workspace.history.journal import Journal
from pycoded.workspace.history.recording.walk import Walk
from pycoded.workspace.history.steps import (
    Folder,
    GitChange,
    Move,
    PathChange,
    PathState,
    RecordedStep,
    RecordedTurn,
    Tree,
    known_folder,
    state_in,
)
from pycoded.workspace.history.store import Contents
from pycoded.workspace.inventory import starts_programs


def step_between(before: Tree, after: Walk, step: RecordedStep, started_ns: int) -> RecordedStep:
    """`step` with what differs between the checkpoints before and after it."""
    moves, changes = after.moves(), []
    # A file older than the step came from elsewhere, unless it has the time of one in the checkpoint before:
    # a move, `cp -p` and gzip all keep that time.
    known_times = cache(lambda: {stamp[MODIFIED] for folder in before.values() for stamp in folder.stamps if stamp})
    for change in _difference(before, after.tree, moves):
        state = change.after or change.before
        category = "source" if state and state.kind == "directory" else after.category_of(change.path)
        if category != "rebuildable" or moves:
            written = _time_if_older(after.tree, change, started_ns)
            is_brought_in = written is not None and written not in known_times()
            changes.append(replace(change, is_data=category != "source", is_brought_in=is_brought_in))
    limits = tuple(dict.fromkeys([*step.limits, *after.limits]))
    return replace(step, changes=tuple(changes), limits=limits, moves=moves)


def changes_after(told: Iterable[RecordedStep], walk: Walk) -> tuple[PathChange, ...]:
    """What has become of the files since those steps wrote them."""
    left = {change.path: change.after for step in told if step.outcome == "done" for change in step.changes}
    changes = (
        PathChange(path, state, state_in(walk.tree, path, state), is_data=walk.category_of(path) != "source")
        for path, state in sorted(left.items())
    )
    return tuple(each for each in changes if each.before != each.after and not _has_folder(each))


def _has_folder(change: PathChange) -> bool:
    return any(state and state.kind == "directory" and not state.gap for state in (change.before, change.after))


def intended(root: Path, changes: ChangeSet, contents: Contents) -> tuple[PathChange, ...]:
    """Store both sides of `changes`, and list them with the folders that writing will make on the way."""
    planned = {}
    for change in changes:
        if change.after != Node("directory") or kind_at(f"{root}/{change.path}") != "directory":
            before = with_mode(root, change.path, stored(change.before, contents))
            planned[change.path] = PathChange(change.path, before, stored(change.after, contents))
    for parent in parents_of_all(change.path for change in changes if change.after) - planned.keys():
        if kind_at(f"{root}/{parent}") is None:
            planned[parent] = PathChange(parent, None, PathState("directory"))
    return tuple(planned[path] for path in sorted(planned))


def as_found(root: Path, planned: Iterable[PathChange], contents: Contents) -> Iterator[PathChange]:
    """The planned changes as they are on disk, for after a write that failed partway."""
    for change in planned:
        with suppress(OSError, ToolError):
            yield replace(change, after=stored(exact_node_at(root, change.path), contents))


def with_mode(root: Path, path: str, state: PathState | None) -> PathState | None:
    if state and state.kind != "link":
        with suppress(OSError):
            return replace(state, mode=stat.S_IMODE(nofollow.lstat(f"{root}/{path}").st_mode))
    return state


def with_reformatting_apart(unwatched: Iterable[RecordedStep], turn: Iterable[RecordedStep]) -> Iterator[RecordedStep]:
    """Beside an async hook, changes to the turn's own files are taken for the hook's. Others may be the user's."""
    own = {change.path for step in turn if step.outcome == "done" for change in step.changes}
    for step in unwatched:
        reformatted = () if step.moves else tuple(each for each in step.changes if each.path in own)
        yield replace(step, outcome="done", changes=reformatted, moves=())
        yield replace(step, changes=tuple(each for each in step.changes if step.moves or each.path not in own))


def with_shared_marked(
    step: RecordedStep, journal: Journal, turn: RecordedTurn, own_watches: Container[str], started_ns: int
) -> RecordedStep:
    """Mark what others may have changed: everything while another step is open, or else the paths in their steps."""
    if not (step.changes or step.git):
        return step
    is_crowded = any(other.watch not in own_watches for other in journal.open_steps())
    others = journal.steps_since(started_ns, except_turn=turn.id)
    theirs = {change.path for other in others for change in other.changes}
    is_git_shared = is_crowded or any(other.git for other in others)
    return replace(
        step,
        changes=tuple(replace(each, is_shared=is_crowded or each.path in theirs) for each in step.changes),
        git=tuple(replace(each, is_shared=is_git_shared) for each in step.git),
    )


def _time_if_older(tree: Tree, change: PathChange, moment_ns: int) -> int | None:
    """A changed file's modification time, if that is before the moment."""
    folder, slash, name = os.fsencode(change.path).rpartition(b"/")
    if not (change.after and change.after.kind == "file" and (stamp := tree[folder + slash].stamp_of(name))):
        return None
    rounding = clock_tick_ns(stamp[CHANGED]) - CLOCK_TICK_NS
    return stamp[MODIFIED] if stamp[MODIFIED] + rounding < moment_ns else None


def stored(node: Node | None, contents: Contents) -> PathState | None:
    if node is None or node.kind == "directory":
        return PathState("directory", node.mode) if node else None
    if not node.large:
        return PathState(node.kind, node.mode, contents.put(node.content), node.size)
    is_kept = contents.has_large(node.large.id)
    return PathState(node.kind, node.mode, node.large.id if is_kept else contents.put_large(node.pieces()), node.size)


def _difference(before: Tree, after: Tree, moves: Sequence[Move] = ()) -> list[PathChange]:
    """The changes in folders that both checkpoints looked into, without what is rebuildable.

    A path that moved away and was made again is listed even if it is as it was, since undo must tell the two apart.
    """
    vacated = {os.fsdecode(move.source) for move in moves}
    changes: list[PathChange] = []
    for prefix in before.keys() | after.keys():
        if before.get(prefix) is after.get(prefix):
            continue
        old, new = known_folder(before, prefix), known_folder(after, prefix)
        if old is None or new is None:
            continue
        for name, was, now in _pairs(prefix, old, new, before):
            if was != now or (was and vacated):
                path = os.fsdecode(prefix + name)
                if was != now or not vacated.isdisjoint(with_parents(path)):
                    changes.append(PathChange(path, was, now))
    return sorted(changes, key=lambda change: change.path)


def _pairs(
    prefix: bytes, old: Folder, new: Folder, before: Tree
) -> Iterator[tuple[bytes, PathState | None, PathState | None]]:
    for name in old.states.keys() | new.states.keys():
        was, now = old.states.get(name), new.states.get(name)
        if was and was.kind == "directory" and not was.gap and prefix + name + b"/" not in before:
            # Its own stamp is the only sign that something has left a folder that was not looked into.
            was = replace(was, gap="unlisted") if old.stamp_of(name) != new.stamp_of(name) else was
        if now and now == was and now.gap == "git" and _inode_of(old, name) != _inode_of(new, name):
            now = replace(now, stamp=new.stamp_of(name))  # another has taken its place
        yield name, _unless_rebuildable(name, was), _unless_rebuildable(name, now)


def _inode_of(folder: Folder, name: bytes) -> int | None:
    return stamp[INODE] if (stamp := folder.stamp_of(name)) else None


def _unless_rebuildable(name: bytes, state: PathState | None) -> PathState | None:
    """A CACHEDIR.TAG must not hide a new folder such as .vscode."""
    return None if state and state.gap == "rebuildable" and not starts_programs(os.fsdecode(name)) else state


class GitState(NamedTuple):
    staged: Index
    head: str
    operation: str
    stashes: tuple[bytes, ...]  # newest first


class GitWatcher:
    """Runs git only for a repository whose own files have changed since it last looked."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[Repository, tuple[list[Stamp | None], str, tuple[bytes, ...]]] = {}

    def look(self, repositories: Iterable[Repository]) -> dict[Repository, GitState]:
        return {repository: self.state_of(repository) for repository in repositories}

    def changes_since(self, before: Mapping[Repository, GitState]) -> tuple[GitChange, ...]:
        changes = []
        for repository, old in before.items():
            if not repository.directory.is_dir():
                continue  # it was moved or deleted, which is a change to files
            new = self.state_of(repository)
            old_rows, new_rows = (set(each.staged.rows if old.staged is not new.staged else ()) for each in (old, new))
            dropped = tuple(stash for stash in old.stashes if stash not in new.stashes)
            pushed = tuple(stash for stash in new.stashes if stash not in old.stashes)
            if old_rows != new_rows or dropped or pushed:
                top = os.fsencode(os.path.relpath(repository.top, self._root))
                removed, added = tuple(sorted(old_rows - new_rows)), tuple(sorted(new_rows - old_rows))
                changes.append(GitChange(top, old.head, old.operation, removed, added, dropped, pushed))
        return tuple(changes)

    def state_of(self, repository: Repository) -> GitState:
        own, common = repository.directory, repository.common_directory
        stash_files = [stamp_at(common / name) for name in ("logs/refs/stash", "reftable/tables.list")]
        stamps = [*stash_files, *(stamp_at(own / name) for name in ("index", "HEAD", "logs/HEAD"))]
        if repository not in self._known or self._known[repository][0] != stamps:
            head = repository.output("rev-parse", "--verify", "--quiet", "HEAD").decode().strip()
            listed = repository.output("stash", "list", "-z", "--format=%H %gs") if any(stash_files) else b""
            self._known[repository] = stamps, head, tuple(listed.split(b"\0")[:-1])
        _, head, stashes = self._known[repository]
        operation = next((name for name in OPERATION_MARKS if os.access(own / name, os.F_OK)), "")
        return GitState(repository.index(), head, operation, stashes)
