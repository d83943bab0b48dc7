"""Whole-file replacement that a crash or a full disk cannot leave half done."""

import os
from collections.abc import Iterable
from pathlib import Path


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".pycoded-{os.urandom(6).hex()}.tmp")


def write_new(path: Path, pieces: Iterable[bytes], mode: int | None = None) -> None:
    """Write and sync a file that is not there yet, or leave none. Without `mode` the umask decides."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
    except BaseException:
        path.unlink()
        raise


def write_atomically(path: Path, content: bytes, mode: int | None = None, temporary: Path | None = None) -> None:
    """Writers that hold a lock can share one `temporary`, so that kills leave no pile of them."""
    temporary = temporary or temporary_beside(path)
    temporary.unlink(missing_ok=True)
    write_new(temporary, [content], mode)
    try:
        os.replace(temporary, path)
    except OSError:
        temporary.unlink()
        raise
