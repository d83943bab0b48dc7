"""Puts a ChangeSet on disk: check everything, write every temporary file, and only then replace."""

import contextlib
import os
import stat
from collections.abc import Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pycoded.atomic import temporary_beside, write_new
from pycoded.errors import ToolError
from pycoded.workspace.changes import ChangeSet, FileChange, Node, is_directory
from pycoded.workspace.disk import exact_node_at, first_missing_parent, kind_at, node_at, parents
from pycoded.workspace.pipeline import check_writable
from pycoded.workspace.unfinished import Intent, Overwrite, sole_writer

SYNCING_THREADS = 16  # a disk syncs many files together in little more time than one


class StaleError(ToolError):
    """Nothing was written, as someone else has changed a file."""


def check_changes(
    root: Path, changes: ChangeSet, *, parted: Set[str] = frozenset(), allow_read_only: bool = False
) -> None:
    by_path = {change.path: change for change in changes}
    for change in changes:
        _check(root, change, by_path)
        if _is_rewrite(change) and not allow_read_only and not os.access(root / change.path, os.W_OK):
            raise ToolError(f"{change.path} is read-only, so no file was written.")
    _check_hard_links(root, [change for change in changes if change.path not in parted])


def write_changes(root: Path, changes: ChangeSet, *, parted: Set[str] = frozenset()) -> None:
    """Only for changes that have just passed `check_changes`. The `parted` files leave their hard links behind."""
    with sole_writer(root) as writer:
        check_changes(root, changes, parted=parted, allow_read_only=True)  # another instance may have come first
        files = {each.path: each.after for each in changes if each.after and each.after.kind == "file"}
        temporaries = {path: temporary_beside(root / (first_missing_parent(root, path) or path)) for path in files}
        overwrites = {
            each.path: Overwrite(os.fsencode(root / each.path), each.before.content, files[each.path].content)
            for each in filter(_is_rewrite, changes)
            if each.before and each.path not in parted and (root / each.path).stat().st_nlink > 1
        }
        with writer.intending(Intent(list(map(os.fsencode, temporaries.values())), list(overwrites.values()))):
            for change in changes:
                if change.before and change.before.mode is not None and is_directory(change.before):
                    (root / change.path).chmod(change.before.mode | stat.S_IRWXU)  # so that what it holds can change
            with ThreadPoolExecutor(SYNCING_THREADS, "write") as threads:
                list(
                    threads.map(
                        lambda path: write_new(temporaries[path], files[path].pieces(), files[path].mode), files
                    )
                )
            _commit(root, changes, temporaries, overwrites)


def _check(root: Path, change: FileChange, by_path: Mapping[str, FileChange]) -> None:
    path = change.path
    check_writable(path)
    if not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise ToolError(f"{path} is not a path inside the project root.")
    if parent := first_missing_parent(root, path):
        # A link that has taken a folder's place could lead out of the root.
        is_replaced = parent in by_path and by_path[parent].before is not None
        is_current = change.before is None and (is_replaced or kind_at(f"{root}/{parent}") is None)
    else:
        has_mode = change.before and change.before.mode is not None
        current = exact_node_at(root, path) if has_mode else node_at(root, path)
        is_current = current == change.before or (current == change.after == Node("directory"))
    if is_current and is_directory(change.before) and not is_directory(change.after):
        is_current = all(f"{path}/{name}" in by_path for name in os.listdir(root / path))
    if not is_current:
        raise StaleError(f"{path} changed on disk in the meantime, so no file was written. Read it again.")


def _check_hard_links(root: Path, changes: list[FileChange]) -> None:
    first_names: dict[tuple[int, int], str] = {}
    for change in filter(_is_rewrite, changes):
        status = (root / change.path).stat()
        first = first_names.setdefault((status.st_dev, status.st_ino), change.path)
        if first != change.path:
            raise ToolError(f"{first} and {change.path} are one file, so no file was written. Change only one of them.")


def _is_rewrite(change: FileChange) -> bool:
    return bool(change.before and change.after and change.before.kind == change.after.kind == "file")


def _is_removal(change: FileChange) -> bool:
    stays = _is_rewrite(change) or (is_directory(change.before) and is_directory(change.after))
    return change.before is not None and not stays


def _commit(
    root: Path, changes: ChangeSet, temporaries: Mapping[str, Path], overwrites: Mapping[str, Overwrite]
) -> None:
    ordered = sorted(changes, key=lambda change: change.path)
    done: dict[str, None] = {}
    removals = [change for change in reversed(ordered) if _is_removal(change)]
    replaced = {change.path for change in removals if change.after}
    # Only what is in the way goes first, so a move that fails halfway still has its source.
    in_the_way = {each.path for each in removals if not replaced.isdisjoint([each.path, *parents(each.path)])}
    try:
        for change in removals:
            if change.path in in_the_way:
                _remove(root / change.path)
                done[change.path] = None
        for change in ordered:
            if change.after is None:
                continue
            target = root / change.path
            target.parent.mkdir(parents=True, exist_ok=True)
            if change.after.kind == "directory":
                target.mkdir(0o777 if change.after.mode is None else 0o700, exist_ok=True)
            elif change.after.kind == "link":
                target.symlink_to(os.fsdecode(change.after.content))
            elif change.path in overwrites:
                temporaries[change.path].unlink()  # it has kept room for this
                overwrites[change.path].carry_out()
            elif _is_rewrite(change):
                _replace_keeping_owner(target, temporaries[change.path])
            else:
                os.replace(temporaries[change.path], target)
            done[change.path] = None
        for change in removals:
            if change.path not in in_the_way:
                _remove(root / change.path)
                done[change.path] = None
        for change in reversed(ordered):
            if change.after and change.after.mode is not None and is_directory(change.after):
                (root / change.path).chmod(change.after.mode)
    except OSError as error:
        raise ToolError(
            f"Could not change {change.path}: {error.strerror}. Already changed: {', '.join(done) or 'nothing'}."
        ) from error


def _remove(target: Path) -> None:
    (os.rmdir if kind_at(str(target)) == "directory" else os.unlink)(target)


def _replace_keeping_owner(target: Path, temporary: Path) -> None:
    old, new = target.stat(), temporary.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        with contextlib.suppress(PermissionError):
            os.chown(temporary, old.st_uid, old.st_gid)
            temporary.chmod(new.st_mode)  # a change of owner clears the set-id bits
    os.replace(temporary, target)
