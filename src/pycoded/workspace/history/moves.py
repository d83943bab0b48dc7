"""Follows paths through renamed folders.

Undo takes changes back where the files are now, and then renames the folders back. So a folder travels whole, with
its `.git`, its dependencies and whatever the user has added to it.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pycoded.workspace.disk import first_missing_parent, kind_at
from pycoded.workspace.edit.changes import FileChange, is_directory
from pycoded.workspace.history.steps import Move, PathChange, RecordedStep


class Traced(NamedTuple):
    change: PathChange  # at the path that its file has now
    step: RecordedStep


class Moves:
    """Renames in the order in which they happened."""

    def __init__(self, moves: Iterable[Move] = ()) -> None:
        self.clashes: set[int] = set()  # those that landed where a followed path had been, so cannot simply go back
        self._moves: list[Move] = []
        self._by_source: dict[bytes, list[int]] = {}
        self._by_destination: dict[bytes, list[int]] = {}
        for move in moves:
            self.add(move)

    def __iter__(self) -> Iterator[Move]:
        return iter(self._moves)

    def add(self, move: Move) -> None:
        self._by_source.setdefault(move.source, []).append(len(self._moves))
        self._by_destination.setdefault(move.destination, []).append(len(self._moves))
        self._moves.append(move)

    def forward(self, path: bytes, start: int = 0) -> bytes:
        """Where a path is in the end, if it had this name just before move number `start`."""
        while start < len(self._moves):
            number = self._next(self._by_source, path, start)
            if (landing := self._next(self._by_destination, path, start)) < number:
                self.clashes.add(landing)
            if number < len(self._moves):
                path = self._moves[number].destination + path[len(self._moves[number].source) :]
            start = number + 1
        return path

    def now(self, path: str, start: int = 0) -> str:
        return os.fsdecode(self.forward(os.fsencode(path), start)) if self._moves else path

    def is_landed_on(self, path: bytes, start: int) -> bool:
        return self._next(self._by_destination, path, start) < self._next(self._by_source, path, start)

    def _next(self, numbers: Mapping[bytes, list[int]], path: bytes, start: int) -> int:
        parts = path.split(b"/")
        folders = (b"/".join(parts[:length]) for length in range(1, len(parts) + 1))
        later = (number for folder in folders for number in numbers.get(folder, ()) if number >= start)
        return min(later, default=len(self._moves))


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


def is_folder_at(root: Path, path: str, inode: int) -> bool:
    location = f"{root}/{path}"
    return (
        not first_missing_parent(root, path) and kind_at(location) == "directory" and os.lstat(location).st_ino == inode
    )


def rename_back(root: Path, move: Move) -> Move | None:
    """Return the move that this makes, or None if something is in the way."""
    source, destination = os.fsdecode(move.source), os.fsdecode(move.destination)
    parent = first_missing_parent(root, source)
    if not is_folder_at(root, destination, move.inode) or kind_at(f"{root}/{parent or source}") is not None:
        return None
    (root / source).parent.mkdir(parents=True, exist_ok=True)
    (root / destination).rename(root / source)
    return Move(move.destination, move.source, move.inode)
