"""Keeps hidden and locked places covered. A mount sits on a file, not on its name, so it falls off when the user saves
that file by rename."""

from __future__ import annotations

import _thread
import os
import struct
import time

from pycoded.workspace.sandbox.linux.inside import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_POLL_SECONDS = 0.05  # if the user has no inotify watches left
_IN_MOVED_TO, _IN_CREATE, _IN_OVERFLOW, _IN_ONLYDIR = 0x80, 0x100, 0x4000, 0x1000000
_ARRIVALS = _IN_CREATE | _IN_MOVED_TO | _IN_ONLYDIR
_EVENT = struct.Struct("iIII")


class Guard:
    def __init__(self, paths: list[str], mount_again: Callable[[str], None] | None) -> None:
        """Its thread starts here, so that it keeps the right to mount, which the caller is about to give up."""
        self._paths = paths
        self._mount_again = mount_again
        self.alarm, self._alarm = os.pipe()  # readable once there is a failure
        self.failure = ""
        if paths:
            _thread.start_new_thread(self._watch, ())

    def check(self) -> None:
        """Raise OSError unless every place is covered now."""
        if self._paths and (uncovered := self._uncovered()):
            raise OSError(f"cannot mount {uncovered[0]}: it was replaced meanwhile")

    def _watch(self) -> None:
        try:
            arrivals = _Arrivals(self._paths)
            while True:
                arrivals.renew()
                self._cover()
                arrivals.wait()
        except Exception as error:
            self.failure = str(error)
            os.write(self._alarm, b"!")

    def _uncovered(self) -> list[str]:
        mounted = kernel.mount_points()
        return [path for path in self._paths if path not in mounted and os.path.lexists(path)]

    def _cover(self) -> None:
        for path in self._uncovered():
            problem = f"{path} was replaced from outside, and could not be hidden or locked again"
            if not self._mount_again:
                raise OSError(problem)
            try:
                self._mount_again(path)
            except OSError as error:
                raise OSError(f"{problem}: {error.strerror}") from None


class _Arrivals:
    """Tells when something new takes the name of one of the paths, or of a folder above one."""

    def __init__(self, paths: list[str]) -> None:
        self._names: dict[str, set[bytes]] = {}  # by folder
        for path in paths:
            while path != "/":
                path, name = os.path.split(path)
                self._names.setdefault(path, set()).add(os.fsencode(name))
        self._watches: dict[int, set[bytes]] = {}
        self._events: int | None
        try:
            self._events = kernel.call("inotify_init1", os.O_CLOEXEC)
        except OSError:
            self._events = None

    def renew(self) -> None:
        """Watch the folders that have these names now, outermost first, so that none arrives unseen."""
        for folder in sorted(self._names):
            if self._events is None:
                return
            try:
                watch = kernel.call("inotify_add_watch", self._events, os.fsencode(folder), _ARRIVALS)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                os.close(self._events)
                self._events = None
            else:
                self._watches.setdefault(watch, set()).update(self._names[folder])

    def wait(self) -> None:
        if self._events is None:
            time.sleep(_POLL_SECONDS)
            return
        while True:
            events, offset = os.read(self._events, 65536), 0
            while offset < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, offset)
                offset += _EVENT.size + length
                if mask & _IN_OVERFLOW or events[offset - length : offset].rstrip(b"\0") in self._watches[watch]:
                    return
