"""The paths that a command's words stand for: globs expanded as bash would, and folders walked as a search would."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from threading import Event

from pycoded.agent.permissions.script import Words, as_glob, as_text, has_option
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.globs import compile_glob

MAX_ENTRIES = 50_000
_BRACES = re.compile(r"(?<!\[)\{([^{},]*+,[^{}]*+)\}")

Filter = Callable[[os.DirEntry[str]], bool]


class TooMany(Exception):
    """The command reaches more paths than are worth looking at."""


@dataclass
class Expander:
    """All its work for one command shares a budget."""

    cancelled: Event
    left: int = MAX_ENTRIES

    def expand(self, glob: str, folder: str) -> list[str]:
        """Absolute paths, with their links and `..` as written. A part with no wildcard need not exist."""
        found = []
        for plain in self._without_braces(glob):
            first, slash, rest = plain.partition("/")
            if first.startswith("~"):
                plain = as_glob(folder if first == "~+" else os.path.expanduser(first)) + slash + rest
            places = ["/" if plain.startswith("/") else folder]
            for part in filter(None, plain.split("/")):
                places = [os.path.join(place, name) for place in places for name in self._matches(part, place)]
            found += places
        return found

    def walk(self, top: str, is_searched: Filter) -> Iterator[tuple[str, str]]:
        """Each path, and where its links lead. Those to folders are followed, since many programs can be told to."""
        pending, seen = [top], set()
        while pending:
            if (real := os.path.realpath(folder := pending.pop())) in seen:
                continue
            seen.add(real)
            for entry in filter(is_searched, self._entries(folder)):
                yield entry.path, os.path.realpath(entry) if entry.is_symlink() else os.path.join(real, entry.name)
                if entry.name != ".git" and _is_folder(entry):
                    pending.append(entry.path)

    def _without_braces(self, glob: str) -> Iterator[str]:
        pending = [glob]
        while pending:
            self._spend()
            if braces := _BRACES.search(text := pending.pop()):
                pending += [text[: braces.start()] + one + text[braces.end() :] for one in braces[1].split(",")]
            else:
                yield text

    def _matches(self, part: str, folder: str) -> list[str]:
        if (name := as_text(part)) is not None:
            return [name]
        names = ["..", *(entry.name for entry in self._entries(folder))]  # before 5.2, bash lets `.*` match `..`
        return [name for name in names if name.startswith(".") == part.startswith(".") and fnmatchcase(name, part)]

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        stop_if(self.cancelled)
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            for entry in entries:
                self._spend()
                yield entry

    def _spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise TooMany


def search_filter(program: str, words: Words, ignored: Callable[[], set[str]]) -> Filter:
    """Which entries a program visits. In doubt, it does. `ignored` gives the absolute paths that git ignores."""
    if program in ("grep", "egrep", "fgrep", "rgrep"):
        return _grep_filter(words)
    if program == "rg":
        return _ripgrep_filter(words, ignored)
    if program == "git grep" and not has_option(words, "--no-index", "--no-exclude-standard"):
        skipped = ignored()
        return lambda entry: not (entry.name == ".git" or entry.is_symlink() or os.path.normpath(entry.path) in skipped)
    return lambda entry: True


def _grep_filter(words: Words) -> Filter:
    wanted, unwanted, folders = (_values(words, option) for option in ("--include", "--exclude", "--exclude-dir"))
    follows_links = has_option(words, "-R", "-S", "--dereference-recursive")

    def is_searched(entry: os.DirEntry[str]) -> bool:
        def is_among(globs: Sequence[str]) -> bool:
            return any(fnmatchcase(entry.name, glob) for glob in globs)

        if entry.is_symlink() and not follows_links:
            return False
        if _is_folder(entry):
            return not is_among(folders)
        # Given both options, what grep does with a file that matches neither depends on their order.
        return is_among(wanted) or not (is_among(unwanted) if unwanted else wanted)

    return is_searched


def _ripgrep_filter(words: Words, ignored: Callable[[], set[str]]) -> Filter:
    globs = [glob for glob in _values(words, "-g", "--glob") if not glob.startswith("!")]
    if has_option(words, "-u", "--unrestricted", "--iglob") or any("--no-ignore" in (word or "") for word in words):
        return lambda entry: True
    wanted = [compile_glob(glob.rstrip("/").rpartition("/")[2] or "*") for glob in globs]
    sees_hidden, skipped = has_option(words, "-.", "--hidden"), ignored()
    sees_hidden_files = sees_hidden or not {"sh", "all"}.isdisjoint(_values(words, "-t", "--type"))  # .env is `sh`
    follows_links = has_option(words, "-L", "--follow")

    def is_searched(entry: os.DirEntry[str]) -> bool:
        if entry.is_symlink() and not follows_links:
            return False
        if any(glob.matching(os.fsencode(entry.name)) for glob in wanted):  # a glob beats every reason to skip
            return True
        is_folder = _is_folder(entry)
        is_hidden = entry.name.startswith(".") and not (sees_hidden if is_folder else sees_hidden_files)
        return not (is_hidden or (wanted and not is_folder) or os.path.normpath(entry.path) in skipped)

    return is_searched


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _values(words: Words, *options: str) -> list[str]:
    """Of `--option=value`, `--option value` and `-ovalue`. A value that the shell would expand may be anything."""
    found = []
    for word, following in zip(words, [*words[1:], None], strict=True):
        for option in options:
            joined = f"{option}=" if option.startswith("--") else option
            if word == option:
                found.append(following or "*")
            elif word and word.startswith(joined):
                found.append(word.removeprefix(joined))
    return found
