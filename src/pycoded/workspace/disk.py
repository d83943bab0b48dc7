"""What is at a path on disk, without following a link there."""

import os
import stat
from typing import Literal

from pycoded.errors import ToolError
from pycoded.workspace.changes import Node

MAX_EDIT_BYTES = 8 * 1024 * 1024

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


def check_size(path: str, size: int) -> None:
    if size > MAX_EDIT_BYTES:
        raise ToolError(
            f"{path} is too large for file tools to change (over {MAX_EDIT_BYTES >> 20} MiB). Use a command."
        )


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first, without the root."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]
