"""File contents by hash, each kept once.

A large file is kept in pieces, so that a small change to a database stores only the pieces that it touched.
Its id is a mark and the hash of the list of its pieces' hashes.
"""

import sqlite3
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from pycoded.workspace.disk import LARGE_MARK, digest

BATCH_BYTES = 4 * 1024 * 1024  # written at once, so that a long scan never keeps another process waiting
THREADS = 2  # that compress full batches while the scan goes on
_SAMPLE_BYTES = 32 * 1024
_WORTHWHILE_RATIO = 0.9
_HASH_LENGTH = 64

_Row = tuple[str, bool, bytes]


class Contents:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._threads = ThreadPoolExecutor(THREADS, "checkpoint")
        self._packing: deque[Future[list[_Row]]] = deque()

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

    def _write(self, rows: list[_Row]) -> None:
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", rows)


def _rows(contents: dict[str, bytes]) -> list[_Row]:
    packed = ((sha256, _compressed(content)) for sha256, content in contents.items())
    return [(sha256, data is not None, data or contents[sha256]) for sha256, data in packed]


def _compressed(content: bytes) -> bytes | None:
    sample = content[:_SAMPLE_BYTES]
    packed = zlib.compress(sample, zlib.Z_BEST_SPEED)
    if len(packed) > len(sample) * _WORTHWHILE_RATIO:
        return None
    return packed if len(content) <= _SAMPLE_BYTES else zlib.compress(content, zlib.Z_BEST_SPEED)
