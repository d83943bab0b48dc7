"""What is at a path on disk and above it, without following a link there."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pycoded.errors import ToolError
from pycoded.workspace.changes import Node, is_directory

MAX_EDIT_BYTES = 8 * 1024 * 1024
CLOCK_TICK_NS = 30_000_000
COARSE_CLOCK_TICK_NS = 2_100_000_000  # where a file system keeps whole seconds

Kind = Literal["file", "directory", "link", "special"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


def kind_at(location: str) -> Kind | None:
    try:
        return _KINDS.get(stat.S_IFMT(os.lstat(location).st_mode), "special")
    except (FileNotFoundError, NotADirectoryError):
        return None


def node_at(root: os.PathLike[str], path: str) -> Node | None:
    location = os.path.join(root, path)
    match kind_at(location):
        case None:
            return None
        case "directory":
            return Node("directory")
        case "link":
            return Node("link", os.fsencode(os.readlink(location)))
        case "special":
            raise ToolError(f"{path} is not a regular file.")
    with open(location, "rb") as file:
        status = os.fstat(file.fileno())
        check_size(path, status.st_size)
        return Node("file", file.read(), stat.S_IMODE(status.st_mode))


def exact_node_at(root: Path, path: str) -> Node | None:
    """With a folder's mode, which file tools have no use for."""
    node = node_at(root, path)
    return Node("directory", mode=stat.S_IMODE((root / path).stat().st_mode)) if is_directory(node) else node


def first_missing_parent(root: Path, path: str) -> str | None:
    """The outermost folder above `path` that is absent, or whose place a file or a link has taken."""
    return next((parent for parent in parents(path) if kind_at(f"{root}/{parent}") != "directory"), None)


def repository_top(root: Path) -> Path | None:
    return next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), None)


def clock_tick_ns(changed_ns: int) -> int:
    """For this long after a change, another can leave a file's times as they are."""
    return CLOCK_TICK_NS if changed_ns % 1_000_000_000 else COARSE_CLOCK_TICK_NS


def check_size(path: str, size: int) -> None:
    if size > MAX_EDIT_BYTES:
        raise ToolError(
            f"{path} is too large for file tools to change (over {MAX_EDIT_BYTES >> 20} MiB). Use a command."
        )


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first, without the root."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def parents_of_all(paths: Iterable[str]) -> set[str]:
    return {parent for path in paths for parent in parents(path)}
