"""What history holds: turns, made of steps, made of changes from one state of a path to another.

It also holds the last checkpoint, as a Tree of Folders, whose paths are bytes because that is faster.
"""

import os
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Literal

import msgspec
from msgspec import Struct

from pycoded.workspace.disk import MAX_KEPT_FILE_BYTES, Stamp

Gap = Literal["rebuildable", "git", "unlisted", "oversized", "unreadable", "busy", "late", "full", "secret", "ignored"]
WHY_NOT_KEPT: dict[Gap, str] = {
    "rebuildable": "made by a tool",
    "git": "git's own folder",
    "unlisted": "not looked into",
    "oversized": f"over {MAX_KEPT_FILE_BYTES >> 30} GiB",
    "unreadable": "unreadable",
    "busy": "a database in the middle of a write",
    "late": "not reached in time",
    "full": "no room in the checkpoint",
    "secret": "a secret outside a project",
    "ignored": "ignored",  # only in steps that format 1 stored, which kept no data
}
StepSource = Literal["tool", "command", "job"]
# open: it has not ended. A tool's changes are then those that it intended, and a command or a job has none.
# interrupted: what changed while a job ran, or after pycoded was killed in a command. Anyone may have done it.
StepOutcome = Literal["open", "done", "interrupted"]


class PathState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is at a path. The fields are stored in this order."""

    kind: Literal["file", "directory", "link"]
    mode: int | None = None  # permission bits; None for a link, or a file that is yet to be written
    sha256: str | None = None  # the id in the store of a file's bytes or a link's target
    size: int = 0
    gap: Gap | None = None  # why the content is not in the store
    stamp: Stamp | None = None  # stands in for the hash of a file with a gap


class PathChange(Struct, frozen=True):
    path: str
    before: PathState | None  # None: known not to exist
    after: PathState | None
    is_data: bool = False  # the path was ignored when the command began
    is_shared: bool = False  # a job or another pycoded may have made it
    is_brought_in: bool = False  # the file is older than the command, and was nowhere in the checkpoint


def runs_of(changes: Iterable[PathChange]) -> list[PathChange]:
    """Join each change to one path with the next, if that starts where it ended. Drop those that cancel out."""
    runs: list[PathChange] = []
    for change in changes:
        before = runs.pop().before if runs and runs[-1].after == change.before else change.before
        if before != change.after:
            runs.append(PathChange(change.path, before, change.after))
    return runs


class Move(msgspec.Struct, frozen=True):
    """A folder that was renamed. A step's moves happened in their order."""

    source: bytes
    destination: bytes
    inode: int


class Moves:
    """Renames in the order in which they happened."""

    def __init__(self, moves: Iterable[Move] = ()) -> None:
        self.clashes: set[int] = set()  # numbers of the moves that landed on a path given to `forward`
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


class GitChange(msgspec.Struct, frozen=True):
    """What a step did to one repository's index and stashes."""

    top: bytes  # of the repository, relative to the root
    head: str  # before the step; empty if there was no commit
    operation: str  # the merge or rebase that was under way before the step, if any
    removed_rows: tuple[bytes, ...] = ()  # of the index
    added_rows: tuple[bytes, ...] = ()
    dropped_stashes: tuple[bytes, ...] = ()  # each a commit's id, a space and a message
    added_stashes: tuple[bytes, ...] = ()
    is_shared: bool = False  # a job or another pycoded may have done it


class RecordedStep(Struct, frozen=True):
    source: StepSource
    label: str  # the command, if any
    outcome: StepOutcome
    changes: tuple[PathChange, ...] = ()  # sorted by path
    limits: tuple[str, ...] = ()  # sentences on what could not be looked at
    moves: tuple[Move, ...] = ()  # `changes` also lists these, file by file
    git: tuple[GitChange, ...] = ()
    dependencies: tuple[str, ...] = ()  # the folders whose packages a sandboxed command changed; never stored

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.limits or self.moves or self.git)


class RecordedTurn(Struct, frozen=True):
    id: str
    label: str
    started: float  # seconds since the epoch
    head: str | None = None  # git's HEAD before the first change

    @classmethod
    def restoring(cls, label: str, name: str = "") -> "RecordedTurn":
        """One of pycoded's own, begun now. Steps that are recorded under one `name` share it."""
        return cls(RESTORE_PREFIX + (name or os.urandom(8).hex()), label, time.time())

    @property
    def short_id(self) -> str:
        return self.id.removeprefix(RESTORE_PREFIX)[:8]

    @property
    def is_restore(self) -> bool:
        return self.id.startswith(RESTORE_PREFIX)


