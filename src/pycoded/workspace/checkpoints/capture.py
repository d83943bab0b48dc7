"""Decides, for one entry of a folder, what is known of it and whether its content is kept."""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass

from pycoded.workspace.checkpoints.contents import Contents
from pycoded.workspace.checkpoints.steps import MAX_FILE_BYTES, Gap, Stamp, State

MAX_KEPT_BYTES = 512 * 1024 * 1024  # of one checkpoint, before compression


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


@dataclass
class Capture:
    contents: Contents
    is_after: bool  # what the "before" decided then stands, whatever the command did to the ignore rules
    deadline: float
    kept_bytes: int
    tick: Callable[[], None]

    def state(
        self, location: bytes, status: os.stat_result, old: State | None, is_ignored: Callable[[bool], bool]
    ) -> State | None:
        """None for a pipe, socket or device."""
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            if self.is_after and old and old.kind == "directory":
                return State("directory", mode, gap=old.gap)
            return State("directory", mode, gap="ignored" if is_ignored(True) else None)
        is_link = stat.S_ISLNK(status.st_mode)
        if not is_link and not stat.S_ISREG(status.st_mode):
            return None
        if self.is_after and old and old.stamp == stamp_of(status):
            return old
        gap = self._reason_to_skip(status.st_size, old, is_ignored)
        content = None if gap else _read(location, is_link, status.st_size)
        shape = State("link") if is_link else State("file", mode)
        if content is None:
            return State(shape.kind, shape.mode, None, status.st_size, gap or "unreadable", stamp_of(status))
        self.kept_bytes += len(content) - (old.size if old and old.sha256 else 0)
        self.tick()
        return State(shape.kind, shape.mode, self.contents.put(content), len(content))

    def _reason_to_skip(self, size: int, old: State | None, is_ignored: Callable[[bool], bool]) -> Gap | None:
        kept = old.size if old and old.sha256 else None
        if kept is None and is_ignored(False):
            return "ignored"
        if size > MAX_FILE_BYTES:
            return "oversized"
        if kept is None and self.kept_bytes + size > MAX_KEPT_BYTES:
            return "full"
        return "late" if kept is None and time.monotonic() > self.deadline else None


def _read(location: bytes, is_link: bool, size: int) -> bytes | None:
    try:
        if is_link:
            return os.readlink(location)
        descriptor = os.open(location, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            return file.read(size)
    except OSError:
        return None
