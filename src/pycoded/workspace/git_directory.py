"""An archive can bring a ready-made `.git` that borrows another repository's content."""

import os
from itertools import chain
from pathlib import Path

from pycoded.errors import ToolError

_MAY_BE_LINKS = ("hooks", "config", "description", "info", "lfs")  # they name no commit or blob


def check_belongs(top: Path, own: Path, common: Path, *, names_work_tree: bool) -> None:
    """`own` is the git directory of the work tree `top`. It differs from `common` in a linked worktree."""
    try:
        is_tied = (own.is_relative_to(top) or names_work_tree) if own == common else _is_worktree(top, own, common)
        link = _link_out(common) or _link_out(own)
    except OSError as error:
        raise ToolError(f"Cannot check the git directory {own}: {error.strerror}.") from error
    if not is_tied:
        raise ToolError(
            f"This folder's .git leads to {common}, which does not link back and may be another repository's. "
            "If it is this folder's own, the user can run `git worktree repair` in a moved worktree, "
            "or else set core.worktree to this folder."
        )
    if link:
        raise ToolError(f"{link} is a link out of the git directory, perhaps to another repository.")


def _is_worktree(top: Path, own: Path, common: Path) -> bool:
    if own.parent.parent != common or not (own / "gitdir").is_file():
        return False
    back = own / os.fsdecode((own / "gitdir").read_bytes()).rstrip("\r\n")
    return Path(os.path.realpath(back.parent)) == top


def _link_out(directory: Path) -> Path | None:
    paths = chain((path for path in directory.iterdir() if path.name not in _MAY_BE_LINKS), directory.glob("refs/**/*"))
    links = (path for path in paths if path.is_symlink())
    return next((link for link in links if not Path(os.path.realpath(link)).is_relative_to(directory)), None)
