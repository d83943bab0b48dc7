"""Finds what a plan must hide or lock in the project. Only a folder that has changed is judged again."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pycoded.workspace.databases import SIDE_FILES
from pycoded.workspace.disk import (
    Stamp,
    is_settled,
    kind_at,
    parents_of_all,
    repository_top,
    stamp_at,
)
from pycoded.workspace.git.repository import Index, Repository, path_of
from pycoded.workspace.history.steps import Folder, Tree
from pycoded.workspace.inventory import OUTPUT_FOLDERS, POWERFUL_NAMES, Area, Inventory, starts_programs
from pycoded.workspace.sandbox.planning.layout import names_in
from pycoded.workspace.secrets import head_of, holds_secret, is_secret_name, secret_files_among

MAX_LISTED_ENTRIES = 300_000  # below each top, in folders that no checkpoint has listed
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", ".tox", ".nox", ".pnpm-store", "site-packages"})
_POWERFUL_NAMES = frozenset(map(os.fsencode, POWERFUL_NAMES))

Covers = Sequence[Callable[[str], bool]]  # a test for each deny rule
Moved = Callable[[Index, Index], set[str]]
What = Literal["secret", "denied", "special", "powerful", "unkept", "git", "dependencies"]


class Finding(NamedTuple):
    what: What
    location: str


class _Listing(NamedTuple):
    names: Sequence[bytes]
    folders: Sequence[bytes]
    special: Sequence[bytes]  # sockets, pipes and devices


class _Judged(NamedTuple):
    parent: Area  # for a top, its own
    area: Area
    version: Folder | None  # as the checkpoint had it, if one did
    stamps: tuple[Stamp | None, ...] | None  # of the folder and its .gitignore; None if too recent to trust
    names: Sequence[bytes]
    denied: frozenset[bytes]
    contents: Mapping[bytes, tuple[Stamp | None, bool]]  # for each untracked file, whether it holds a secret
    findings: Sequence[Finding]
    below: Sequence[tuple[str, str, bytes]]  # the folders to look into: name, location and prefix in a Tree


class Survey:
    """Locations are absolute. `tops` are the folders to look into, and none is entered from another."""

    def __init__(self, inventory: Inventory, tops: Sequence[str]) -> None:
        self.findings: dict[What, list[Finding]] = defaultdict(list)  # nearest the top first
        self.denials: Covers = []  # those of the last refresh
        self._inventory = inventory
        self._tops = tops
        self._judged: dict[str, _Judged] = {}
        self._guarded: dict[Finding, Repository | None] = {}  # each with the repository that its folder was in

    def refresh(self, tree: Tree | None, denials: Covers) -> None:
        """Folders are listed as `tree` has them, and any other by itself, unless its stamp is as it was."""
        if denials != self.denials:
            self._judged, self.denials = {}, denials
            self._guarded = {each: was_in for each, was_in in self._guarded.items() if each.what != "denied"}
        judged: dict[str, _Judged] = {}
        for top in self._tops:
            self._look_below(top, tree, judged)
        self._judged = judged
        found = {finding: each.area.repository for each in judged.values() for finding in each.findings}
        gone = ((each, was_in) for each, was_in in self._guarded.items() if each not in found)
        self._guarded = found | {each: was_in for each, was_in in gone if self._lingers(each, was_in)}
        self.findings = defaultdict(list)
        for finding in self._guarded:
            self.findings[finding.what].append(finding)

    def among(self, named: Iterable[str], denials: Covers) -> Iterator[Finding]:
        """What to hide of these files, found with no walk."""
        for path in named:
            location = os.path.realpath(path)
            if not self._holds(location):
                continue
            if denials and any(covers(self.relative(location)) for covers in denials):
                yield Finding("denied", location)
            elif kind_at(location) == "special":
                yield Finding("special", location)
            elif Finding("secret", location) in self._guarded or self._is_secret(path, location):
                yield Finding("secret", location)

    def is_tracked(self, location: str) -> bool:
        """For a folder, whether anything in it is."""
        top = repository_top(Path(location).parent)
        return top is not None and self._inventory.repository(top).index().tracks_within(os.path.relpath(location, top))

    def untracked_in(self, location: str) -> list[str]:
        """Itself, or else the entries of a folder that holds tracked files too."""
        paths = [f"{location}/{name}" for name in names_in(location)] if self.is_tracked(location) else [location]
        return [path for path in paths if os.path.exists(path) and not (os.path.islink(path) or self.is_tracked(path))]

    def relative(self, location: str) -> str:
        return os.path.relpath(location, self._inventory.root)

    def _holds(self, location: str) -> bool:
        return any(location.startswith(f"{top}/") for top in self._tops)

    def _is_secret(self, path: str, location: str) -> bool:
        """Whether the file at `location`, to which `path` leads, is an untracked secret."""
        is_secret = is_secret_name(path) or is_secret_name(location) or holds_secret(head_of(location))
        is_own = is_secret and DEPENDENCY_FOLDERS.isdisjoint(self.relative(location).split("/"))
        return is_own and not self.is_tracked(location)

    def _lingers(self, finding: Finding, was_in: Repository | None) -> bool:
        """A command must not free a file by passing its folder off as a cache, or by tracking it in a new index."""
        folder = self._judged.get(os.path.dirname(finding.location))
        if folder and folder.area.category != "rebuildable" and folder.area.repository is was_in:
            return False
        return finding.what != "dependencies" and os.path.lexists(finding.location)

    def _look_below(self, top: str, tree: Tree | None, judged: dict[str, _Judged]) -> None:
        name = "" if top == str(self._inventory.root) else self.relative(top)
        pending = deque([(self._inventory.top(name), "", top, os.fsencode(os.path.join(name, "")))])
        room, moved = MAX_LISTED_ENTRIES, cache(_folders_between)
        while pending:
            parent, name, location, prefix = pending.popleft()
            folder, old = tree.get(prefix) if tree else None, self._judged.get(location)
            if folder is None and room <= 0:
                continue
            try:
                now = old and _carried_over(old, parent, location, folder, moved)
                judged[location] = now = now or self._judge(parent, name, location, folder, old)
            except OSError:
                continue
            room -= 0 if folder else len(now.names)
            pending += [(now.area, *each) for each in now.below if each[1] not in self._tops]

    def _judge(self, parent: Area, name: str, location: str, folder: Folder | None, old: _Judged | None) -> _Judged:
        stamps = _stamps(location)
        # A checkpoint may have seen less than is there by now.
        is_trusted = all(map(_is_settled, filter(None, stamps))) and (not folder or folder.stamp == stamps[0])
        area = self._inventory.below(parent, name) if name else parent
        blank = _Judged(parent, area, folder, stamps if is_trusted else None, (), frozenset(), {}, (), ())
        is_rebuildable = folder is None and area.category == "rebuildable"
        if is_rebuildable and (name in DEPENDENCY_FOLDERS or os.access(f"{location}/pyvenv.cfg", os.F_OK)):
            return blank._replace(findings=[Finding("dependencies", location)])
        is_output = name in OUTPUT_FOLDERS or name == ".bundle"  # a build often copies .env to its top
        if is_rebuildable and not (is_output or self.denials):
            return blank
        listing = _listing_in(folder, location) if folder else _listing_of(location)
        area = self._inventory.enter(area) if b".gitignore" in listing.names else area
        denied = old.denied if old and old.names == listing.names else self._denied(location, listing.names)
        findings = _named("denied", location, sorted(denied)) + _named("special", location, listing.special)
        has_git = b".git" in listing.names and (is_output or not is_rebuildable)  # a site is often published so
        findings += _named("git", location, [b".git"] if has_git else [])
        contents = {}
        if is_rebuildable:
            secret = secret_files_among(f"{location}/", listing.names) if is_output else ()
            findings += (Finding("secret", path) for path in secret)
        else:
            others = {*listing.folders, *listing.special, *area.tracked.files_in(area.inner), b".git"}
            contents = {each: _content(location, each, folder, old) for each in listing.names if each not in others}
            findings += self._secrets(location, listing, contents)
            findings += _named("powerful", location, _powerful(area, listing.names))
            findings += _named("unkept", location, _unkept(folder) if folder else ())
            findings += [Finding("dependencies", location)] if b"conda-meta" in listing.folders else ()
        inner = listing.folders if self.denials or not is_rebuildable else ()
        names = (os.fsdecode(each) for each in inner if each not in denied and each != b".git")
        below = [(each, f"{location}/{each}", os.fsencode(f"{area.prefix}{each}/")) for each in names]
        return blank._replace(
            area=area, names=listing.names, denied=denied, contents=contents, findings=findings, below=below
        )

    def _denied(self, location: str, names: Sequence[bytes]) -> frozenset[bytes]:
        prefix = f"{self.relative(location)}/" if self.denials else ""
        return frozenset(name for covers in self.denials for name in names if covers(prefix + os.fsdecode(name)))

    def _secrets(
        self, location: str, listing: _Listing, contents: Mapping[bytes, tuple[Stamp | None, bool]]
    ) -> Iterator[Finding]:
        yield from _named("secret", location, (name for name, (_, holds_one) in contents.items() if holds_one))
        for path in secret_files_among(f"{location}/", listing.names):
            if os.path.islink(path):
                if self._holds(target := os.path.realpath(path)) and self._is_secret(path, target):
                    yield Finding("secret", target)
            elif os.fsencode(os.path.basename(path)) in contents:
                yield Finding("secret", path)


def _carried_over(old: _Judged, parent: Area, location: str, folder: Folder | None, moved: Moved) -> _Judged | None:
    """None if the folder must be judged again."""
    if old.parent is not parent and old.parent._replace(tracked=parent.tracked) != parent:
        return None
    if folder is None or folder is not old.version:
        # A checkpoint knows more than the stamps do only of untracked files, and of those that it could not keep.
        adds_nothing = folder is None or (folder.names == old.names and not (old.contents or any(_unkept(folder))))
        if not (adds_nothing and old.stamps == _stamps(location) and (folder is None or old.version is None)):
            return None
        old = old._replace(version=folder) if folder else old
    area = old.area
    index = area.repository.index() if area.repository and not area.inner else parent.tracked
    if index is area.tracked:
        return old if old.parent is parent else old._replace(parent=parent)
    if area.inner in moved(area.tracked, index):
        return None
    return old._replace(parent=parent, area=area._replace(tracked=index))


def _folders_between(old: Index, new: Index) -> set[str]:
    """The prefixes of the folders that hold, at any depth, a path that only one of the two has."""
    rows, new_rows = set(old.rows), set(new.rows)
    paths = set(map(path_of, rows - new_rows)) ^ set(map(path_of, new_rows - rows))
    return {f"{folder}/" for folder in parents_of_all(map(os.fsdecode, paths))} | ({""} if paths else set())


def _stamps(location: str) -> tuple[Stamp | None, ...]:
    rules = f"{location}/.gitignore"
    return stamp_at(location), stamp_at(rules) if os.access(rules, os.F_OK) else None


def _listing_in(folder: Folder, location: str) -> _Listing:
    stateless = (name for name in folder.names if name not in folder.states)
    special = [name for name in stateless if kind_at(f"{location}/{os.fsdecode(name)}") == "special"]
    return _Listing(folder.names, folder.subfolders, special)


def _listing_of(location: str) -> _Listing:
    with os.scandir(os.fsencode(location)) as found:
        entries = list(islice(found, MAX_LISTED_ENTRIES))
    return _Listing(
        tuple(sorted(entry.name for entry in entries)),
        sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False)),
        [each.name for each in entries if not (each.is_symlink() or each.is_file() or each.is_dir())],
    )


def _content(location: str, name: bytes, folder: Folder | None, old: _Judged | None) -> tuple[Stamp | None, bool]:
    path = f"{location}/{os.fsdecode(name)}"
    stamp = folder.stamp_of(name) if folder else stamp_at(path)
    if old and (known := old.contents.get(name)) and stamp and known[0] == stamp:
        return known
    return stamp if stamp and _is_settled(stamp) else None, holds_secret(head_of(path)) and not os.path.islink(path)


def _powerful(area: Area, names: Sequence[bytes]) -> Iterator[bytes]:
    """The untracked ones. A folder with nothing tracked in it is locked whole, from its parent."""
    is_within_one = starts_programs(area.prefix) and area.tracked.tracks_within(area.inner[:-1])
    for name in names if is_within_one else (name for name in names if name.lower() in _POWERFUL_NAMES):
        if not area.tracked.tracks_within(area.inner + os.fsdecode(name)):
            yield name


def _unkept(folder: Folder) -> Iterator[bytes]:
    for name, state in folder.states.items():
        if state.kind == "file" and state.gap not in (None, "rebuildable"):
            yield name
            yield from (side for suffix in SIDE_FILES if folder.stamp_of(side := name + os.fsencode(suffix)))


def _named(what: What, location: str, names: Iterable[bytes]) -> list[Finding]:
    return [Finding(what, f"{location}/{os.fsdecode(name)}") for name in names]


def _is_settled(stamp: Stamp) -> bool:
    return is_settled(stamp, time.time_ns())
