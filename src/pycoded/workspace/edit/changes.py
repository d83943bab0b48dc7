"""A ChangeSet: file changes as a value, with their line differences, which review, writing and undo all look at."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cached_property
from posixpath import basename, dirname, join
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

CONTEXT_LINES = 3
WINDOW_LINES = 8192  # aligning is quadratic, so longer files go a window at a time
MIN_MOVED_SHARE = 0.5  # of the larger file's text, which the other must have too
MAX_CANDIDATES = 8  # deleted files that a new one is compared with


class DiffLine(NamedTuple):
    sign: Literal[" ", "-", "+"]
    number: int  # 1-based; in the old file for "-", else in the new
    content: bytes  # with its line ending, if it has one


class Hunk(NamedTuple):
    old: range  # 0-based lines, context included
    new: range
    lines: tuple[DiffLine, ...]


def diff_hunks(before: bytes, after: bytes) -> tuple[Hunk, ...]:
    if b"\0" in before or b"\0" in after:
        return ()
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    hunks = []
    for group in _Matcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                lines += [DiffLine("-", n + 1, old[n]) for n in range(old_start, old_end)]
            lines += [DiffLine(" " if tag == "equal" else "+", n + 1, new[n]) for n in range(new_start, new_end)]
        hunks.append(Hunk(range(group[0][1], group[-1][2]), range(group[0][3], group[-1][4]), tuple(lines)))
    return tuple(hunks)


def apply_hunks(before: bytes, hunks: Iterable[Hunk]) -> bytes:
    """`hunks` are some of those of one diff from `before`, in order."""
    old, done = before.splitlines(keepends=True), 0
    lines: list[bytes] = []
    for hunk in hunks:
        lines += old[done : hunk.old.start]
        lines += [line.content for line in hunk.lines if line.sign != "-"]
        done = hunk.old.stop
    return b"".join(lines + old[done:])


class _Matcher(difflib.SequenceMatcher[bytes]):
    """difflib's grouping over a faster alignment: its own takes minutes on repeated lines."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks, old_next, new_next = [[0, 0, 0]], 0, 0
        for old_index, new_index in _kept_lines(self._old, self._new):
            if old_index == old_next and new_index == new_next:
                blocks[-1][2] += 1
            else:
                blocks.append([old_index, new_index, 1])
            old_next, new_next = old_index + 1, new_index + 1
        return [difflib.Match(*block) for block in [*blocks, [len(self._old), len(self._new), 0]]]


def _kept_lines(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int]]:
    # A line found on one side only can match nothing, and would push the windows apart.
    in_new = set(new)
    codes = {line: code for code, line in enumerate(old) if line in in_new}
    old_indexes, new_indexes = ([n for n, line in enumerate(lines) if line in codes] for lines in (old, new))
    old_codes, new_codes = [codes[old[n]] for n in old_indexes], [codes[new[n]] for n in new_indexes]
    if old_codes == new_codes:  # the usual edit, which needs no aligning
        return zip(old_indexes, new_indexes, strict=True)
    return ((old_indexes[left], new_indexes[right]) for left, right in _align(old_codes, new_codes))


def _align(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Indel

    left = right = 0
    while left < len(old) and right < len(new):
        blocks = Indel.editops(old[left : left + WINDOW_LINES], new[right : right + WINDOW_LINES]).as_matching_blocks()
        pairs = [(left + block.a + n, right + block.b + n) for block in blocks for n in range(block.size)]
        if max(len(old) - left, len(new) - right) <= WINDOW_LINES:
            yield from pairs
            return
        # Matches near a window's end may be wrong for want of what follows, so they are made again.
        del pairs[WINDOW_LINES // 2 :]
        yield from pairs
        reached = left + right
        if pairs:
            left, right = pairs[-1][0] + 1, pairs[-1][1] + 1
        if left + right - reached >= WINDOW_LINES // 2:
            continue
        # Too little matched to move on by: skip ahead on the side with more left.
        if len(old) - left > len(new) - right:
            left += WINDOW_LINES // 2
        else:
            right += WINDOW_LINES // 2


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
    def hunks(self) -> tuple[Hunk, ...]:
        """Empty for directories and binary files."""
        if self.before == self.after:
            return ()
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
    return {path: content for path, content in files if content and b"\0" not in content}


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
