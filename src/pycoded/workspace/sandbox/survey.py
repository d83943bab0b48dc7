"""Finds what a plan must hide or lock in the project. Only a folder that has changed is judged again."""

import fcntl
import os
import stat
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pycoded.workspace.databases import SIDE_FILES
from pycoded.workspace.disk import CHANGED, Stamp, clock_tick_ns, kind_at, repository_top, stamp_at
from pycoded.workspace.history.steps import Folder, Tree
from pycoded.workspace.inventory import OUTPUT_FOLDERS, POWERFUL_NAMES, Area, Inventory, starts_programs
from pycoded.workspace.secrets import head_of, holds_secret, is_secret_name, secret_files_among

MAX_LISTED_ENTRIES = 300_000  # below each top, in folders that no checkpoint has listed
MAX_FOLLOWED_FOLDERS = 64
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", ".tox", ".nox", ".pnpm-store", "site-packages"})
_POWERFUL_NAMES = frozenset(map(os.fsencode, POWERFUL_NAMES))
_MAX_PATH_BYTES = 1024

Covers = Sequence[Callable[[str], bool]]  # a test for each deny rule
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
    version: object  # the checkpoint's Folder, or else the stamps
    stamps: tuple[Stamp | None, ...] | None  # of the folder and its .gitignore; None if too recent to trust
    names: Sequence[bytes]
    denied: frozenset[bytes]
    contents: Mapping[bytes, tuple[Stamp | None, bool]]  # for each untracked file, whether it holds a secret
    findings: Sequence[Finding]
    below: Sequence[tuple[str, str, bytes]]  # the folders to look into: name, location and prefix in a Tree


