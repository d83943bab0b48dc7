"""Copies files into the store, the most precious first, for as long as there is room and time."""

import os
import stat
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from pycoded.workspace import nofollow
from pycoded.workspace.databases import DatabaseBusy, open_whole
from pycoded.workspace.disk import MAX_EDIT_BYTES, MAX_KEPT_FILE_BYTES, Stamp, pieces_of
from pycoded.workspace.history.steps import Gap, PathState
from pycoded.workspace.history.store import Contents
from pycoded.workspace.secrets import head_of, holds_secret, is_secret_name

SMALL_BYTES = 1024 * 1024
SPARE_DISK_BYTES = 512 * 1024**2  # data and large files are not kept if that would leave the disk with less
READ_TRIES = 3  # for a database that a program is writing


class Rank(IntEnum):
    TEXT = 0  # small source files, which are kept as they are found
    OTHER_SOURCE = 1
    DATA = 2


# A file is kept only if the whole checkpoint stays under the limit for its rank, so data never crowds out source.
ROOM_FOR_DATA, ROOM_FOR_SOURCE, ROOM_FOR_TEXT = 2 * 1024**3, 2560 * 1024**2, 3 * 1024**3
MAX_KEPT_BYTES = {Rank.TEXT: ROOM_FOR_TEXT, Rank.OTHER_SOURCE: ROOM_FOR_SOURCE, Rank.DATA: ROOM_FOR_DATA}


class FreshFile(NamedTuple):
    """A file or a link whose content the last checkpoint does not have."""

    location: bytes
    status: os.stat_result
    stamp: Stamp
    was_kept: bool  # an earlier version is in the store, so this one must be too, or the change could not be undone

    def unkept(self, gap: Gap) -> PathState:
        is_link = stat.S_ISLNK(self.status.st_mode)
        mode = None if is_link else stat.S_IMODE(self.status.st_mode)
        return PathState("link" if is_link else "file", mode, None, self.status.st_size, gap, self.stamp)


class Capture:
    def __init__(
        self,
        contents: Contents,
        kept_bytes: int,
        is_late: Callable[[], bool],
        tick: Callable[[], None],
        *,
        keeps_secrets: bool,
    ) -> None:
        self.kept_bytes = kept_bytes
        self._contents = contents
        self._is_late = is_late
        self._tick = tick
        self._keeps_secrets = keeps_secrets

    def keep_text(self, found: FreshFile) -> PathState | None:
        """None for a large or binary file, which must wait until all text is kept."""
        if found.status.st_size > SMALL_BYTES:
            return None
        if gap := self._reason_to_skip(found, Rank.TEXT):
            return found.unkept(gap)
        try:
            content = _content_of(found)
        except OSError:
            return found.unkept("unreadable")
        return None if 0 in content else self._kept(found, self._contents.put(content), len(content))

    def keep(self, found: FreshFile, rank: Rank, free_bytes: int) -> PathState:
        is_crowding = found.status.st_size > free_bytes - SPARE_DISK_BYTES and found.status.st_size > SMALL_BYTES
        if gap := self._reason_to_skip(found, rank) or ("full" if is_crowding and not found.was_kept else None):
            return found.unkept(gap)
        for _ in range(READ_TRIES):
            try:
                return self._kept(found, *self._put(found))
            except DatabaseBusy:
                continue
            except OSError:
                return found.unkept("unreadable")
        return found.unkept("busy")

    def _put(self, found: FreshFile) -> tuple[str, int]:
        if stat.S_ISLNK(found.status.st_mode):
            return self._contents.put(target := _content_of(found)), len(target)
        with open_whole(os.fsdecode(found.location)) as file:
            if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
                return self._contents.put_large(self._watched_pieces(file)), file.tell()
            return self._contents.put(content := file.read()), len(content)

    def _watched_pieces(self, file: BinaryIO) -> Iterator[bytes]:
        for piece in pieces_of(file):
            self._tick()
            yield piece

    def _kept(self, found: FreshFile, content_id: str, size: int) -> PathState:
        self.kept_bytes += 0 if found.was_kept else size
        self._tick()
        if stat.S_ISLNK(found.status.st_mode):
            return PathState("link", None, content_id, size)
        return PathState("file", stat.S_IMODE(found.status.st_mode), content_id, size)

    def _reason_to_skip(self, found: FreshFile, rank: Rank) -> Gap | None:
        if found.status.st_size > MAX_KEPT_FILE_BYTES:
            return "oversized"
        if not self._keeps_secrets:
            location = os.fsdecode(found.location)
            if is_secret_name(location) or holds_secret(head_of(location)):
                return "secret"
        if found.was_kept:
            return None
        if self.kept_bytes + found.status.st_size > MAX_KEPT_BYTES[rank]:
            return "full"
        return "late" if self._is_late() else None


def _content_of(found: FreshFile) -> bytes:
    if stat.S_ISLNK(found.status.st_mode):
        return nofollow.readlink(found.location)
    descriptor = nofollow.descriptor(found.location, nofollow.READING)
    try:
        return os.read(descriptor, found.status.st_size)
    finally:
        os.close(descriptor)
