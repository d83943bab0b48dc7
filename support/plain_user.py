"""Runs a program as a user with no rights, from root: `python -m support.plain_user PROGRAM ARGUMENT...`.

The interpreter and the checkout may lie in a folder that only root can enter. In a mount namespace that only this
program sees, that folder is replaced by one that holds nothing else, so no permission on the machine changes.
"""

import os
import sys
from pathlib import Path

from pycoded.workspace.sandbox.linux.inside import kernel

USER = 54321  # not `nobody`, which is how unknown users look in a user namespace
CANNOT = 77  # the exit status where root may not mount, as in most containers


def open_up(needed):
    shut = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    if not shut:
        return
    kernel.call("unshare", kernel.NEW_MOUNTS)
    kernel.follow_outer_mounts()
    mounts = {path: kernel.copy_mount(kernel.locate(str(path)), 0) for path in sorted(needed) if shut & {*path.parents}}
    for folder in sorted(shut):
        if folder.exists():
            kernel.attach(kernel.new_mount("tmpfs", 0, mode="755"), kernel.locate(str(folder)))
    for path, mount in mounts.items():
        path.mkdir(parents=True, exist_ok=True)
        kernel.attach(mount, kernel.locate(str(path)))


if __name__ == "__main__":
    os.umask(0o022)
    try:
        open_up({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, os.getcwd())})
        os.setgroups([])
        os.setgid(USER)
        os.setuid(USER)
    except OSError as error:
        print(error)
        sys.exit(CANNOT)
    os.chdir(os.getcwd())
    os.execv(sys.argv[1], sys.argv[1:])
