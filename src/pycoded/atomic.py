"""Whole-file replacement that a crash or a full disk cannot leave half done."""

import os
from pathlib import Path


def write_beside(path: Path, content: bytes, mode: int | None = None) -> Path:
    """Write a synced temporary file next to `path`, for `os.replace`. Without `mode` the umask decides."""
    temporary = path.with_name(f".pycoded-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
    except BaseException:
        temporary.unlink()
        raise
    return temporary


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    temporary = write_beside(path, content, mode)
    try:
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