class Survey:
    """Locations are absolute. `tops` are the folders to look into, and none is entered from another."""

    def __init__(self, inventory: Inventory, tops: Sequence[str]) -> None:
        self.findings: Sequence[Finding] = ()
        self.denials: Covers = []  # those of the last refresh
        self._inventory = inventory
        self._tops = tops
        self._judged: dict[str, _Judged] = {}
        self._moves = _Moves()

    def refresh(self, tree: Tree | None, denials: Covers) -> None:
        """Folders are listed as `tree` has them, and any other by itself, unless its stamp is as it was."""
        if denials != self.denials:
            self._judged, self.denials = {}, denials
            self._moves.forget("denied")
        judged: dict[str, _Judged] = {}
        for top in self._tops:
            self._look_below(top, tree, judged)
        self._judged = judged
        self.findings = [finding for each in judged.values() for finding in each.findings]
        entered = {location for location, each in judged.items() if each.area.category != "rebuildable"}
        self._moves.follow(self.findings, entered, self._tops)

    def known(self) -> list[Finding]:
        """The last findings, with those that a command has since carried off by moving their folder."""
        moved = (each for each in self._moves.findings() if each.what != "secret" or not self.is_tracked(each.location))
        return list(dict.fromkeys([*self.findings, *moved]))

    def among(self, named: Iterable[str], denials: Covers) -> Iterator[Finding]:
        """What to hide of these files, found with no walk."""
        for path in named:
            location = os.path.realpath(path)
            if not any(location.startswith(f"{top}/") for top in self._tops):
                continue
            relative = self.relative(location)
            if any(covers(relative) for covers in denials):
                yield Finding("denied", location)
            elif (kind := kind_at(location)) == "special":
                yield Finding("special", location)
            elif kind == "file" and DEPENDENCY_FOLDERS.isdisjoint(relative.split("/")):
                is_secret = is_secret_name(path) or is_secret_name(location) or holds_secret(head_of(location))
                if is_secret and not self.is_tracked(location):
                    yield Finding("secret", location)

    def is_tracked(self, location: str) -> bool:
        """For a folder, whether anything in it is."""
        top = repository_top(Path(location).parent)
        return top is not None and self._inventory.repository(top).index().tracks_within(os.path.relpath(location, top))

    def relative(self, location: str) -> str:
        return os.path.relpath(location, self._inventory.root)

    def close(self) -> None:
        self._moves.close()

    def _look_below(self, top: str, tree: Tree | None, judged: dict[str, _Judged]) -> None:
        name = "" if top == str(self._inventory.root) else self.relative(top)
        pending = deque([(self._inventory.top(name), "", top, os.fsencode(os.path.join(name, "")))])
        room = MAX_LISTED_ENTRIES
        while pending:
            parent, name, location, prefix = pending.popleft()
            folder, old = tree.get(prefix) if tree else None, self._judged.get(location)
            if folder is None and room <= 0:
                continue
            if not (old and _still_stands(old, parent, location, folder)):
                try:
                    old = self._judge(parent, name, location, folder, old)
                except OSError:
                    continue
            judged[location] = old
            room -= 0 if folder else len(old.names)
            pending += ((old.area, *each) for each in old.below if each[1] not in self._tops)

    def _judge(self, parent: Area, name: str, location: str, folder: Folder | None, old: _Judged | None) -> _Judged:
        stamps = _stamps(location)
        is_settled = all(time.time_ns() - each[CHANGED] > clock_tick_ns(each[CHANGED]) for each in stamps if each)
        area = self._inventory.below(parent, name) if name else parent
        blank = _Judged(parent, area, folder, stamps if is_settled else None, (), frozenset(), {}, (), ())
        if folder is None and area.category == "rebuildable":
            return blank._replace(findings=list(_in_rebuildable(name, location)))
        listing = _listing_in(folder, location) if folder else _listing_of(location)
        area = self._inventory.enter(area) if b".gitignore" in listing.names else area
        # The checkpoint may have seen less than is there by now.
        blank = blank._replace(stamps=None) if folder and folder.stamp != stamps[0] else blank
        denied = old.denied if old and old.names == listing.names else self._denied(location, listing.names)
        others = {*listing.folders, *listing.special, *area.tracked.files_in(area.inner), b".git"}
        untracked = [each for each in listing.names if each not in others]
        contents = {each: _content(location, each, folder, old) for each in untracked}
        found: dict[What, Iterable[bytes]] = {
            "denied": sorted(denied),
            "special": listing.special,
            "powerful": _powerful(area, listing.names, os.path.relpath(location, self._top_of(location))),
            "git": [b".git"] if b".git" in listing.names else [],
        }
        findings = [Finding(what, f"{location}/{os.fsdecode(each)}") for what, names in found.items() for each in names]
        findings += self._secrets(location, listing, contents)
        findings += _unkept(location, folder) if folder else ()
        findings += [Finding("dependencies", location)] if b"conda-meta" in listing.folders else ()
        prefix, entered = os.fsencode(area.prefix), (each for each in listing.folders if each not in denied)
        below = [
            (text := os.fsdecode(each), f"{location}/{text}", prefix + each + b"/")
            for each in entered
            if each != b".git"
        ]
        return blank._replace(
            area=area, names=listing.names, denied=denied, contents=contents, findings=findings, below=below
        )

    def _top_of(self, location: str) -> str:
        return max((top for top in self._tops if f"{location}/".startswith(f"{top}/")), key=len)

    def _denied(self, location: str, names: Sequence[bytes]) -> frozenset[bytes]:
        prefix = f"{self.relative(location)}/" if self.denials else ""
        return frozenset(name for covers in self.denials for name in names if covers(prefix + os.fsdecode(name)))

    def _secrets(
        self, location: str, listing: _Listing, contents: Mapping[bytes, tuple[Stamp | None, bool]]
    ) -> Iterator[Finding]:
        yield from (Finding("secret", f"{location}/{os.fsdecode(name)}") for name, each in contents.items() if each[1])
        for path in secret_files_among(f"{location}/", listing.names):
            if os.path.islink(path):
                yield from (each for each in self.among([path], ()) if each.what == "secret")
            elif os.fsencode(os.path.basename(path)) in contents:
                yield Finding("secret", path)


