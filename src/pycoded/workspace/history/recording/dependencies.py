"""Notices that packages were installed or removed, in the folders that no checkpoint looks into.

Only the top of each is listed: the names of its packages, its own files and its programs. So an edit inside an
installed package is not seen.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from pycoded.workspace.history.steps import Tree

_FOLDERS = frozenset({b"node_modules", b"bower_components", b".bundle", b"vendor", b"deps", b"Pods", b".eggs"})
_PLACES = ("", "bin", ".bin", "lib*/*/site-packages")
# Any other name that starts with a dot is a cache or a lock. Package managers rewrite these with each install.
_RECORDS = frozenset({".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"})

_Entry = tuple[str, int, int]  # a location and, unless it is a folder, its modification time and size
Installed = dict[str, frozenset[_Entry]]


def installed_in(root: Path, tree: Tree) -> Installed:
    """What each dependency folder in the checkpoint holds now."""
    found = {}
    for prefix, folder in tree.items():
        for name in folder.subfolders:
            if folder.states[name].gap == "rebuildable" and name != b"__pycache__":
                path = os.fsdecode(prefix + name)
                if name in _FOLDERS or os.access(f"{root}/{path}/pyvenv.cfg", os.F_OK):
                    found[path] = frozenset(_entries(f"{root}/{path}"))
    return found


def changed_folders(before: Installed, after: Installed) -> tuple[str, ...]:
    """A folder that holds only a cache counts as absent."""
    paths = sorted(before.keys() | after.keys())
    return tuple(path for path in paths if before.get(path, frozenset()) != after.get(path, frozenset()))


def _entries(location: str) -> Iterator[_Entry]:
    for place in (found for pattern in _PLACES for found in glob(f"{escape(location)}/{pattern}")):
        with suppress(OSError), os.scandir(place) as entries:
            for entry in entries:
                if entry.name == "__pycache__" or (entry.name.startswith(".") and entry.name not in _RECORDS):
                    continue
                status = entry.stat(follow_symlinks=False) if entry.is_file(follow_symlinks=False) else None
                yield (entry.path, status.st_mtime_ns, status.st_size) if status else (entry.path, 0, 0)
