"""Follows each path through the steps and their renamed folders, and judges from that trail if its undo is doubtful.

Undo takes changes back where the files are now, and then renames the folders back. So a folder travels whole, with
its `.git`, its dependencies and whatever the user has added to it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.wording import name_some
from pycoded.workspace import nofollow
from pycoded.workspace.databases import is_database
from pycoded.workspace.disk import first_missing_parent, kind_at
from pycoded.workspace.edit.changes import FileChange, Node, is_directory
from pycoded.workspace.history.steps import Move, Moves, PathChange, RecordedStep

AFTER_A_KILL = "pycoded was stopped during a command, so this may be a later change of yours"
DURING_A_JOB = "changed while a background job ran, perhaps by you"
BESIDE_ANOTHER = "changed while a background job or another pycoded ran, perhaps by that"
BROUGHT_IN = "brought in from where no checkpoint looks, so perhaps the only copy"
# The inode in an undo's own rename. Undoing and redoing earlier turns may make the folder anew before it is redone.
_ANY_FOLDER = 0


class Traced(NamedTuple):
    change: PathChange  # at the path that its file has now
    step: RecordedStep


class Rename(NamedTuple):
    """A move as undo takes it back."""

    move: Move
    step: RecordedStep
    location: str  # where the folder is before any rename is taken back

    @property
    def key(self) -> str:
        return f"{self.location}/"


class Trails:
    """Each path's changes, oldest first, under the name that it has after the steps' moves."""

    def __init__(self, steps: Sequence[RecordedStep]) -> None:
        self.moves = Moves(move for step in steps for move in step.moves)
        self.by_path: dict[str, list[Traced]] = {}
        self.renames: list[Rename] = []
        self.ends: list[int] = []  # for each step, how many moves had happened by its end
        for step in steps:
            start = len(self.renames)
            for number, move in enumerate(step.moves, start + 1):
                self.renames.append(Rename(move, step, os.fsdecode(self.moves.forward(move.destination, number))))
            self.ends.append(len(self.renames))
            for change in self._followed(step, start, len(self.renames)):
                self.by_path.setdefault(change.path, []).append(Traced(change, step))

    def blocked(self, root: Path, planned: Mapping[str, FileChange]) -> set[int]:
        """The numbers of the moves that cannot go back once the `planned` changes are made."""

        def will_be_free(path: str) -> bool:
            return planned[path].after is None if path in planned else kind_at(f"{root}/{path}") is None

        blocked = set(self.moves.clashes)
        for number, (move, _, location) in enumerate(self.renames):
            stays_a_folder = location not in planned or is_directory(planned[location].after)
            has_room = self.moves.is_landed_on(move.source, number + 1) or will_be_free(
                self.moves.now(os.fsdecode(move.source), number + 1)
            )
            if not (is_folder_at(root, location, move.inode) and stays_a_folder and has_room):
                blocked.add(number)
        return blocked

    def _followed(self, step: RecordedStep, start: int, end: int) -> Iterable[PathChange]:
        if not any(self.moves):
            return step.changes
        befores = {self.moves.now(each.path, start): each for each in step.changes if each.before}
        joined = {path: replace(each, path=path, after=None) for path, each in befores.items()}
        for each in step.changes:
            if each.after:
                path = self.moves.now(each.path, end)
                joined[path] = replace(each, path=path, before=befores[path].before if path in befores else None)
        return (change for change in joined.values() if change.before != change.after)


def without_moves(steps: Sequence[RecordedStep], numbers: Iterable[int]) -> list[RecordedStep]:
    """Those moves are then taken back file by file."""
    dropped, count = set(numbers), iter(range(sum(len(step.moves) for step in steps)))
    return [replace(step, moves=tuple(move for move in step.moves if next(count) not in dropped)) for step in steps]


def split_off_cleared(steps: Sequence[RecordedStep]) -> tuple[list[RecordedStep], list[PathChange]]:
    """An undo's steps, and apart from them what it removed to make room for the folders that it renamed back."""
    moves = Moves(move for step in steps for move in step.moves)

    def is_cleared(change: PathChange) -> bool:
        moves.clashes.clear()
        moves.now(change.path)
        return bool(moves.clashes) and change.after is None

    if not any(moves):
        return list(steps), []
    first, *later = steps
    cleared = dict.fromkeys(filter(is_cleared, first.changes))
    return [replace(first, changes=tuple(each for each in first.changes if each not in cleared)), *later], list(cleared)


