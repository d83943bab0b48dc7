"""How a folder is known again, with nothing written into it."""

import fcntl
import os
import re
import struct
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from pycoded.workspace.disk import digest

SAMPLED_ENTRIES = 32
_LISTED_ENTRIES = 1000
_SECOND_NS = 10**9
_FS_IOC_GETVERSION = 0x80087601
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _BTIME_OFFSET = -100, 0x800, 256, 80
_ORIGIN = re.compile(rb'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(.+?)(?:\.git)?/?\s*$', re.MULTILINE)


class Fingerprint(msgspec.Struct, frozen=True):
    """What a rename keeps and a copy does not. It has no device number, as that can change at each boot."""

    inode: int
    generation: int  # this or else `born_ns` tells a reused inode number apart; both are 0 if the system has neither
    born_ns: int

    @classmethod
    def of(cls, folder: Path) -> "Fingerprint":
        status = folder.stat()
        if born := getattr(status, "st_birthtime", None):
            return cls(status.st_ino, 0, int(born * _SECOND_NS))
        generation = _linux_generation(folder)
        return cls(status.st_ino, generation, 0 if generation else _linux_birth_ns(folder))

    @property
    def is_unique(self) -> bool:
        return bool(self.generation or self.born_ns)

    def is_at(self, folder: Path) -> bool:
        with suppress(OSError):
            return Fingerprint.of(folder) == self and folder.resolve() == folder
        return False


class Looks(msgspec.Struct, frozen=True):
    """What a move to another disk or a restore from a backup keeps. A copy can look the same."""

    entries: dict[str, tuple[int, int]]  # the size and time of change of some entries at the top
    origin: str  # a hash of the repository that it was cloned from

    @classmethod
    def of(cls, folder: Path) -> "Looks":
        entries, origin = {}, None
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in sorted(islice(listing, _LISTED_ENTRIES), key=lambda entry: entry.name)[:SAMPLED_ENTRIES]:
                status = entry.stat(follow_symlinks=False)
                entries[entry.name] = status.st_size if entry.is_file(follow_symlinks=False) else 0, status.st_mtime_ns
        with suppress(OSError):
            if (folder / ".git/config").is_file():
                with open(folder / ".git/config", "rb") as config:
                    origin = _ORIGIN.search(config.read(2**14))
        return cls(entries, digest(_repository_name(origin[1])) if origin else "")

    def share_kept_in(self, now: "Looks") -> float:
        """From 0 to 1. Archives and some disks keep only whole seconds."""
        kept = sum(
            now.entries.get(name) in ((size, changed), (size, changed - changed % _SECOND_NS))
            for name, (size, changed) in self.entries.items()
        )
        return kept / max(len(self.entries), 1)


def _repository_name(address: bytes) -> bytes:
    """Its owner and name, which are the same over SSH and HTTPS."""
    return b"/".join(re.split(rb"[/:]", os.path.normpath(address))[-2:])


def _linux_generation(folder: Path) -> int:
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return int(struct.unpack_from("I", fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)))[0])
        finally:
            os.close(descriptor)
    return 0


def _linux_birth_ns(folder: Path) -> int:
    """`os.stat` does not give it there."""
    import ctypes  # too slow to load at every start

    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_STATX_BYTES)
    if not statx or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, answer):
        return 0
    (known,), (seconds, nanoseconds) = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return int(seconds * _SECOND_NS + nanoseconds) if known & _STATX_BTIME else 0
