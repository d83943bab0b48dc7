"""The project's source at one checkpoint, in a form that tells quickly whether another is the same."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.msgpack import encode

from pycoded.errors import ToolError
from pycoded.workspace.disk import digest, exact_node_at
from pycoded.workspace.history.recording.walk import Visit, Walk
from pycoded.workspace.history.steps import PathState, known_folder, split
from pycoded.workspace.inventory import TOOL_FOLDERS, Area


class _Files(NamedTuple):
    """The source files of one folder. Checkpoints share this for as long as they share its visit."""

    visit: Visit
    states: dict[bytes, PathState]
    digest: str


class Sources(Struct, frozen=True, dict=True):
    folders: Mapping[bytes, _Files]  # by prefix
    edited: Mapping[str, str]  # files that count only because a file tool wrote them, each with a hash
    is_whole: bool  # no source was out of the checkpoint's reach

    @cached_property
    def digest(self) -> str:
        """The same for the same files, in any run of pycoded."""
        folders = sorted((prefix, files.digest) for prefix, files in self.folders.items() if files.states)
        return digest(encode([folders, sorted((os.fsencode(path), state) for path, state in self.edited.items())]))

    def differences(self, other: "Sources") -> set[str]:
        paths = {path for path, _ in self.edited.items() ^ other.edited.items()}
        for prefix in self.folders.keys() | other.folders.keys():
            ours, theirs = (each.folders[prefix].states if prefix in each.folders else {} for each in (self, other))
            if ours is not theirs:
                names = (name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
                paths.update(os.fsdecode(prefix + name) for name in names)
        return paths


class SourceReader:
    """Picks the source out of checkpoints. A folder that has not changed since the last costs one look-up."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._last: Mapping[bytes, _Files] = {}

    def read(self, walk: Walk, written: Iterable[str]) -> Sources:
        """`written` are the paths that file tools have written, which count even if they are ignored."""
        folders: dict[bytes, _Files] = {}
        installed: set[bytes] = set()
        is_whole = b"" in walk.visits
        for prefix, visit in walk.visits.items():  # a folder comes before those in it
            if split(prefix)[0] in installed or _is_installed(visit.area):
                installed.add(prefix)
            elif visit.area.category == "source":
                known = self._last.get(prefix)
                folders[prefix] = known if known and known.visit is visit else _files_of(visit)
                is_whole &= not any(_is_missed(walk, *inner) for inner in visit.below.items())
        self._last = folders
        return Sources(folders, {path: self._hash_of(path) for path in _not_source(written, walk, folders)}, is_whole)

    def _hash_of(self, path: str) -> str:
        with suppress(OSError, ToolError):
            if node := exact_node_at(self._root, path):
                return f"{node.kind} {node.mode} {node.large.id if node.large else digest(node.content)}"
        return ""


def _files_of(visit: Visit) -> _Files:
    states = {
        name: state
        for name, state in visit.folder.states.items()
        if state.kind != "directory" and visit.area.category_of(os.fsdecode(name)) == "source"
    }
    return _Files(visit, states, digest(encode(sorted(states.items()))))


def _is_installed(area: Area) -> bool:
    """A test run leaves such folders behind, and many a repository has no rule that ignores them."""
    return os.path.basename(area.prefix[:-1]) in TOOL_FOLDERS and not area.tracked.tracks_within(area.inner[:-1])


def _is_missed(walk: Walk, prefix: bytes, area: Area) -> bool:
    return prefix not in walk.visits and area.category == "source" and not _is_installed(area)


def _not_source(paths: Iterable[str], walk: Walk, folders: Mapping[bytes, _Files]) -> Iterator[str]:
    for path in paths:
        folder, slash, name = path.rpartition("/")
        prefix = os.fsencode(folder + slash)
        if files := folders.get(prefix):
            if files.visit.area.category_of(name) != "source":
                yield path
        elif prefix in walk.tree or known_folder(walk.tree, prefix) is None:  # else its folder is gone
            yield path
