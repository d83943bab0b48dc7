"""Fuzzy search among a project's paths, quick enough to run on each key."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

import re2  # type: ignore[import-untyped]

from pycoded.workspace.disk import parents

MAX_MATCHES = 50


class FileIndex:
    def __init__(self, files: Iterable[str]) -> None:
        named = [path for path in files if path.isprintable() and '"' not in path]
        one_per_folder = {path.rpartition("/")[0]: path for path in named}.values()
        folders = {f"{folder}/" for path in one_per_folder for folder in parents(path) if folder.strip("./")}
        self._paths = sorted([*named, *sorted(folders)], key=len)
        self._whole = _Lines(self._paths)
        self._names = _Lines(path.rstrip("/").rpartition("/")[2] for path in self._paths)

    def search(self, query: str) -> list[str]:
        """Names that start with it, names and paths that hold it, then its letters in order; shortest first."""
        if not query.isprintable():
            return []
        letters = [re2.escape(letter) for letter in query.lower()]
        solid, scattered = "".join(letters), ".*".join(letters)
        ranked = chain(
            self._names.matching(f"(?m)^{solid}"),
            self._names.matching(solid),
            self._whole.matching(solid),
            self._names.matching(scattered),
            self._whole.matching(scattered),
        )
        found: dict[int, None] = {}
        for index in ranked if query else range(len(self._paths)):
            found[index] = None
            if len(found) == MAX_MATCHES:
                break
        return [self._paths[index] for index in found]


class _Lines:
    """One text, so that a single pass of RE2 searches every line."""

    def __init__(self, lines: Iterable[str]) -> None:
        encoded = [f"{line.lower()}\n".encode() for line in lines]
        self._text = b"".join(encoded)
        self._ends = list(accumulate(map(len, encoded)))

    def matching(self, pattern: str) -> Iterator[int]:
        compiled, position = re2.compile(pattern.encode()), 0
        while found := compiled.search(self._text, position):
            yield (index := bisect_right(self._ends, found.start()))
            position = self._ends[index]
