"""Takes back what steps did to a repository's index and stashes. Commits and branches are left alone."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from pathlib import Path

from msgspec import Struct

from pycoded.workspace.disk import SIZE, stamp_at
from pycoded.workspace.git.repository import Repository, path_of
from pycoded.workspace.history.recording.differences import GitState
from pycoded.workspace.history.steps import GitChange

_SUBMODULE_MODE = b"160000"

IndexRows = dict[bytes, tuple[bytes, ...]]  # an index's rows by path: one, or several in a conflict


class GitUndo(Struct, frozen=True):
    repository: Repository
    found: IndexRows  # what the index holds now, for the paths that are to change
    wanted: IndexRows
    stashes: tuple[bytes, ...]  # to store again, oldest first
    warnings: tuple[str, ...] = ()
    has_lost_stash: bool = False

    def carry_out(self, is_spared: Callable[[Path], bool]) -> None:
        """An entry stays if its file does, or if the user has staged something else since the preview."""
        now = _by_path(self.repository.index().rows)
        paths = [
            path
            for path in self.wanted
            if now.get(path, ()) == self.found[path] and not is_spared(self.repository.top / os.fsdecode(path))
        ]
        # Mode 0 removes all of a path's rows, and needs some object id of the repository's length.
        rows = [b"0 %b 0\t%b" % (_object_of(self.found[path][0]), path) for path in paths if self.found[path]]
        rows += (row for path in paths for row in self.wanted[path])
        if rows:
            self.repository.run(["update-index", "-z", "--index-info"], b"\0".join([*rows, b""]))
        for stash in self.stashes:
            commit, _, message = os.fsdecode(stash).partition(" ")
            self.repository.run(["stash", "store", f"--message={message}", commit])


def plan_git_undo(repository: Repository, state: GitState, changes: Sequence[GitChange], undone: Set[bytes]) -> GitUndo:
    """An entry goes back unless it has been staged again or committed since.

    One that somebody else may have staged goes back only with its file: `undone` has those paths.
    """
    found = _by_path(state.staged.rows)
    wanted: IndexRows = {}
    warnings = []
    for change in reversed(changes):
        removed, added = _by_path(change.removed_rows), _by_path(change.added_rows)
        if change.operation != state.operation and state.operation and (removed or added):
            warnings.append("Git is in the middle of a merge or a rebase, so its index stays. Abort that with git.")
            continue
        committed = _committed(repository, change.head, state.head)
        for path in (removed.keys() | added.keys()) - committed:
            is_untouched = wanted.get(path, found.get(path, ())) == added.get(path, ())
            if is_untouched and (path in undone or not change.is_shared):
                wanted[path] = removed.get(path, ())
    dropped = dict.fromkeys(stash for change in changes for stash in reversed(change.dropped_stashes))
    pushed = {stash for change in changes for stash in change.added_stashes}
    stashes = [stash for stash in dropped if stash not in state.stashes and stash not in pushed]
    needed = [row for rows in wanted.values() for row in rows if not row.startswith(_SUBMODULE_MODE)]
    sizes = _sizes(repository, [*map(_object_of, needed), *(stash.split()[0] for stash in stashes)])
    wanted = {
        path: rows
        for path, rows in wanted.items()
        if rows != found.get(path, ())
        and all(row.startswith(_SUBMODULE_MODE) or _object_of(row) in sizes for row in rows)
    }
    wanted |= dict.fromkeys(_only_intended(repository, wanted, sizes), ())
    kept = tuple(stash for stash in stashes if stash.split()[0] in sizes)
    found = {path: found.get(path, ()) for path in wanted}
    return GitUndo(repository, found, wanted, kept, tuple(warnings), len(kept) < len(stashes))


def _only_intended(repository: Repository, wanted: IndexRows, sizes: Mapping[bytes, int]) -> set[bytes]:
    """`git add -N` lists a file as empty without staging that. Putting such a row back would stage it."""
    empty = (path for path, rows in wanted.items() if len(rows) == 1 and sizes.get(_object_of(rows[0])) == 0)
    filled = {path for path in empty if (stamp := stamp_at(repository.top / os.fsdecode(path))) and stamp[SIZE]}
    return filled and filled - set(repository.output("ls-tree", "-rz", "--name-only", "HEAD").split(b"\0"))


def relink_submodules(
    repository: Repository, moved: Sequence[Path], submodule_at: Callable[[Path], Repository]
) -> None:
    """A submodule's git directory names its folder, and `git mv` changed that name. It follows the folder back."""
    for row in repository.index().rows:
        top = repository.top / os.fsdecode(path_of(row)) if row.startswith(_SUBMODULE_MODE) else None
        if top and any(map(top.is_relative_to, moved)) and (top / ".git").is_file():
            submodule = submodule_at(top)
            directory = Path(os.path.realpath(submodule.directory))
            is_own = directory.is_relative_to(repository.common_directory)  # a link could lead to another's
            if is_own and submodule.output("config", "--local", "core.worktree"):
                submodule.output("config", "--local", "core.worktree", os.path.relpath(top, directory))


def _committed(repository: Repository, old_head: str, new_head: str) -> set[bytes]:
    if old_head == new_head:
        return set()
    command = "diff-tree" if old_head and new_head else "ls-tree"
    return set(repository.run([command, "-r", "-z", "--name-only", *filter(None, (old_head, new_head))]).split(b"\0"))


def _sizes(repository: Repository, objects: Sequence[bytes]) -> dict[bytes, int]:
    """Of those objects that git has not yet cleared away."""
    listed = repository.run(["cat-file", "--batch-check"], b"\n".join([*objects, b""])) if objects else b""
    return {fields[0]: int(fields[2]) for fields in map(bytes.split, listed.splitlines()) if len(fields) == 3}


def _by_path(rows: Iterable[bytes]) -> IndexRows:
    grouped: IndexRows = {}
    for row in rows:
        path = path_of(row)
        grouped[path] = tuple(sorted([*grouped.get(path, ()), row]))
    return grouped


def _object_of(row: bytes) -> bytes:
    return row.split(b" ", 2)[1]
