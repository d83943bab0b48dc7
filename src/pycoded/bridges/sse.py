"""Server-sent events, read as bytes: JSON is decoded straight from them, whatever the content type says."""

from pycoded.errors import ProviderError

LARGEST_EVENT = 32 * 2**20


class EventReader:
    """Takes a stream in pieces of any size, and gives the data of each finished event."""

    def __init__(self) -> None:
        self._open_line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, piece: bytes) -> list[bytes]:
        self._size += len(piece)
        if self._size > LARGEST_EVENT:
            raise ProviderError(f"The server sent more than {LARGEST_EVENT // 2**20} MiB without ending an event.")
        *lines, rest = piece.split(b"\n")
        if lines and self._open_line:
            lines[0] = b"".join([*self._open_line, lines[0]])
            self._open_line.clear()
        if rest:
            self._open_line.append(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif self._data and line in (b"", b"\r"):
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._size = 0
        return events
