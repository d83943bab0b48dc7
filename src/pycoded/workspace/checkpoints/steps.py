"""What the record holds: turns, made of steps, made of changes from one state of a path to another."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import msgspec

from pycoded.workspace.disk import MAX_EDIT_BYTES

MAX_FILE_BYTES = MAX_EDIT_BYTES  # so that whatever is kept can be put back as a ChangeSet

Stamp = tuple[int, int, int, int]  # change time, modification time, size, inode
Gap = Literal["ignored", "oversized", "unreadable", "late", "full"]
Source = Literal["tool", "command"]
# open: the "after" was never taken. A tool's changes are then those it intended, and a command has none.
# interrupted: the "after" was taken by a later process, so the changes may include the user's.
Outcome = Literal["open", "done", "interrupted"]


class State(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is at a path. The fields are stored in this order."""

    kind: Literal["file", "directory", "link"]
    mode: int | None = None  # permission bits; None for a link, or a file that is yet to be written
    sha256: str | None = None  # of a file's bytes or a link's target, when they are in the store
    size: int = 0
    gap: Gap | None = None  # why the content is not in the store
    stamp: Stamp | None = None  # stands in for the hash of a file with a gap


@dataclass(frozen=True)
class Change:
    path: str
    before: State | None  # None: known not to exist
    after: State | None


def runs_of(changes: Iterable[Change]) -> list[Change]:
    """Join the changes to one path that nobody else's came between, and drop those that add up to nothing."""
    runs: list[Change] = []
    for change in changes:
        before = runs.pop().before if runs and runs[-1].after == change.before else change.before
        if before != change.after:
            runs.append(Change(change.path, before, change.after))
    return runs


@dataclass(frozen=True)
class Step:
    source: Source
    label: str  # the command, if any
    outcome: Outcome
    changes: tuple[Change, ...] = ()  # sorted by path
    limits: tuple[str, ...] = ()  # sentences on what could not be looked at


@dataclass(frozen=True)
class Turn:
    id: str
    label: str
    started: float  # seconds since the epoch
    head: str | None = None  # git's HEAD before the first change


class Undo(msgspec.Struct, frozen=True):
    """An undo or rewind that has not been redone."""

    conversation: str
    turns: tuple[str, ...]  # oldest first
    has_files: bool
    has_conversation: bool
    checkpoint: str = ""  # the id of the turn that holds what it replaced
    last_turn: str = ""  # of the conversation afterwards; a newer one ends redo
