"""Appends one conversation's records to its file, of which it is the only writer."""

import fcntl
import os
import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pycoded.agent.records import Record, Said
from pycoded.messages import UserMessage
from pycoded.store.format import LineWriter, header_line


class FileLog:
    def __init__(
        self, path: Path, clean: Callable[[str], str], warn: Callable[[str], None], loaded: bytes = b""
    ) -> None:
        """`loaded` is what the file held when it was read. Nothing is opened or locked until there is more."""
        self._path = path
        self._clean = clean
        self._writer = LineWriter(clean)
        self._warn = warn
        self._loaded = loaded
        self._has_begun = bool(loaded)
        self._unsaved = bytearray(b"\n" if loaded and not loaded.endswith(b"\n") else b"")
        self._descriptor: int | None = None
        self._release: Callable[[], object] = lambda: None
        self._is_failing = self._is_closed = False

    def append(self, record: Record) -> None:
        """What cannot be written waits for the next record, so the file never has a gap."""
        self._unsaved += self._writer.line(record)
        match record:
            case Said(UserMessage(text, is_note=False)) if not self._has_begun:
                self._unsaved[:0] = header_line(self._clean(text))
                self._has_begun = True
        self._save()

    def sync(self) -> None:
        if self._descriptor is not None:
            threading.Thread(target=self._sync, name="sync", daemon=False).start()

    def _sync(self) -> None:
        """Opens the file anew, since a shared descriptor would hold the lock after `close`."""
        try:
            for path in (self._path, self._path.parent):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
        except OSError as error:
            self._warn(f"The conversation cannot be synced to {self._path}: {error.strerror}.")

    def close(self) -> None:
        self._save()
        self._release()
        self._is_closed = True

    def _save(self) -> None:
        if self._is_closed or not self._has_begun or len(self._unsaved) <= len(b"\n"):
            return
        try:
            if self._descriptor is None:
                self._descriptor = self._claim()
                self._release, self._loaded = weakref.finalize(self, os.close, self._descriptor), b""
            while self._unsaved:
                del self._unsaved[: os.write(self._descriptor, self._unsaved)]
        except OSError as error:
            if not self._is_failing:
                self._warn(
                    f"The conversation cannot be saved to {self._path}: {error.strerror}. "
                    "It goes on, and saving will catch up when it can."
                )
            self._is_failing = True
        else:
            self._is_failing = False

    def _claim(self) -> int:
        if self._loaded:
            with suppress(BlockingIOError, FileNotFoundError):
                descriptor = _open_locked(self._path, 0)
                if os.fstat(descriptor).st_size == len(self._loaded):
                    return descriptor
                os.close(descriptor)
            self._path = self._path.with_stem(str(uuid.uuid4()))
            self._unsaved[:0], self._loaded = self._loaded, b""
            self._warn(f"Another pycoded has this conversation, so it continues in a copy, {self._path.stem[:8]}.")
        for folder in reversed(self._path.parents[:3]):
            folder.mkdir(mode=0o700, exist_ok=True)
        return _open_locked(self._path, os.O_CREAT)


def _open_locked(path: Path, flags: int) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