def is_folder_at(root: Path, path: str, inode: int) -> bool:
    location = f"{root}/{path}"
    return kind_at(location) == "directory" and inode in (_ANY_FOLDER, nofollow.lstat(location).st_ino)


def rename_back(root: Path, move: Move) -> Move | None:
    """Return the move that this makes, or None if something is in the way."""
    source, destination = os.fsdecode(move.source), os.fsdecode(move.destination)
    parent = first_missing_parent(root, source)
    if not is_folder_at(root, destination, move.inode) or kind_at(f"{root}/{parent or source}") is not None:
        return None
    nofollow.makedirs((root / source).parent)
    nofollow.replace(root / destination, root / source)
    return Move(move.destination, move.source, _ANY_FOLDER)


def doubts_about(
    trails: Trails, changes: Sequence[FileChange], left: Set[str], *, has_lost_stash: bool
) -> dict[str, str]:
    """Why each path, or key of a rename, starts unticked: it may not be the agent's work, or may be a last copy.

    This goes by what the steps removed and the store did not keep, never by a command's words.
    """
    doubts = {}
    steps = {id(rename.step): rename.step for rename in trails.renames}
    shared = {key: {each.path for each in step.changes if each.is_shared} for key, step in steps.items()}
    for rename in trails.renames:
        destination = os.fsdecode(rename.move.destination)
        landing = PathChange(destination, None, None, is_shared=destination in shared[id(rename.step)])
        if reason := _authors_doubt([Traced(landing, rename.step)]):
            doubts[rename.key] = reason
    planned = [(change, trails.by_path.get(change.path, [])) for change in changes]
    doubts |= {change.path: reason for change, trail in planned if (reason := _authors_doubt(trail))}
    losses = _Losses(trails.by_path, left | doubts.keys(), has_lost_stash)
    last_copies = {}
    for change, trail in planned:
        if change.path not in doubts and change.before and change.before.kind == "file" and change.before.size:
            if any(each.change.is_brought_in for each in trail):
                last_copies[change] = BROUGHT_IN
            elif losses.may_be_in(change.before, change.after, trail):
                last_copies[change] = f"perhaps the only copy of {losses.names}"
    if last_copies:
        restored = {change.after for change in changes if change.path not in doubts and change not in last_copies}
        doubts |= {change.path: reason for change, reason in last_copies.items() if change.before not in restored}
    return doubts


def _authors_doubt(trail: Iterable[Traced]) -> str:
    """Why these changes may not be the agent's, or nothing."""
    for change, step in trail:
        if step.outcome == "interrupted":
            return DURING_A_JOB if step.source == "job" else AFTER_A_KILL
        if change.is_shared:
            return BESIDE_ANOTHER
    return ""


class _Losses:
    """What the steps took away and the undo does not put back."""

    def __init__(self, trails: Mapping[str, Sequence[Traced]], staying: Set[str], has_lost_stash: bool) -> None:
        lost: dict[str, None] = dict.fromkeys(["a stash"] if has_lost_stash else [])
        self._contents: set[str | None] = set()
        self._step_ids: set[int] = set()
        self._smallest_file = 0 if has_lost_stash else float("inf")
        for path in sorted(staying):
            for change, step in trails.get(path, ()):
                before = change.before
                if not before or not (before.gap or before.size) or (before.kind == "link"):
                    continue
                self._contents.add(before.sha256)
                if before.gap or not change.after:
                    lost[path] = None
                    self._step_ids.add(id(step))
                    if before.kind == "file":
                        self._smallest_file = min(self._smallest_file, before.size)
        self._contents.discard(None)
        self._is_any_lost = bool(lost)
        self.names = name_some(list(lost)) or "a file that cannot go back"

    def may_be_in(self, current: Node, wanted: Node | None, trail: Sequence[Traced]) -> bool:
        """Whether a file that the undo would change from `current` to `wanted` may hold some of what was lost."""
        if any(change.after and change.after.sha256 in self._contents for change, _ in trail):
            return True
        # A file tool takes content only from its own step. A command may take it from anywhere, in any form.
        if not self._is_any_lost or not any(step.source != "tool" or id(step) in self._step_ids for _, step in trail):
            return False
        if wanted and current.size <= wanted.size and is_database(current) and is_database(wanted):
            return False
        is_text_edit = wanted is not None and not current.large and 0 not in current.content
        return not is_text_edit or current.size >= self._smallest_file
