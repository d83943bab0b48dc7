"""One private SQLite file per project: its schema and migration, its locks, and file contents by hash."""

import os
import shutil
import sqlite3
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from pycoded.file_io import locked, open_locked
from pycoded.workspace.disk import LARGE_MARK, digest
from pycoded.workspace.identity import stored_at

FORMAT = 2  # part of the file's name, so that an older pycoded never misreads it
MAX_STORE_BYTES = 16 * 1024**3  # reached only by a single turn, as older ones are pruned long before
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
    source TEXT, label TEXT, outcome TEXT, limits BLOB,
    moves BLOB DEFAULT x'90', git BLOB DEFAULT x'90', seen INTEGER DEFAULT 0, watch TEXT);
CREATE INDEX IF NOT EXISTS steps_by_turn ON steps (turn);
CREATE INDEX IF NOT EXISTS steps_by_time ON steps (seen);
CREATE INDEX IF NOT EXISTS watched_steps ON steps (id) WHERE watch IS NOT NULL;
CREATE TABLE IF NOT EXISTS changes (
    step INTEGER REFERENCES steps ON DELETE CASCADE, path BLOB, before BLOB, after BLOB,
    is_data INTEGER DEFAULT 0, is_shared INTEGER DEFAULT 0, is_brought_in INTEGER DEFAULT 0,
    PRIMARY KEY (step, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (
    step INTEGER REFERENCES steps ON DELETE CASCADE, mark TEXT, PRIMARY KEY (step, mark)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS undos (id INTEGER PRIMARY KEY, undo BLOB);
CREATE TABLE IF NOT EXISTS added (name BLOB PRIMARY KEY, location BLOB, fingerprint BLOB);
CREATE TABLE IF NOT EXISTS added_heads (turn TEXT REFERENCES turns ON DELETE CASCADE, path BLOB, head TEXT);
CREATE INDEX IF NOT EXISTS added_heads_by_turn ON added_heads (turn);
COMMIT;
"""
# x'90' is MessagePack's empty list. Only format 1's last step can still be compared with the stored checkpoint.
_FROM_FORMAT_1 = """
ALTER TABLE steps ADD COLUMN moves BLOB DEFAULT x'90';
ALTER TABLE steps ADD COLUMN git BLOB DEFAULT x'90';
ALTER TABLE steps ADD COLUMN seen INTEGER DEFAULT 0;
ALTER TABLE steps ADD COLUMN watch TEXT;
ALTER TABLE changes ADD COLUMN is_data INTEGER DEFAULT 0;
ALTER TABLE changes ADD COLUMN is_shared INTEGER DEFAULT 0;
ALTER TABLE changes ADD COLUMN is_brought_in INTEGER DEFAULT 0;
UPDATE steps SET watch = 'ended' WHERE id = (SELECT max(id) FROM steps) AND source = 'command' AND outcome = 'open';
"""
BATCH_BYTES = 4 * 1024 * 1024  # written at once, so that a long scan never keeps another process waiting
THREADS = 2  # that compress full batches while the scan goes on
_SAMPLE_BYTES = 32 * 1024
_WORTHWHILE_RATIO = 0.9
_HASH_LENGTH = 64
_ContentRow = tuple[str, bool, bytes]


def store_directory(root: Path) -> Path:
    return stored_at("checkpoints", root)


class RunningLock:
    """A lock that is held while a command or a job runs. The kernel lets it go if pycoded is killed."""

    def __init__(self, directory: Path) -> None:
        self.name = f"watch-{os.urandom(8).hex()}"
        self._path = directory / self.name
        self._descriptor = open_locked(self._path, os.O_RDONLY | os.O_CREAT)
        self.started_ns = os.fstat(self._descriptor).st_mtime_ns  # by the clock that files are dated with

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        os.close(self._descriptor)


class CheckpointStore:
    def __init__(self, directory: Path) -> None:
        for folder in (directory.parent.parent, directory.parent, directory):
            folder.mkdir(mode=0o700, exist_ok=True)
        os.utime(directory)
        self.directory = directory
        self._path = directory / f"record-{FORMAT}.sqlite"
        # Two processes cannot both switch a new file to WAL.
        with locked(directory.parent):
            if not os.path.lexists(self._path):
                _create(self._path)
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

    def free_bytes(self) -> int:
        """On the disk, and in pages that pruning has emptied."""
        return shutil.disk_usage(self.directory).free + self.number("freelist_count") * _PAGE_BYTES

    def is_watching(self, name: str) -> bool:
        """Whether the RunningLock of that name is still held, by any process."""
        try:
            with suppress(FileNotFoundError), locked(self.directory / name, is_shared=True, waits=False):
                (self.directory / name).unlink()
        except BlockingIOError:
            return True
        return False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with locked(self.directory, is_shared=True):
            os.utime(self.directory)
            yield

    def alone(self) -> AbstractContextManager[None]:
        """Raises BlockingIOError if any process is in the middle of a step. Otherwise none starts one meanwhile."""
        return locked(self.directory, waits=False)


def _create(path: Path) -> None:
    """Empty, or from format 1's file, which is removed only once its copy is whole."""
    old, draft = path.with_name("record-1.sqlite"), path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)  # SQLite gives its side files the same mode
    if old.exists() and old.stat().st_size:
        with closing(sqlite3.connect(old, timeout=BUSY_SECONDS)) as source:
            source.execute("VACUUM INTO ?", (str(draft),))
        with closing(sqlite3.connect(draft)) as copy:
            if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'steps'").fetchall():
                copy.executescript(f"BEGIN; {_FROM_FORMAT_1} COMMIT;")
    draft.rename(path)
    for leftover in path.parent.glob(f"{old.name}*"):
        leftover.unlink()


def _remove_idle_stores(parent: Path) -> None:
    for store in parent.iterdir():
        with suppress(OSError):
            if time.time() - store.stat().st_mtime > MAX_IDLE_DAYS * 24 * 3600:
                shutil.rmtree(store)


class Contents:
    """File contents by hash, each kept once.

    A large file is kept in pieces, so that a small change to a database stores only the pieces that it touched.
    Its id is LARGE_MARK and the hash of the list of its pieces' hashes.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._threads = ThreadPoolExecutor(THREADS, "checkpoint")
        self._packing: deque[Future[list[_ContentRow]]] = deque()

    def put(self, content: bytes) -> str:
        """Return its id. The content is safe once `flush` has been called."""
        sha256 = digest(content)
        if sha256 not in self._waiting and not self._has(sha256):
            self._waiting[sha256] = content
            self._waiting_bytes += len(content)
            if self._waiting_bytes > BATCH_BYTES:
                self._packing.append(self._threads.submit(_rows, self._take_waiting()))
                if len(self._packing) > THREADS:
                    self._write(self._packing.popleft().result())
        return sha256

    def put_large(self, pieces: Iterable[bytes]) -> str:
        return LARGE_MARK + self.put("".join(map(self.put, pieces)).encode())

    def flush(self) -> None:
        if self._waiting:
            self._write(_rows(self._take_waiting()))
        while self._packing:
            self._write(self._packing.popleft().result())

    def get(self, sha256: str) -> bytes:
        query = "SELECT is_compressed, data FROM contents WHERE sha256 = ?"
        for is_compressed, data in self._connection.execute(query, (sha256,)).fetchall():
            with suppress(zlib.error):
                content: bytes = zlib.decompress(data) if is_compressed else data
                if digest(content) == sha256:
                    return content
        raise sqlite3.DatabaseError(f"content {sha256[:12]} is missing or damaged")

    def has_large(self, large_id: str) -> bool:
        return self._has(large_id.removeprefix(LARGE_MARK))

    def piece_hashes(self, large_id: str) -> Iterator[str]:
        listed = self.get(large_id.removeprefix(LARGE_MARK)).decode()
        return (listed[start : start + _HASH_LENGTH] for start in range(0, len(listed), _HASH_LENGTH))

    def keep_only(self, ids: Set[str]) -> None:
        wanted = {each.removeprefix(LARGE_MARK) for each in ids}
        wanted.update(piece for each in ids if each.startswith(LARGE_MARK) for piece in self.piece_hashes(each))
        stored = self._connection.execute("SELECT sha256 FROM contents").fetchall()
        with self._connection:
            unwanted = (row for row in stored if row[0] not in wanted)
            self._connection.executemany("DELETE FROM contents WHERE sha256 = ?", unwanted)

    def _has(self, sha256: str) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM contents WHERE sha256 = ?", (sha256,)).fetchall())

    def _take_waiting(self) -> dict[str, bytes]:
        waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        return waiting

    def _write(self, rows: list[_ContentRow]) -> None:
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", rows)


def _rows(contents: dict[str, bytes]) -> list[_ContentRow]:
    packed = ((sha256, _compressed(content)) for sha256, content in contents.items())
    return [(sha256, data is not None, data or contents[sha256]) for sha256, data in packed]


def _compressed(content: bytes) -> bytes | None:
    sample = content[:_SAMPLE_BYTES]
    packed = zlib.compress(sample, zlib.Z_BEST_SPEED)
    if len(packed) > len(sample) * _WORTHWHILE_RATIO:
        return None
    return packed if len(content) <= _SAMPLE_BYTES else zlib.compress(content, zlib.Z_BEST_SPEED)
