"""A checkpoint of the project, folder by folder, and the difference between two. Paths are bytes, which is faster."""

import os

import msgspec

from pycoded.workspace.checkpoints.steps import Change, Stamp, State


class Folder(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A stamp is None when it was too recent to prove that nothing has changed since.

    It holds tuples because the garbage collector stops visiting them, and would visit lists on every full collection.
    """

    stamp: Stamp | None = None
    names: tuple[bytes, ...] = ()
    stamps: tuple[Stamp | None, ...] = ()  # one for each name
    states: dict[bytes, State] = {}
    subfolders: tuple[bytes, ...] = ()
    kept_bytes: int = 0


Tree = dict[bytes, Folder]  # by prefix: b"" is the root, and the others end in a slash
EMPTY = Folder()


def difference(before: Tree, after: Tree) -> tuple[Change, ...]:
    """Only for folders whose entries are known on both sides."""
    changes: list[Change] = []
    for prefix in before.keys() | after.keys():
        if before.get(prefix) is after.get(prefix):
            continue
        old, new = known_folder(before, prefix), known_folder(after, prefix)
        if old is not None and new is not None:
            changes += (
                Change(os.fsdecode(prefix + name), old.states.get(name), new.states.get(name))
                for name in old.states.keys() | new.states.keys()
                if old.states.get(name) != new.states.get(name)
            )
    return tuple(sorted(changes, key=lambda change: change.path))


def known_folder(tree: Tree, prefix: bytes) -> Folder | None:
    """Empty for a folder that did not exist, and None for one that was not looked into."""
    if prefix in tree:
        return tree[prefix]
    while prefix:
        parent, slash, name = prefix[:-1].rpartition(b"/")
        prefix = parent + slash
        if prefix in tree:
            state = tree[prefix].states.get(name)
            return None if state and state.kind == "directory" else EMPTY
    return None