RESTORE_PREFIX = "restore-"  # an undo or a redo is stored as a turn, so that what it replaces is kept too


class FormerChange(msgspec.Struct, frozen=True, array_like=True):
    """A step's change as it was before a take-back rewrote the step. The fields are stored in this order."""

    step: int
    source: StepSource
    path: bytes
    before: PathState | None
    after: PathState | None
    marks: tuple[bool, bool, bool]

    @classmethod
    def of(cls, step: int, source: StepSource, change: PathChange) -> "FormerChange":
        marks = change.is_data, change.is_shared, change.is_brought_in
        return cls(step, source, os.fsencode(change.path), change.before, change.after, marks)

    @property
    def change(self) -> PathChange:
        return PathChange(os.fsdecode(self.path), self.before, self.after, *self.marks)


class Undo(msgspec.Struct, frozen=True):
    """An undo, a rewind or a take-back that has not been redone."""

    conversation: str
    turns: tuple[str, ...]  # oldest first
    has_files: bool
    has_conversation: bool
    checkpoint: str = ""  # the id of the turn that holds what it replaced
    last_turn: str = ""  # the conversation's last turn after the undo; once there is a newer one, redo is off
    has_left_doubts: bool = False  # some files that started unticked were not taken back
    spared: tuple[str, ...] = ()  # those of `turns` whose files an earlier undo had taken back, perhaps in a fork
    former: tuple[FormerChange, ...] = ()  # for a take-back, which leaves its turns standing


class Settled(msgspec.Struct, frozen=True):
    """What came of a decision on changes that were on disk already."""

    undone: tuple[PathChange, ...] = ()  # from what the commands left, to what stands of it
    left: Mapping[str, str] = {}  # not as the user decided, each with the reason
    edited: Set[str] = frozenset()  # put back, and holding an edit that was made since
    kept_at: Mapping[str, str] = {}  # where each rejected thing is that `pycoded recover` cannot give


class Folder(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One folder in a checkpoint. Its fields are tuples, which unlike lists the garbage collector stops visiting."""

    stamp: Stamp | None = None  # None if it was too recent to prove that no name has come or gone since
    names: tuple[bytes, ...] = ()  # sorted
    stamps: tuple[Stamp | None, ...] = ()  # one for each name
    states: dict[bytes, PathState] = {}
    subfolders: tuple[bytes, ...] = ()
    kept_bytes: int = 0
    recent: tuple[bytes, ...] = ()  # names that could change again and keep their stamps
    linked: tuple[bytes, ...] = ()  # the files that have another name, here or anywhere

    def stamp_of(self, name: bytes) -> Stamp | None:
        place = bisect_left(self.names, name)
        return self.stamps[place] if self.names[place : place + 1] == (name,) else None

    def stamps_by_name(self) -> dict[bytes, Stamp | None]:
        return dict(zip(self.names, self.stamps, strict=True))


# By prefix: b"" is the root, and the others end in a slash. An added folder is a further top, such as b"../lib/".
Tree = dict[bytes, Folder]


EMPTY = Folder()


def known_folder(tree: Tree, prefix: bytes) -> Folder | None:
    """Empty for a folder that did not exist, and None for one that was not looked into."""
    if prefix in tree:
        return tree[prefix]
    while prefix not in (b"", b"../"):  # the root says nothing of what lies beside it
        prefix, name = split(prefix)
        if prefix in tree:
            state = tree[prefix].states.get(name)
            return None if state and state.kind == "directory" else EMPTY
    return None


def state_in(tree: Tree, path: str, expected: PathState | None) -> PathState | None:
    """`expected` is the answer unless the checkpoint shows otherwise."""
    parent, slash, name = os.fsencode(path).rpartition(b"/")
    if (folder := known_folder(tree, parent + slash)) is None:
        return expected
    state = folder.states.get(name)
    return expected if state and state.gap and (expected or state.gap == "rebuildable") else state


def split(prefix: bytes) -> tuple[bytes, bytes]:
    """A folder's parent's prefix, and its own name."""
    parent, slash, name = prefix[:-1].rpartition(b"/")
    return parent + slash, name
