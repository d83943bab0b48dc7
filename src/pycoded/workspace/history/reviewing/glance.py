"""Finds what can start programs anywhere in the project, for far less than a checkpoint costs."""

import os
from contextlib import suppress
from pathlib import Path

from pycoded.workspace import nofollow
from pycoded.workspace.disk import Stamp, kind_at, stamp_at
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.inventory import POWERFUL_NAMES, starts_programs

_POWERFUL_NAMES = frozenset(map(os.fsencode, POWERFUL_NAMES))


def starters_in(root: Path, tree: Tree) -> dict[str, Stamp | None]:
    """Each with its stamp. Only folders that have changed since `tree` are listed, and a new folder counts as one."""
    found: dict[str, Stamp | None] = {}
    for prefix, folder in tree.items():
        path = os.fsdecode(prefix)
        location, names = os.path.normpath(f"{root}/{path}"), folder.names
        if stamp_at(location) != folder.stamp:
            with suppress(OSError):
                names = tuple(map(os.fsencode, nofollow.listdir(location)))
            new = (f"{location}/{os.fsdecode(name)}" for name in set(names).difference(folder.names))
            found |= dict.fromkeys(each for each in new if kind_at(each) == "directory")
        for name in names if starts_programs(path) else _POWERFUL_NAMES.intersection(names):
            starter = f"{location}/{os.fsdecode(name)}"
            found[starter] = stamp_at(starter)
    return found
