"""Lets one process at a time write to a project, and tidies up after one that was killed at it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from pycoded.config import user_directory
from pycoded.workspace.ledger import digest


class Overwrite(msgspec.Struct, frozen=True):
    """New content for a hard-linked file, which a replacement would part from its other names."""

    location: bytes
    old: bytes
    new: bytes

    def carry_out(self) -> None:
        with open(self.location, "r+b") as file:
            file.write(self.new)
            file.truncate()
            os.fsync(file.fileno())

    def take_back_if_torn(self) -> None:
        """A torn file starts as the new one and ends as the old. Anything else is whole, or was saved since."""
        if not os.path.isfile(self.location) or os.path.getsize(self.location) > max(len(self.old), len(self.new)):
            return
        with open(self.location, "r+b") as file:
            if (found := file.read()) in (self.old, self.new):
                return
            reached = len(os.path.commonprefix([found, self.new]))  # noqa: RUF071 (these are contents, not paths)
            if found[reached:] == self.old[reached:]:
                file.seek(0)
                file.write(self.old[:reached])  # no further than the write got, so there is room for it
                file.truncate(len(self.old))
                os.fsync(file.fileno())


class Intent(msgspec.Struct, frozen=True):
    """What a write could leave behind."""

    temporaries: list[bytes]
    overwrites: list[Overwrite]

    def tidy(self) -> None:
        for temporary in self.temporaries:
            with suppress(OSError):
                os.unlink(temporary)
        for overwrite in self.overwrites:
            with suppress(OSError):
                overwrite.take_back_if_torn()


class SoleWriter:
    """A locked file outside the project. It holds an Intent while a write runs, or after one was killed."""

    def __init__(self, note: BinaryIO) -> None:
        self._note = note

    @contextmanager
    def intending(self, intent: Intent) -> Iterator[None]:
        try:
            with open(self._note.name, "wb") as file:  # its own buffer, which must not outlive a failure
                file.write(msgspec.msgpack.encode(intent))
            yield
        finally:
            intent.tidy()
            self._note.truncate(0)


@contextmanager
def sole_writer(root: Path, *, waits: bool = True) -> Iterator[SoleWriter]:
    path = _note_path(root)
    for folder in reversed(path.parents[:2]):
        folder.mkdir(mode=0o700, exist_ok=True)
    with open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600)) as note:
        fcntl.flock(note, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        with suppress(msgspec.DecodeError):  # empty, or cut short before anything else was written
            msgspec.msgpack.decode(note.read(), type=Intent).tidy()
        note.truncate(0)
        yield SoleWriter(note)


def tidy_after_kill(root: Path) -> None:
    """Costs one `stat` if there was none."""
    with suppress(OSError):
        if _note_path(root).stat().st_size:
            with sole_writer(root, waits=False):
                pass


def _note_path(root: Path) -> Path:
    return user_directory() / "writing" / digest(os.fsencode(root))[:32]
