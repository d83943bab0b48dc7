"""What the model has seen of each file.

Credit belongs to a path and a hash together, so a staged version that is never applied leaves the
credit for the version on disk as it was.
"""

from dataclasses import dataclass, field
from hashlib import sha256

from pycoded.errors import ToolError


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()


@dataclass
class _Seen:
    is_whole: bool = False
    pages: set[range] = field(default_factory=set)  # 1-based lines

    def first_unread_line(self) -> int:
        line = 1
        for page in sorted(self.pages, key=lambda page: page.start):
            if page.start <= line:
                line = max(line, page.stop)
        return line


class Ledger:
    def __init__(self) -> None:
        self.is_enforced = True  # off where each call is a process of its own, which remembers no read
        self._versions: dict[str, dict[str, _Seen]] = {}
        self._read: set[tuple[str, str]] = set()  # paths and hashes, those since replaced included

    @property
    def has_read(self) -> bool:
        return bool(self._read)

    def was_read(self, path: str, version: str) -> bool:
        """Whether this version was read, or made from one that was. Writing a new file is not reading it."""
        return (path, version) in self._read

    def clear(self) -> None:
        self._versions.clear()
        self._read.clear()

    def void_whole_reads(self) -> None:
        """For when the pages have left the conversation: edits go on, but replacing a file needs a new read."""
        for versions in self._versions.values():
            versions.update({version: _Seen() for version in versions})

    def record_page(self, path: str, version: str, lines: range, total_lines: int, *, on_disk: bool) -> None:
        seen = self._versions.setdefault(path, {}).setdefault(version, _Seen())
        self._read.add((path, version))
        seen.pages.add(lines)
        seen.is_whole = seen.is_whole or seen.first_unread_line() > total_lines
        if on_disk:
            self._versions[path] = {version: seen}

    def record_write(self, path: str, content: bytes, *, is_whole: bool, source: tuple[str, bytes] | None) -> None:
        """`source` is the path and content that this was made from."""
        version = digest(content)
        seen = self._versions.setdefault(path, {}).setdefault(version, _Seen())
        seen.is_whole = seen.is_whole or is_whole
        if source and self.was_read(source[0], digest(source[1])):
            self._read.add((path, version))

    def settle(self, path: str, content: bytes | None) -> None:
        """Forget every version but the one just written, which is unknown if it was accepted only in part."""
        versions = self._versions.pop(path, {})
        if content is not None and versions:
            version = digest(content)
            self._versions[path] = {version: versions[version]} if version in versions else {}

    def require_any(self, path: str, content: bytes) -> bool:
        """Refuse unless some of this content was seen. Return whether all of it was."""
        return self._seen(path, content).is_whole

    def require_whole(self, path: str, content: bytes) -> None:
        seen = self._seen(path, content)
        if not seen.is_whole:
            raise ToolError(
                f"Replacing {path} needs all of it read. Read on from line {seen.first_unread_line()}, "
                "or edit a part of it."
            )

    def _seen(self, path: str, content: bytes) -> _Seen:
        if not (content and self.is_enforced):
            return _Seen(is_whole=True)
        if path not in self._versions:
            raise ToolError(f"Read {path} before changing it.")
        if seen := self._versions[path].get(digest(content)):
            return seen
        raise ToolError(f"{path} has changed since you read it. Read it again.")
