"""The project's files that are hard links to files outside it, which a write in place would change too."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pycoded.workspace import nofollow
from pycoded.workspace.databases import SIDE_FILES, is_database_at
from pycoded.workspace.edit.writing.writer import Inode, inode_of, linked_outside
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.sandbox.planning.caches import replace_with_copy


class SharedFiles:
    """`projects` are the folders that commands can write, the root first."""

    def __init__(self, projects: Sequence[str]) -> None:
        self._projects = projects
        self._links: dict[str, tuple[Inode, int]] = {}  # at the last search, each file, and how many names it had
        self._outside: set[Inode] = set()

    def among(self, tree: Tree) -> list[str]:
        """The other names are searched for again only when those here, or the number of all, have changed."""
        statuses = dict(self._linked(tree))
        links = {path: (inode_of(status), status.st_nlink) for path, status in statuses.items()}
        if links != self._links:
            self._links, self._outside = links, {inode for inode, _ in links.values()}
            for project in self._projects:
                self._outside &= linked_outside(Path(project), statuses.values())
        return [path for path, status in statuses.items() if inode_of(status) in self._outside]

    def _linked(self, tree: Tree) -> Iterator[tuple[str, os.stat_result]]:
        for prefix, folder in tree.items():
            for name in folder.linked:
                path = os.path.normpath(f"{self._projects[0]}/{os.fsdecode(prefix + name)}")
                with suppress(OSError):
                    if (status := nofollow.lstat(path)).st_nlink > 1:
                        yield path, status


def part(paths: Iterable[str]) -> list[str]:
    """Give each a copy of its own, and return those left. A program may have a database open, so that is one."""
    left = []
    for path in paths:
        folder, name = os.path.split(path)
        if is_database_at(path) or name.endswith(SIDE_FILES):
            left.append(path)
            continue
        try:
            with nofollow.opened(folder, nofollow.LISTING) as parent:
                replace_with_copy(parent, name, os.lstat(name, dir_fd=parent))
        except OSError:
            left.append(path)
    return left
