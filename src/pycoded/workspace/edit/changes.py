"""A ChangeSet: file changes as a value, with their line differences, which review, writing and undo all look at."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cached_property
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pycoded.workspace.edit.decoding import is_binary

if TYPE_CHECKING:
    from pycoded.workspace.edit.diffs import Hunk
    from pycoded.workspace.edit.selection import ChangeItem

MIN_MOVED_SHARE = 0.5  # of the larger file's text, which the other must have too
MAX_CANDIDATES = 8  # deleted files that a new one is compared with


class LargeContent(Struct, frozen=True):
    """A file's content that is too large to hold in memory, or that a review does not show. Only undo writes these."""

    id: str  # the same for the same bytes
    size: int
    pieces: Callable[[], Iterable[bytes]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LargeContent) and (self.id, self.size) == (other.id, other.size)

    def __hash__(self) -> int:
        return hash(self.id)


class Node(Struct, frozen=True):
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


class FileChange(Struct, frozen=True, dict=True):
    path: str  # relative to the root, links resolved
    before: Node | None
    after: Node | None

    @property
    def status(self) -> Literal["created", "modified", "deleted"]:
        return "created" if self.before is None else "deleted" if self.after is None else "modified"

    @cached_property
    def hunks(self) -> "tuple[Hunk, ...]":
        """Empty for directories and binary files."""
        if self.before == self.after:
            return ()
        from pycoded.workspace.edit.diffs import diff_hunks

        return diff_hunks(self.before.content if self.before else b"", self.after.content if self.after else b"")

    @cached_property
    def shown(self) -> "FileChange":
        """What a reader sees of it."""
        from pycoded.workspace.edit.notebook.forms import compared

        before, after = self.before, self.after
        if not (before and after and (cells := compared(self.path, before.content, after.content))):
            return self
        return CellsChange(self.path, replace(before, content=cells[0]), replace(after, content=cells[1]))

    def count(self, sign: Literal["+", "-"]) -> int:
        return self._signs.count(sign)

    @cached_property
    def _signs(self) -> str:
        return "".join([line.sign for hunk in self.hunks for line in hunk.lines])


class CellsChange(FileChange, frozen=True):
    """A notebook's change, with its cells in the place of its JSON. It is never written."""


class ChangeSet(Struct, frozen=True, dict=True):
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

    @cached_property
    def moves(self) -> dict[str, FileChange]:
        """By the path that a file left: its new path, with what it held before and holds now."""
        gone = {each.path: each.before for each in self if each.before and not each.after}
        new = {each.path: each.after for each in self if each.after and not each.before}
        pairs = _same_files({path: node for path, node in gone.items() if node.size}, new)
        pairs |= _similar_files(_texts(gone, pairs.keys()), _texts(new, set(pairs.values())))
        pairs |= _empty_files_carried(gone, new, pairs)
        return {source: FileChange(target, gone[source], new[target]) for source, target in pairs.items()}

    @cached_property
    def items(self) -> "tuple[ChangeItem, ...]":
        """What a reviewer takes or leaves."""
        from pycoded.workspace.edit.selection import items_of

        return tuple(items_of(self))

    def prepare_for_review(self) -> None:
        """This is slow for a large change, and cached: the screen must not be the one to do it."""
        self.line_counts()
        for item in self.items:
            _ = item.parts

    def line_counts(self) -> tuple[int, int] | None:
        """The lines added and removed, or None if the set is empty. A moved file counts only for its edits."""
        if not self.changes:
            return None
        moved = {*self.moves, *(move.path for move in self.moves.values())}
        diffs = [*self.moves.values(), *(change.shown for change in self if change.path not in moved)]
        return sum(diff.count("+") for diff in diffs), sum(diff.count("-") for diff in diffs)


def _same_files(gone: dict[str, Node], new: dict[str, Node]) -> dict[str, str]:
    """The new path of each file that is unchanged. Among copies, one that kept its name comes first."""
    sources: dict[str, str] = {}
    for name_of in (basename, lambda _: ""):
        waiting: dict[Hashable, list[str]] = defaultdict(list)
        taken = set(sources.values())
        for path in reversed(gone):
            if path not in taken:
                waiting[gone[path], name_of(path)].append(path)
        for path, node in new.items() if waiting else ():
            if path not in sources and (found := waiting.get((node, name_of(path)))):
                sources[path] = found.pop()
    return {source: target for target, source in sources.items()}


def _empty_files_carried(gone: dict[str, Node], new: dict[str, Node], pairs: dict[str, str]) -> dict[str, str]:
    """All empty files are alike, so one has moved only if its folder went the way of another file's."""
    ways: dict[str, dict[str, None]] = defaultdict(dict)
    for source, target in pairs.items():
        while source and basename(source) == basename(target):
            source, target = dirname(source), dirname(target)
            ways[source][target] = None
    sources: dict[str, str] = {}
    for path in (path for path, node in gone.items() if node.kind == "file" and not node.size):
        folders = (path.rsplit("/", depth)[0] for depth in range(1, path.count("/") + 1))
        places = (join(to, path.removeprefix(f"{each}/")) for each in (*folders, "") for to in ways.get(each, ()))
        if place := next((each for each in places if new.get(each) == gone[path] and each not in sources), None):
            sources[place] = path
    return {source: target for target, source in sources.items()}


def _texts(nodes: dict[str, Node], left_out: Container[str]) -> dict[str, bytes]:
    files = ((path, node.content) for path, node in nodes.items() if node.kind == "file" and path not in left_out)
    return {path: content for path, content in files if content and not is_binary(content)}


def _similar_files(gone: dict[str, bytes], new: dict[str, bytes]) -> dict[str, str]:
    """The new path of each file that was edited too. The likeliest pairs are made first."""
    if not (gone and new):
        return {}
    lines = {path: Counter(map(bytes.strip, content.splitlines())) for path, content in (gone | new).items()}
    holders: dict[object, list[str]] = defaultdict(list)
    for path in gone:
        for clue in (basename(path), *lines[path]):
            holders[clue].append(path)
    scored = []
    for target in new:
        # What many files hold, such as a licence, points to none of them. Skipping it keeps the work linear.
        clues = (holders.get(clue, ()) for clue in (basename(target), *lines[target]))
        votes = Counter(source for sources in clues if len(sources) <= MAX_CANDIDATES for source in sources)
        for source, _ in votes.most_common(MAX_CANDIDATES):
            share = _bytes_in(lines[source] & lines[target]) / max(
                _bytes_in(lines[source]), _bytes_in(lines[target]), 1
            )
            if share >= MIN_MOVED_SHARE:
                scored.append((-share, basename(source) != basename(target), source, target))
    pairs: dict[str, str] = {}
    taken = set()
    for *_, source, target in sorted(scored):
        if source not in pairs and target not in taken:
            pairs[source] = target
            taken.add(target)
    return pairs


def _bytes_in(lines: Counter[bytes]) -> int:
    return sum(len(line) * count for line, count in lines.items())


def is_directory(node: Node | None) -> bool:
    return node is not None and node.kind == "directory"


# Here, and not beside the code that makes it, since the schemas in the first request need it.
class Edit(Struct, frozen=True):
    old_text: str
    new_text: str
    replace_all: bool = False
