"""Lets a process that mostly waits keep only the code that it still uses."""

from __future__ import annotations

import ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MADV_DONTNEED = 4
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class CodePages:
    """The read-only parts of Python and its libraries. The kernel maps a page again when it is next used."""

    def __init__(self) -> None:
        try:
            with open("/proc/self/smaps", "rb") as table:
                self._ranges = _same_as_their_files(table)
        except OSError:  # a kernel can be built without it
            self._ranges = []

    def release(self) -> None:
        for start, length in self._ranges:
            _madvise(start, length, _MADV_DONTNEED)


def _same_as_their_files(lines: Iterable[bytes]) -> list[tuple[int, int]]:
    ranges = []
    for name, *fields in map(bytes.split, lines):
        if not name.endswith(b":"):
            start, end = (int(address, 16) for address in name.split(b"-"))
            rights, _, _, inode = fields[:4]
            is_code = rights in (b"r--p", b"r-xp") and inode != b"0"
        elif name == b"Anonymous:" and is_code and fields[0] == b"0":  # or the loader has written to it
            ranges.append((start, end - start))
    return sorted(ranges, key=lambda each: each[1])  # the interpreter last, as each call brings some of it back
