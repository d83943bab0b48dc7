"""A ChangeSet: file changes as a value, which review, applying, undo and reports all look at."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pycoded.workspace.diff import Hunk, diff_hunks


@dataclass(frozen=True)
class LargeContent:
    """A file's content that is too large to hold in memory. Only undo writes these."""

    id: str  # the same for the same bytes
    size: int
    pieces: Callable[[], Iterable[bytes]] = field(compare=False)


@dataclass(frozen=True)
class Node:
    """What is at a path."""

    kind: Literal["file", "directory", "link"]
    content: bytes = b""  # a file's bytes, or a link's target
    mode: int | None = None  # permission bits; None leaves a new file's to the umask
    large: LargeContent | None = None  # in place of `content`

    @property
    def size(self) -> int:
        return self.large.size if self.large else len(self.content)

    def pieces(self) -> Iterable[bytes]:
        return self.large.pieces() if self.large else [self.content]


@dataclass(frozen=True)
class FileChange:
    path: str  # relative to the root, links resolved
    before: Node | None
    after: Node | None

    @property
    def status(self) -> Literal["created", "modified", "deleted"]:
        return "created" if self.before is None else "deleted" if self.after is None else "modified"

    @cached_property
    def hunks(self) -> tuple[Hunk, ...]:
        """Empty for directories and binary files."""
        return diff_hunks(self.before.content if self.before else b"", self.after.content if self.after else b"")

    def count(self, sign: Literal["+", "-"]) -> int:
        return sum(line.sign == sign for hunk in self.hunks for line in hunk.lines)


@dataclass(frozen=True)
class ChangeSet:
    """At most one change per path."""

    changes: tuple[FileChange, ...] = ()

    @classmethod
    def net(cls, steps: Iterable[FileChange]) -> "ChangeSet":
        """What changes made one after another add up to."""
        merged: dict[str, FileChange] = {}
        for step in steps:
            first = merged.get(step.path)
            merged[step.path] = FileChange(step.path, first.before, step.after) if first else step
        return cls(tuple(change for change in merged.values() if change.before != change.after))

    def __iter__(self) -> Iterator[FileChange]:
        return iter(self.changes)

    def __len__(self) -> int:
        return len(self.changes)


def is_directory(node: Node | None) -> bool:
    return node is not None and node.kind == "directory"
