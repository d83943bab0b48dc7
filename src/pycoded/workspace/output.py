"""The beginning and end of a stream of any length."""

from pycoded.workspace.text import decode

KEPT_BYTES = 32 * 1024  # at each end


class Output:
    def __init__(self, kept_bytes: int = KEPT_BYTES) -> None:
        self.total_bytes = 0
        self.head = bytearray()
        self._tail = b""
        self._kept_bytes = kept_bytes

    def add(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        room = self._kept_bytes - len(self.head)
        self.head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-self._kept_bytes :]

    def text(self, max_bytes: int, advice: str) -> str:
        """At most `max_bytes` of UTF-8, and between head and tail a note on anything cut."""
        kept = decode(bytes(self.head) + self._tail).encode()
        if len(kept) <= max_bytes and len(self.head) + len(self._tail) == self.total_bytes:
            return kept.decode()
        half = min(max_bytes // 2, self._kept_bytes)
        head, tail = kept[:half].decode(errors="ignore"), kept[len(kept) - half :].decode(errors="ignore")
        return f"{head}\n[The middle of {self.total_bytes:,} bytes was cut. {advice}]\n{tail}"
