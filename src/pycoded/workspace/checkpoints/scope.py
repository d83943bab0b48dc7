"""Which paths checkpoints cover: what scans cover, plus links, secret files and paths already in the record."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pycoded.config import user_directory
from pycoded.workspace.checkpoints.database import store_directory
from pycoded.workspace.checkpoints.steps import Change
from pycoded.workspace.checkpoints.tree import Folder
from pycoded.workspace.git import Git
from pycoded.workspace.ignore import Ignores, read_small, rules_above
from pycoded.workspace.scan import SKIPPED_FOLDERS
from pycoded.workspace.secrets import Secrets


class Place(NamedTuple):
    prefix: bytes
    rules: Ignores
    is_ignored: bool  # if so, only its pinned names are looked at


class Scope:
    def __init__(self, root: Path, git: Git) -> None:
        self.location = os.path.join(os.fsencode(root), b"")
        self._root = root
        self._git = git
        self._is_secret = Secrets().is_secret
        self._own = {os.fsencode(os.path.realpath(own)) for own in (user_directory(), store_directory(root).parent)}
        self._above = ""
        self._pinned: dict[bytes, set[bytes]] = {}  # names by prefix, with the folders that lead to them
        self._judged: dict[bytes, tuple[Place, int, Folder]] = {}

    def pin(self, paths: Iterable[bytes]) -> None:
        """Keep tracking these even if they are ignored."""
        for path in paths:
            prefix = b""
            for name in path.split(b"/"):
                self._pinned.setdefault(prefix, set()).add(name)
                prefix += name + b"/"

    def pin_changed(self, changes: Iterable[Change]) -> None:
        kept = (each for each in changes if any(state and state.sha256 for state in (each.before, each.after)))
        self.pin(os.fsencode(change.path) for change in kept)

    def pinned_in(self, place: Place) -> list[bytes]:
        return sorted(self._pinned.get(place.prefix, ()))

    def top(self) -> Place:
        self._above, rules = rules_above(self._root, self._git.user_excludes)
        return Place(b"", rules, False)

    def enter(self, place: Place, names: tuple[bytes, ...]) -> Place:
        """Add the folder's own rules."""
        if b".gitignore" not in names:
            return place
        prefix = os.fsdecode(place.prefix)
        rules = place.rules.with_file(self._above + prefix, read_small(self._root / prefix / ".gitignore"))
        return place._replace(rules=rules)

    def below(self, place: Place, folder: Folder) -> Iterator[Place]:
        for name in folder.subfolders:
            prefix, is_ignored = place.prefix + name + b"/", folder.states[name].gap is not None
            if not is_ignored or prefix in self._pinned:
                yield Place(prefix, place.rules, is_ignored)

    def ignores(self, place: Place, name: bytes, is_directory: bool) -> bool:
        if place.is_ignored:
            return is_directory
        if name == b".git" or self.location + place.prefix + name in self._own:
            return True
        path = os.fsdecode(place.prefix + name)
        if is_directory:
            return os.fsdecode(name) in SKIPPED_FOLDERS or place.rules.match(self._above + path, True)
        if name in self._pinned.get(place.prefix, ()):
            return False
        return place.rules.match(self._above + path, False) and not self._is_secret(path)

    def note_judged(self, place: Place, folder: Folder) -> None:
        self._judged[place.prefix] = self._judgement(place, folder)

    def has_judged(self, place: Place, folder: Folder) -> bool:
        """Whether `folder` was made under the rules and pins now in force."""
        return self._judged.get(place.prefix) == self._judgement(place, folder)

    def _judgement(self, place: Place, folder: Folder) -> tuple[Place, int, Folder]:
        return place, len(self._pinned.get(place.prefix, ())), folder