def _still_stands(old: _Judged, parent: Area, location: str, folder: Folder | None) -> bool:
    area = old.area
    if old.parent is not parent and old.parent != parent:
        return False
    if area.repository and not area.inner and area.repository.index() is not area.tracked:
        return False
    return old.version is folder if folder else old.stamps == _stamps(location)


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
    is_settled = stamp and time.time_ns() - stamp[CHANGED] > clock_tick_ns(stamp[CHANGED])
    return stamp if is_settled else None, holds_secret(head_of(path)) and not os.path.islink(path)


def _powerful(area: Area, names: Sequence[bytes], folder: str) -> Iterator[bytes]:
    """The untracked ones. A folder with nothing tracked in it is locked whole, from its parent."""
    is_within_one = starts_programs(folder) and area.tracked.tracks_within(area.inner[:-1])
    for name in names if is_within_one else (name for name in names if name.lower() in _POWERFUL_NAMES):
        if not area.tracked.tracks_within(area.inner + os.fsdecode(name)):
            yield name


def _unkept(location: str, folder: Folder) -> Iterator[Finding]:
    for name, state in folder.states.items():
        if state.kind == "file" and state.gap not in (None, "rebuildable"):
            sides = (side for suffix in SIDE_FILES if folder.stamp_of(side := name + os.fsencode(suffix)))
            yield from (Finding("unkept", f"{location}/{os.fsdecode(each)}") for each in (name, *sides))


def _in_rebuildable(name: str, location: str) -> Iterator[Finding]:
    if name in DEPENDENCY_FOLDERS or os.path.exists(f"{location}/pyvenv.cfg"):
        yield Finding("dependencies", location)
    elif name in OUTPUT_FOLDERS or name == ".bundle":  # a build often copies .env to its top
        paths = secret_files_among(f"{location}/", os.listdir(os.fsencode(location)))
        yield from (Finding("secret", path) for path in paths)


class _Followed(NamedTuple):
    descriptor: int
    location: str  # where the folder was when it was last surveyed
    names: set[tuple[What, str]]


class _Moves:
    """A command cannot move what is hidden or locked, but can move its folder to where no rule or survey reaches."""

    def __init__(self) -> None:
        self._followed: dict[int, _Followed] = {}  # by inode

    def follow(self, findings: Iterable[Finding], entered: Container[str], tops: Container[str]) -> None:
        for inode, each in list(self._followed.items()):
            now = _location_of(each.descriptor)
            if now is None or (now == each.location and now in entered):
                os.close(self._followed.pop(inode).descriptor)
        by_folder: dict[str, set[tuple[What, str]]] = defaultdict(set)
        for what, location in findings:
            folder, _, name = location.rpartition("/")
            if what in ("secret", "denied", "git", "unkept") and folder not in tops:
                by_folder[folder].add((what, name))
        for folder, names in islice(by_folder.items(), max(MAX_FOLLOWED_FOLDERS - len(self._followed), 0)):
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                kept = self._followed.setdefault(os.fstat(descriptor).st_ino, _Followed(descriptor, folder, names))
                if kept.descriptor != descriptor:
                    os.close(descriptor)

    def findings(self) -> Iterator[Finding]:
        for each in self._followed.values():
            if now := _location_of(each.descriptor):
                yield from (Finding(what, f"{now}/{name}") for what, name in sorted(each.names))

    def forget(self, what: What) -> None:
        for each in self._followed.values():
            each.names.difference_update([name for name in each.names if name[0] == what])

    def close(self) -> None:
        while self._followed:
            os.close(self._followed.popitem()[1].descriptor)


def _location_of(descriptor: int) -> str | None:
    """None once the folder is deleted."""
    with suppress(OSError):
        if sys.platform == "darwin":
            location = os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAX_PATH_BYTES)).rstrip(b"\0"))
        else:
            location = os.readlink(f"/proc/self/fd/{descriptor}")
        return location if stat.S_ISDIR(os.lstat(location).st_mode) else None
    return None
