"""A git repository in or around the project, and which files it tracks. Reading it runs none of its programs."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pycoded.errors import ToolError
from pycoded.workspace.disk import Stamp, read_small, repository_top, stamp_at
from pycoded.workspace.git.commands import Git, check_belongs

# In a git directory while a merge, a rebase or the like is unfinished.
OPERATION_MARKS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_LINK_MODE = b"120000"


class Index:
    """Git's index at one moment. Paths run from the top of the repository."""

    def __init__(self, listing: bytes = b"") -> None:
        self.listing = listing  # as `git ls-files --stage -z` prints it, which is sorted by path

    @cached_property
    def rows(self) -> list[bytes]:
        return self.listing.split(b"\0")[:-1]

    @cached_property
    def links(self) -> list[str]:
        return [os.fsdecode(path_of(row)) for row in self.rows if row.startswith(_LINK_MODE)]

    def tracks(self, path: str) -> bool:
        wanted = os.fsencode(path)
        return self._first_from(wanted) == wanted

    def tracks_within(self, folder: str) -> bool:
        """Whether the folder holds a tracked file, or is a submodule."""
        prefix = os.fsencode(folder) + b"/"
        return self._first_from(prefix).startswith(prefix) or self.tracks(folder)

    def files_in(self, prefix: str) -> Iterator[bytes]:
        """The names directly in a folder. `prefix` is empty, or ends in a slash."""
        rows, start = self.rows, os.fsencode(prefix)
        place = bisect_left(rows, start, key=path_of)
        while place < len(rows) and (path := path_of(rows[place])).startswith(start):
            name, slash, _ = path[len(start) :].partition(b"/")
            if not slash:
                yield name
            # "0" sorts right after "/", so this skips all of a subfolder.
            place = bisect_left(rows, start + name + b"0", place, key=path_of) if slash else place + 1

    def _first_from(self, path: bytes) -> bytes:
        place = bisect_left(self.rows, path, key=path_of)
        return path_of(self.rows[place]) if place < len(self.rows) else b""


def path_of(row: bytes) -> bytes:
    return row.partition(b"\t")[2]


class Repository:
    def __init__(self, top: Path, git: Git) -> None:
        self.top = top
        self._git = git
        self._index = Index()
        self._index_stamp: Stamp | None = None

    @property
    def directory(self) -> Path:
        return _directory_of(self.top)

    @property
    def common_directory(self) -> Path:
        """What the worktrees of one repository share."""
        directory = self.directory
        return Path(os.path.realpath(directory / _path_in(directory / "commondir")))

    def check_place(self) -> None:
        """Raise ToolError if a link, or a `.git` file, would have git write another repository."""
        own, named = Path(os.path.realpath(self.directory)), self.output("config", "--local", "core.worktree").strip()
        names_top = bool(named) and Path(os.path.realpath(own / os.fsdecode(named))) == self.top
        check_belongs(self.top, own, self.common_directory, names_work_tree=names_top)

    def index(self) -> Index:
        """The same object for as long as the entries stay the same. Empty if git cannot read them."""
        stamp = stamp_at(self.directory / "index")  # git replaces the file for every change
        if stamp != self._index_stamp:
            listing = b""
            with suppress(ToolError):
                listing = self.run(["ls-files", "--stage", "-z"]) if stamp else b""
            self._index = self._index if listing == self._index.listing else Index(listing)
            self._index_stamp = stamp
        return self._index

    def run(self, arguments: Sequence[str], given: bytes = b"", directory: Path | None = None) -> bytes:
        return self._git.plumbing(self.top, directory or self.directory, arguments, given)

    def output(self, *arguments: str) -> bytes:
        """Empty if git fails."""
        with suppress(ToolError):
            return self.run(arguments)
        return b""


def branch_at(folder: Path) -> str:
    """The branch, or the short id of a detached HEAD. It reads a file and starts no git, so a screen may ask."""
    top = repository_top(folder)
    head = _path_in(_directory_of(top) / "HEAD") if top else ""
    if re.fullmatch(r"[0-9a-f]{40,64}", head):
        return head[:7]
    branch = head.partition("ref: refs/heads/")[2]
    return "" if branch == ".invalid" else branch  # a repository with reftables keeps its HEAD elsewhere


def _directory_of(top: Path) -> Path:
    """In a linked worktree or a submodule, `.git` is a file that names the real folder."""
    return top / (_path_in(top / ".git").removeprefix("gitdir: ") or ".git")


def _path_in(file: Path) -> str:
    return os.fsdecode(read_small(file).partition(b"\0")[0].strip())
