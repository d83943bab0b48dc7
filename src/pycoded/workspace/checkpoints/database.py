"""One private SQLite file per project, and the lock that keeps pruning away from steps in progress."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pycoded.workspace.identity import stored_at

FORMAT = 1  # part of the file's name, so that versions of pycoded never read each other's
MAX_STORE_BYTES = 4 * 1024**3  # reached only by a single turn, as older ones are pruned long before
MAX_IDLE_DAYS = 30
BUSY_SECONDS = 30
_PAGE_BYTES = 4096
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
PRAGMA journal_size_limit = {16 * 1024**2};
PRAGMA max_page_count = {MAX_STORE_BYTES // _PAGE_BYTES};
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pruned (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS contents (sha256 TEXT PRIMARY KEY, is_compressed INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, folder BLOB);
CREATE TABLE IF NOT EXISTS turns (id TEXT PRIMARY KEY, label TEXT, started REAL, head TEXT);
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY, turn TEXT REFERENCES turns ON DELETE CASCADE,
    source TEXT, label TEXT, outcome TEXT, limits BLOB);
CREATE INDEX IF NOT EXISTS steps_by_turn ON steps (turn);
CREATE TABLE IF NOT EXISTS changes (
    step INTEGER REFERENCES steps ON DELETE CASCADE, path BLOB, before BLOB, after BLOB,
    PRIMARY KEY (step, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS undos (id INTEGER PRIMARY KEY, undo BLOB);
COMMIT;
"""


def store_directory(root: Path) -> Path:
    return stored_at("checkpoints", root)


class Database:
    def __init__(self, directory: Path) -> None:
        for folder in (directory.parent.parent, directory.parent, directory):
            folder.mkdir(mode=0o700, exist_ok=True)
        os.utime(directory)
        self._directory = directory
        self._path = directory / f"record-{FORMAT}.sqlite"
        # Two processes cannot both switch a new file to WAL.
        with _locked(directory.parent, fcntl.LOCK_EX):
            if not self._path.exists():
                self._path.touch(0o600)  # SQLite gives its side files the same mode
            self._inode = self._path.stat().st_ino
            self.connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, check_same_thread=False)
            try:
                self.connection.executescript(_SCHEMA)
            except sqlite3.Error:
                self.connection.close()
                raise
            _remove_idle_stores(directory.parent)

    def is_in_place(self) -> bool:
        """False once the file has been deleted, when writes to it would go nowhere."""
        with suppress(OSError):
            return self._path.stat().st_ino == self._inode
        return False

    def number(self, pragma: str) -> int:
        return int(self.connection.execute(f"PRAGMA {pragma}").fetchone()[0])

    def used_bytes(self) -> int:
        return (self.number("page_count") - self.number("freelist_count")) * _PAGE_BYTES

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with _locked(self._directory, fcntl.LOCK_SH):
            os.utime(self._directory)
            yield

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Whether no process is in the middle of a step. If so, none starts one meanwhile."""
        with _locked(self._directory, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_alone:
            yield is_alone


@contextmanager
def _locked(directory: Path, operation: int) -> Iterator[bool]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        is_locked = False
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, operation)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def _remove_idle_stores(parent: Path) -> None:
    for store in parent.iterdir():
        with suppress(OSError):
            if time.time() - store.stat().st_mtime > MAX_IDLE_DAYS * 24 * 3600:
                shutil.rmtree(store)
