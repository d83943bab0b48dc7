"""What a file has besides its content, which a rewrite must keep: owner, group, ACL, attributes and other names."""

import errno
import os
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

MAX_SEARCHED_NAMES = 200_000
_OF_THE_OLD_CONTENT = {"security.capability", "security.ima", "security.evm"}  # any write voids these

Inode = tuple[int, int]


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def linked_outside(root: Path, files: Iterable[os.stat_result]) -> set[Inode]:
    """Those that may have a name outside the project, or in `.git`. Only hard-linked files cause a search."""
    missing = Counter({inode_of(status): status.st_nlink for status in files if status.st_nlink > 1})
    numbers = {number for _, number in missing}
    folders, searched = deque([str(root)]), 0
    while missing and folders and searched < MAX_SEARCHED_NAMES:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                searched += 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.name != ".git":
                        folders.append(entry.path)
                elif entry.inode() in numbers and (inode := inode_of(entry.stat(follow_symlinks=False))) in missing:
                    missing[inode] -= 1
                    if not missing[inode]:
                        del missing[inode]
    return set(missing)


def can_be_copied(status: os.stat_result) -> bool:
    """Whether `copy_attributes` can make a new file just like this one. Python reads attributes on Linux only."""
    is_ours = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    return hasattr(os, "listxattr") and (is_ours or os.geteuid() == 0)


def copy_attributes(original: Path, new: Path, mode: int) -> None:
    """Call it while `new` is still writable. It gets its `mode` last, as each of the other changes can alter that."""
    old, made = original.stat(), new.stat()
    if (old.st_uid, old.st_gid) != (made.st_uid, made.st_gid):
        for owner in (old.st_uid, -1):  # only root can give a file away, but a member can give it to the group
            with suppress(OSError):
                os.chown(new, owner, old.st_gid)
                break
    wanted, inherited = _extended(original), _extended(new)
    # An ACL can take away the right to set `user.` attributes, so they come first.
    for name in sorted(wanted.keys() | inherited.keys(), reverse=True):
        try:
            if name not in wanted:
                os.removexattr(new, name)  # such as the folder's default ACL
            elif wanted[name] != inherited.get(name):
                os.setxattr(new, name, wanted[name])
        except OSError:
            if not name.startswith("security."):  # the system's policy has the last word on its labels
                raise
    new.chmod(mode)


def _extended(path: Path) -> Mapping[str, bytes]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOSYS):
            raise
        return {}
    return {name: os.getxattr(path, name) for name in names if name not in _OF_THE_OLD_CONTENT}
