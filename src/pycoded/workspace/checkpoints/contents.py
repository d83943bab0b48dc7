"""File contents by hash, each kept once."""

import sqlite3
import zlib
from collections.abc import Set
from contextlib import suppress

from pycoded.workspace.ledger import digest

BATCH_BYTES = 4 * 1024 * 1024  # written at once, so that a long scan never keeps another process waiting
_SAMPLE_BYTES = 32 * 1024
_WORTHWHILE_RATIO = 0.9


class Contents:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._waiting: dict[str, tuple[str, bool, bytes]] = {}
        self._waiting_bytes = 0

    def put(self, content: bytes) -> str:
        """Return the hash. The content is safe once `flush` has been called."""
        sha256 = digest(content)
        query = "SELECT 1 FROM contents WHERE sha256 = ?"
        if sha256 not in self._waiting and not self._connection.execute(query, (sha256,)).fetchall():
            packed = _compressed(content)
            self._waiting[sha256] = (sha256, packed is not None, packed or content)
            self._waiting_bytes += len(packed or content)
            if self._waiting_bytes > BATCH_BYTES:
                self.flush()
        return sha256

    def flush(self) -> None:
        rows, self._waiting, self._waiting_bytes = self._waiting.values(), {}, 0
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", rows)

    def get(self, sha256: str) -> bytes:
        query = "SELECT is_compressed, data FROM contents WHERE sha256 = ?"
        for is_compressed, data in self._connection.execute(query, (sha256,)).fetchall():
            with suppress(zlib.error):
                content: bytes = zlib.decompress(data) if is_compressed else data
                if digest(content) == sha256:
                    return content
        raise sqlite3.DatabaseError(f"content {sha256[:12]} is missing or damaged")

    def keep_only(self, wanted: Set[str | None]) -> None:
        stored = self._connection.execute("SELECT sha256 FROM contents").fetchall()
        with self._connection:
            unwanted = (row for row in stored if row[0] not in wanted)
            self._connection.executemany("DELETE FROM contents WHERE sha256 = ?", unwanted)


def _compressed(content: bytes) -> bytes | None:
    sample = content[:_SAMPLE_BYTES]
    packed = zlib.compress(sample, zlib.Z_BEST_SPEED)
    if len(packed) > len(sample) * _WORTHWHILE_RATIO:
        return None
    return packed if len(content) <= _SAMPLE_BYTES else zlib.compress(content, zlib.Z_BEST_SPEED)
