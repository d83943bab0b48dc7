"""A checkpoint of the project, folder by folder, and the difference between two. Paths are bytes, which is faster."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from pycoded.workspace.disk import Stamp, parents
from pycoded.workspace.history.steps import Move, PathChange, PathState


class Folder(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """It holds tuples because the garbage collector stops visiting them, and would visit lists on every collection."""

    stamp: Stamp | None = None  # None if it was too recent to prove that no name has come or gone since
    names: tuple[bytes, ...] = ()  # sorted
    stamps: tuple[Stamp | None, ...] = ()  # one for each name
    states: dict[bytes, PathState] = {}
    subfolders: tuple[bytes, ...] = ()
    kept_bytes: int = 0
    recent: tuple[bytes, ...] = ()  # names that could change again and keep their stamps

    def stamp_of(self, name: bytes) -> Stamp | None:
        place = bisect_left(self.names, name)
        return self.stamps[place] if self.names[place : place + 1] == (name,) else None

    def stamps_by_name(self) -> dict[bytes, Stamp | None]:
        return dict(zip(self.names, self.stamps, strict=True))


Tree = dict[bytes, Folder]  # by prefix: b"" is the root, and the others end in a slash
EMPTY = Folder()


def difference(before: Tree, after: Tree, moves: Sequence[Move] = ()) -> list[PathChange]:
    """Only for folders whose entries are known on both sides, and never for what is rebuildable.

    A path that moved away and was made again is listed even if it is as it was, since undo must part the two.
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
                if was != now or not vacated.isdisjoint([path, *parents(path)]):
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
        yield name, _unless_rebuildable(was), _unless_rebuildable(now)


def _unless_rebuildable(state: PathState | None) -> PathState | None:
    return None if state and state.gap == "rebuildable" else state


def known_folder(tree: Tree, prefix: bytes) -> Folder | None:
    """Empty for a folder that did not exist, and None for one that was not looked into."""
    if prefix in tree:
        return tree[prefix]
    while prefix:
        prefix, name = split(prefix)
        if prefix in tree:
            state = tree[prefix].states.get(name)
            return None if state and state.kind == "directory" else EMPTY
    return None


def split(prefix: bytes) -> tuple[bytes, bytes]:
    """A folder's parent's prefix, and its own name."""
    parent, slash, name = prefix[:-1].rpartition(b"/")
    return parent + slash, name
