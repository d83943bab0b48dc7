"""The folders in a cache's store: an overlay's layers, or a plain cache where there can be no overlay."""

import contextlib
import os
import shutil

from pycoded.workspace.sandbox.linux.inside.keeper import UNSYNCED


def prepare_layers(store: str, *, is_first_use: bool) -> None:
    """At its first use in a run, drop what a crash may have left half written."""
    if is_first_use:
        with contextlib.suppress(OSError):
            os.chmod(f"{store}/work/work", 0o700)  # the kernel makes it with no rights at all
        if os.path.exists(f"{store}/{UNSYNCED}"):
            _remove(f"{store}/upper")
            _remove(f"{store}/work")
    for name in ("upper", "work", "merged"):
        os.makedirs(f"{store}/{name}", exist_ok=True)


def plain_cache(store: str) -> str:
    os.makedirs(folder := f"{store}/plain", exist_ok=True)
    return folder


def _remove(top: str) -> None:
    if not os.path.isdir(top):
        return
    os.chmod(top, 0o700)
    for folder, names, _ in os.walk(top):  # Go, for one, makes its cache's folders read-only
        for name in names:
            if not os.path.islink(path := os.path.join(folder, name)):
                os.chmod(path, 0o700)
    shutil.rmtree(top)
