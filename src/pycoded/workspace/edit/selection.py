"""The parts of a ChangeSet that can be rejected one by one, and what is left without them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pycoded.patterns import regex
from pycoded.workspace.disk import parents, parents_of_all
from pycoded.workspace.edit.changes import CellsChange, ChangeSet, FileChange
from pycoded.workspace.edit.diffs import apply_hunks

_WORD = regex(rb"[\w\x80-\xff]")


class ChangePart(NamedTuple):
    path: str  # of its item
    hunk: int = 0


class ChangeItem(Struct, frozen=True, eq=False, dict=True):
    """A file's change, or changes that only work together: a rename, or a file and a folder trading places."""

    changes: tuple[FileChange, ...]
    move: FileChange | None = None  # of a rename, whose `changes` are the removal and then the creation

    @property
    def is_rename(self) -> bool:
        return self.move is not None

    @property
    def diffs(self) -> tuple[FileChange, ...]:
        """What a reader is shown. A rename has one, from the old file to the new, under the new path."""
        return (self.move,) if self.move else tuple(change.shown for change in self.changes)

    @property
    def path(self) -> str:
        return self.changes[0].path

    @cached_property
    def parts(self) -> tuple[ChangePart, ...]:
        """One for each hunk of a plain edit. Anything else is taken or left whole."""
        before, after = self.changes[0].before, self.changes[0].after
        is_edit = before and after and (before.kind, before.mode) == (after.kind, after.mode)
        is_edit = is_edit and not isinstance(self.diffs[0], CellsChange)  # those hunks are not the JSON's
        count = len(self.changes[0].hunks) if is_edit else 1
        return tuple(ChangePart(self.path, hunk) for hunk in range(max(count, 1)))

    @cached_property
    def removed(self) -> set[bytes]:
        return self._lines("-")

    @cached_property
    def added(self) -> set[bytes]:
        return self._lines("+")

    def _lines(self, sign: Literal["+", "-"]) -> set[bytes]:
        """Without their indentation, and without those that hold only punctuation."""
        lines = (line for diff in self.diffs for hunk in diff.hunks for line in hunk.lines if line.sign == sign)
        return {line.content.strip() for line in lines if _WORD.search(line.content)}


def items_of(changes: ChangeSet) -> list[ChangeItem]:
    """A new folder that holds other changes is no item: it is made if any of them is."""
    replaced = {each.path for each in changes if each.before and each.after and each.before.kind != each.after.kind}
    folders = _folders_of(changes)
    groups: dict[str, list[FileChange]] = defaultdict(list)
    for change in changes:
        if change.before or change.path not in folders:
            groups[next((path for path in parents(change.path) if path in replaced), change.path)].append(change)
    items = {path: ChangeItem(tuple(sorted(group, key=lambda each: each.path))) for path, group in groups.items()}
    lone = {group[0].path: group[0] for group in groups.values() if len(group) == 1}
    for source, move in changes.moves.items():
        if source in lone and move.path in lone:
            items[source] = ChangeItem((lone[source], lone[move.path]), move)
            del items[move.path]
    return list(items.values())


def without(changes: ChangeSet, rejected: Set[ChangePart]) -> ChangeSet:
    kept: dict[str, FileChange] = {}
    items = changes.items
    rejected = rejected | _folders_in_use(items, rejected)
    for item in items:
        accepted = [part.hunk for part in item.parts if part not in rejected]
        if len(accepted) == len(item.parts):
            kept |= {change.path: change for change in item.changes}
        elif accepted:
            change = item.changes[0]
            assert change.before and change.after
            content = apply_hunks(change.before.content, [change.hunks[index] for index in accepted])
            kept[change.path] = replace(change, after=replace(change.after, content=content))
    needed = _folders_of(change for change in kept.values() if change.after)
    kept |= {change.path: change for change in changes if change.path in needed}
    return ChangeSet(tuple(kept[change.path] for change in changes if change.path in kept))


class Selection:
    """What the user has rejected so far."""

    def __init__(self, changes: ChangeSet) -> None:
        self._items = changes.items
        self.items = {item.path: item for item in self._items}
        self.parts = [part for item in self._items for part in item.parts]
        self.rejected: frozenset[ChangePart] = frozenset()

    def toggle(self, parts: Iterable[ChangePart]) -> list[str]:
        """Reject these parts of one item, or accept them if all are rejected. Return the paths spared with them."""
        chosen = frozenset(parts)
        if chosen <= self.rejected:
            wanted, sources = self.rejected - chosen, set()
        else:
            wanted, sources = self.rejected | chosen, self._possible_sources(self.items[min(chosen).path])
        self.rejected = wanted | sources | _folders_in_use(self._items, wanted | sources)
        return sorted({part.path for part in self.rejected - wanted})

    def _possible_sources(self, target: ChangeItem) -> set[ChangePart]:
        """The files that may have been moved to `target`, and to those in turn, which would be lost without it."""
        found: set[ChangeItem] = set()
        pending = [target]
        others = [item for item in self._items if item is not target]
        while pending:
            written = pending.pop()
            sources = [item for item in others if item not in found and _may_be_source(item, written)]
            found.update(sources)
            pending += [item for item in sources if any(change.after for change in item.changes)]
        return {part for item in found for part in item.parts}


def _may_be_source(source: ChangeItem, target: ChangeItem) -> bool:
    if not (source.is_rename or target.is_rename):
        return any(_may_have_moved(old, new) for old in source.changes for new in target.changes)
    # A file that was split, or merged with another, looks like a rename that loses or gains lines.
    return any(not change.after for change in source.changes) and not source.removed.isdisjoint(target.added)


def _may_have_moved(source: FileChange, target: FileChange) -> bool:
    """A file that was moved and then rewritten looks like any deletion beside any new file."""
    if not (source.before and target.after and source.before.kind == target.after.kind == "file"):
        return False
    is_new = not target.before or target.before.kind != "file"
    return (is_new and not source.after) or source.before.content == target.after.content != b""


def _folders_of(changes: Iterable[FileChange]) -> set[str]:
    return parents_of_all(change.path for change in changes)


def _folders_in_use(items: Sequence[ChangeItem], rejected: Set[ChangePart]) -> set[ChangePart]:
    """The deleted folders that would not be empty."""
    staying = _folders_of(each for item in items if item.parts[0] in rejected for each in item.changes if each.before)
    return {ChangePart(item.path) for item in items if item.path in staying}
