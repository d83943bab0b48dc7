"""SQLite databases, whose content is spread over several files while a program has them open."""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from pycoded.errors import ToolError
from pycoded.workspace import nofollow
from pycoded.workspace.edit.changes import Node

LOGS = ("-wal", "-journal")  # added to a database's name, for the files that hold its latest writes
SIDE_FILES = (*LOGS, "-shm")
LOCK_SECONDS = 5.0
_RETRY_SECONDS = 0.02
_MAGIC = b"SQLite format 3\0"
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_COUNTERS = (slice(18, 20), slice(24, 28), slice(40, 44), slice(92, 100))  # in the header; a restore changes them
Paused = Callable[[], AbstractContextManager[object]]  # keeps jobs from putting a link in the way meanwhile


class DatabaseBusy(OSError):
    def __init__(self, location: str) -> None:
        super().__init__(errno.EBUSY, "a program is in the middle of writing this database", location)


@contextmanager
def open_whole(location: str) -> Iterator[BinaryIO]:
    """Open any regular file to read it. A database reads as it would be once closed, and is itself not touched."""
    with nofollow.open_regular(location) as file:
        if not file.peek(len(_MAGIC)).startswith(_MAGIC):
            yield file
            return
        version = _version(location)
        has_wal = nofollow.read_start(f"{location}-wal", 1)
        if has_wal or _starts_with(f"{location}-journal", _JOURNAL_MAGIC):
            with _merged_with_log(location, "-wal" if has_wal else "-journal", version) as merged:
                yield merged
            return
        yield file
        if _version(location) != version:
            raise DatabaseBusy(location)


def is_database_at(location: str) -> bool:
    return _starts_with(location, _MAGIC)


def is_database(node: Node | None) -> bool:
    return node is not None and node.kind == "file" and next(iter(node.pieces()), b"").startswith(_MAGIC)


def hold_the_same(one: Node, other: Node) -> bool:
    """Whether two databases differ at most in the counters that `restore_in_place` moves on."""
    if not (is_database(one) and is_database(other)) or one.size != other.size:
        return False
    return all(ours == theirs for ours, theirs in zip(_without_counters(one), _without_counters(other), strict=False))


def side_files_of(location: str) -> list[str]:
    return [location + suffix for suffix in SIDE_FILES if os.path.lexists(location + suffix)]


def open_files() -> set[str]:
    """Those of every process that can be seen from here."""
    import psutil

    return {file.path for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ()}


def restore_in_place(target: Path, pieces: Iterable[bytes], paused: Paused = nullcontext) -> None:
    """Write through SQLite and its locks, in one transaction, so that programs that have it open see the change."""
    import sqlite3
    from tempfile import TemporaryDirectory

    deadline = time.monotonic() + LOCK_SECONDS
    with TemporaryDirectory(prefix="pycoded-") as folder:
        with open(f"{folder}/copy", "wb") as file:
            file.writelines(pieces)
        try:
            while True:
                with paused():  # for each try alone, since a paused job may hold the lock
                    if _write_through_sqlite(file.name, target):
                        return
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("another program has it locked")
                time.sleep(_RETRY_SECONDS)
        except sqlite3.Error as error:
            raise ToolError(f"{target.name} was left as it is: {error}. Close that program and try again.") from error


def _write_through_sqlite(source: str, target: Path) -> bool:
    """False if it is locked."""
    import sqlite3

    def stop_if_locked(status: int, *progress: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise DatabaseBusy(str(target))

    with (
        closing(sqlite3.connect(source)) as copy,
        closing(sqlite3.connect(f"{target.as_uri()}?mode=rw", timeout=0, uri=True)) as live,
        suppress(DatabaseBusy),
    ):
        # SQLite takes no descriptor and follows links, but it says where they led.
        live.text_factory = os.fsdecode
        try:
            opened = live.execute("PRAGMA database_list").fetchone()[2]
        except sqlite3.OperationalError as error:  # an older SQLite reads the schema for this
            stop_if_locked(error.sqlite_errorcode & 0xFF)
            raise
        if os.path.normpath(opened) != os.path.normpath(target):
            raise sqlite3.OperationalError("a program has put a link in its way")
        copy.backup(live, progress=stop_if_locked)
        return True
    return False


@contextmanager
def _merged_with_log(location: str, log: str, version: object) -> Iterator[BinaryIO]:
    """SQLite merges a private copy. That gives the very bytes that the program will leave when it closes."""
    import sqlite3
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="pycoded-") as folder:
        for suffix in ("", log):
            with nofollow.open_regular(location + suffix) as original, open(f"{folder}/copy{suffix}", "wb") as file:
                shutil.copyfileobj(original, file)
        if _version(location) != version or (log == "-journal" and _spans_databases(f"{folder}/copy{log}")):
            raise DatabaseBusy(location)
        try:
            with closing(sqlite3.connect(f"{folder}/copy")) as copy:
                copy.executescript("PRAGMA synchronous = OFF; PRAGMA schema_version; PRAGMA wal_checkpoint(TRUNCATE);")
        except sqlite3.Error as error:
            raise OSError(errno.EIO, str(error), location) from error
        with open(f"{folder}/copy", "rb") as merged:
            yield merged


def _spans_databases(journal: str) -> bool:
    """Such a journal names another file, which SQLite would delete on rolling it back."""
    with open(journal, "rb") as file:
        file.seek(-len(_JOURNAL_MAGIC), os.SEEK_END)
        return file.read() == _JOURNAL_MAGIC


def _version(location: str) -> list[tuple[int, int]]:
    found = []
    for suffix in ("", *LOGS):
        with suppress(FileNotFoundError):
            status = nofollow.lstat(location + suffix)
            found.append((status.st_mtime_ns, status.st_size))
    return found


def _starts_with(location: str, magic: bytes) -> bool:
    return nofollow.read_start(location, len(magic)) == magic


def _without_counters(node: Node) -> Iterator[bytes]:
    pieces = iter(node.pieces())
    first = bytearray(next(pieces))
    for counter in _COUNTERS:
        first[counter] = bytes(len(first[counter]))
    yield bytes(first)
    yield from pieces
