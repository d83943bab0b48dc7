"""Takes checkpoints. A folder whose entries all have the stamps they had last time costs one `stat` for each."""

import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from threading import Event

from pycoded.workspace.checkpoints.capture import Capture, stamp_of
from pycoded.workspace.checkpoints.contents import Contents
from pycoded.workspace.checkpoints.report import name_some
from pycoded.workspace.checkpoints.scope import Place, Scope
from pycoded.workspace.checkpoints.steps import Stamp, State
from pycoded.workspace.checkpoints.tree import EMPTY, Folder, Tree, known_folder
from pycoded.workspace.disk import clock_tick_ns
from pycoded.workspace.shell import Show

READ_SECONDS = 10.0  # for files that were not kept before; the next checkpoint carries on
READ_SECONDS_ONCE_CANCELLED = 1.0
WALK_SECONDS = 15.0
MAX_ENTRIES = 250_000
QUIET_SECONDS = 0.5  # before, and between, lines of progress


class Abandoned(Exception):
    """The user cancelled a checkpoint that no command depends on yet."""


class Walk:
    """One checkpoint, nearest folders first. `tree` holds what has been reached so far."""

    def __init__(
        self, scope: Scope, contents: Contents, last: Tree, cancelled: Event, show: Show, *, is_after: bool
    ) -> None:
        self.tree: Tree = {}
        self.limits: list[str] = []
        self._scope = scope
        self._last = last
        self._cancelled = cancelled
        self._show = show
        self._started, self._started_ns = time.monotonic(), time.time_ns()
        self._next_progress = self._started + QUIET_SECONDS
        self._entries = 0
        kept_bytes = sum(folder.kept_bytes for folder in last.values())
        self._capture = Capture(contents, is_after, self._started + READ_SECONDS, kept_bytes, self._tick)

    def run(self) -> None:
        pending, unreadable = deque([self._scope.top()]), []
        # A folder that a command adds must not push out one that the "before" reached.
        max_entries = MAX_ENTRIES * (2 if self._capture.is_after else 1)
        while pending:
            self._tick()
            if self._entries > max_entries or time.monotonic() > self._started + WALK_SECONDS:
                self.limits.append(
                    f"The project is too large to check whole (over {MAX_ENTRIES:,} entries or {WALK_SECONDS:g} s), "
                    "so changes in its deeper folders may be missing, and cannot be undone."
                )
                break
            place = pending.popleft()
            if self._capture.is_after and known_folder(self._last, place.prefix) is None:
                continue
            try:
                place, folder = self._visit(place)
            except (FileNotFoundError, NotADirectoryError):
                folder = EMPTY
            except OSError:
                unreadable.append(os.fsdecode(place.prefix or b"./"))
                continue
            self.tree[place.prefix] = folder
            self._entries += len(folder.names)
            if folder.subfolders:
                pending += self._scope.below(place, folder)
        if unreadable:
            self.limits.append(f"Changes in {name_some(unreadable)} are not tracked, as it cannot be read.")

    def _visit(self, place: Place) -> tuple[Place, Folder]:
        old = self._last.get(place.prefix, EMPTY)
        descriptor = os.open(self._scope.location + place.prefix, os.O_RDONLY | os.O_DIRECTORY)
        try:
            stamp = None if place.is_ignored else stamp_of(os.fstat(descriptor))
            if place.is_ignored:
                listed: Sequence[bytes] = self._scope.pinned_in(place)
            else:
                listed = old.names if stamp == old.stamp else sorted(map(os.fsencode, os.listdir(descriptor)))
            names, statuses = _stat_all(listed, descriptor)
        finally:
            os.close(descriptor)
        place = self._scope.enter(place, names)
        # Spelled out, as a call to `stamp_of` for each file is a tenth of the whole checkpoint.
        stamps = tuple([(each.st_ctime_ns, each.st_mtime_ns, each.st_size, each.st_ino) for each in statuses])
        is_same = stamps == old.stamps and names == old.names and stamp == old.stamp
        if is_same and (self._capture.is_after or self._scope.has_judged(place, old)):
            return place, old
        states = self._states(place, old, zip(names, statuses, stamps, strict=True))
        folder = Folder(
            stamp and self._if_settled(stamp),
            names,
            tuple(map(self._if_settled, stamps)),
            states,
            tuple(name for name, state in states.items() if state.kind == "directory"),
            sum(state.size for state in states.values() if state.sha256),
        )
        folder = old if folder == old else folder
        if not self._capture.is_after and not any(state.gap == "late" for state in states.values()):
            self._scope.note_judged(place, folder)
        return place, folder

    def _states(
        self, place: Place, old: Folder, entries: Iterable[tuple[bytes, os.stat_result, Stamp]]
    ) -> dict[bytes, State]:
        old_stamps, states = dict(zip(old.names, old.stamps, strict=True)), {}
        for name, status, stamp in entries:
            state = old.states.get(name)
            if not (state and state.sha256 and old_stamps[name] == stamp):
                location = self._scope.location + place.prefix + name
                state = self._capture.state(location, status, state, partial(self._scope.ignores, place, name))
            if state:
                states[name] = state
        return states

    def _if_settled(self, stamp: Stamp) -> Stamp | None:
        return stamp if stamp[0] + clock_tick_ns(stamp[0]) < self._started_ns else None

    def _tick(self) -> None:
        if self._cancelled.is_set():
            if not self._capture.is_after:
                raise Abandoned
            self._capture.deadline = self._started + READ_SECONDS_ONCE_CANCELLED
        if time.monotonic() > self._next_progress:
            self._next_progress = time.monotonic() + QUIET_SECONDS
            self._show(f"[Saving a checkpoint of the project: {self._entries:,} files so far]\n")


def _stat_all(names: Sequence[bytes], descriptor: int) -> tuple[tuple[bytes, ...], list[os.stat_result]]:
    lstat = os.lstat
    with suppress(FileNotFoundError):
        return tuple(names), [lstat(name, dir_fd=descriptor) for name in names]
    present = {}
    for name in names:
        with suppress(FileNotFoundError):
            present[name] = lstat(name, dir_fd=descriptor)
    return tuple(present), list(present.values())
