"""Loads Markdown files that may begin with YAML front matter: commands, skills and agents alike."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Generic, TypeVar
from unicodedata import normalize

import msgspec
from msgspec import Struct, field

from pycoded.errors import PycodedError
from pycoded.file_io import read_whole
from pycoded.parsing.front_matter_text import InvalidFileError, split_front_matter
from pycoded.patterns import regex
from pycoded.settings.places import Found
from pycoded.workspace import nofollow
from pycoded.workspace.markdown_walk import MAX_FOLDER_DEPTH, nested_names
from pycoded.workspace.paths.pipeline import check_links

MAX_FILE_BYTES = 256 * 1024
MAX_FILES = 1000  # in one place
MAX_FIRST_LINE = 200
_FIRST_LINE = regex(r"^(?:#+ )?(?! *<!--)((?=.{0,200}?\w).+)", re.MULTILINE)

FieldText = Annotated[str, msgspec.Meta(pattern=r"\S")]


class MarkdownFile(msgspec.Struct, frozen=True, kw_only=True):
    """A subclass declares the fields of the front matter."""

    # Published files are often not valid YAML. For these, each declared field is read alone, and the rest not at all.
    is_lenient: ClassVar[bool] = False

    body: str

    @classmethod
    def defaults(cls, name: str, body: str) -> dict[str, object]:
        """For the fields that the file leaves out. `name` is its path in its place, such as `git/t.md`."""
        return {}

    @property
    def key(self) -> str:
        """Its name, as names are compared."""
        raise NotImplementedError


D = TypeVar("D", bound=MarkdownFile)


class LoadedFiles(Struct, Generic[D]):
    documents: dict[str, D] = field(default_factory=dict)  # by key
    invalid: list[str] = field(default_factory=list)  # each names a file and says why
    duplicates: set[str] = field(default_factory=set)
    paths: dict[str, str] = field(default_factory=dict)  # of the documents, by key

    def add(self, later: "LoadedFiles[D]") -> list[str]:
        """Take in the files of a place that loses each clash. Return the keys that are new."""
        self.invalid += later.invalid
        self.duplicates |= later.duplicates
        new = [key for key in later.documents if key not in self.documents]
        for key in new:
            self.documents[key], self.paths[key] = later.documents[key], later.paths[key]
        return new


def markdown_names(folder: Path) -> list[str]:
    """Hidden files are left out: they are editors' lock files and macOS's resource forks."""
    return [name for name in os.listdir(folder) if name.lower().endswith(".md") and not name.startswith(".")]


def first_line(body: str) -> str:
    """The first that holds a word, without a heading's marks. It stands in for a description."""
    return found[1][:MAX_FIRST_LINE].strip() if (found := _FIRST_LINE.search(body)) else ""


def load_nested(found: Found, root: Path, kind: type[D], wanted: Callable[[str], bool] = bool) -> LoadedFiles[D]:
    """A place with its subfolders."""
    is_users = found.place.is_users
    if not (is_users or Path(os.path.realpath(found.path)).is_relative_to(root)):
        return LoadedFiles(invalid=[f"{found.label}: it links outside the project"])

    def find(folder: Path) -> list[str]:
        return list(filter(wanted, nested_names(folder, within=None if is_users else root)))

    return load_folder(found.path, found.label, kind, None if is_users else partial(check_links, root), find)


def load_folder(
    folder: Path,
    label: str,
    kind: type[D],
    check: Callable[[Path], Path] | None,
    find: Callable[[Path], list[str]],
) -> LoadedFiles[D]:
    """Load in file-name order. The first of a name wins. `check` gives the real path of an untrusted file."""
    loaded = LoadedFiles[D]()
    try:
        names = sorted(find(folder), key=lambda name: (name.lower(), name))
    except FileNotFoundError:
        return loaded
    except (PycodedError, OSError) as error:
        return LoadedFiles(invalid=[f"{label}: {_reason(error)}"])
    for name in names[:MAX_FILES]:
        try:
            if name.count("/") >= MAX_FOLDER_DEPTH and not name.lower().endswith(".md"):
                raise InvalidFileError(f"it is nested over {MAX_FOLDER_DEPTH} folders deep")
            document = parse_document(_read(folder / name, check), kind, name)
        except (PycodedError, OSError) as error:
            loaded.invalid.append(f"{label}/{name}: {_reason(error)}")
            continue
        if loaded.documents.setdefault(document.key, document) is not document:
            loaded.duplicates.add(document.key)
        loaded.paths.setdefault(document.key, f"{label}/{name}")
    if len(names) > MAX_FILES:
        loaded.invalid.append(f"{label}: only the first {MAX_FILES:,} of its {len(names):,} files are read")
    return loaded


def parse_document(text: str, kind: type[D], name: str = "") -> D:
    fields, body = split_front_matter(text, kind.__struct_encode_fields__, is_lenient=kind.is_lenient)
    if not body:
        raise InvalidFileError("it is empty" if fields is None else "it has no text below the front matter")
    defaults = kind.defaults(normalize("NFC", name), body)
    if fields is None and not defaults:
        raise InvalidFileError("it does not start with front matter between --- lines")
    try:
        return msgspec.convert(defaults | (fields or {}) | {"body": body}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidFileError(_explain(str(error))) from None


def _reason(error: Exception) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)


def _read(path: Path, check: Callable[[Path], Path] | None) -> str:
    content = (
        read_whole(check(path), MAX_FILE_BYTES, nofollow.open_regular) if check else read_whole(path, MAX_FILE_BYTES)
    )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidFileError("it is not UTF-8 text (UTF-16, perhaps): save it as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def _explain(problem: str) -> str:
    if missing := re.fullmatch(r"Object missing required field (.*)", problem):
        return f"{missing[1]} is missing"
    if wrong := re.fullmatch(r"Expected (.*) - at `\$\.(.*)`", problem):
        return f"`{wrong[2]}` is blank" if "regex" in wrong[1] else f"`{wrong[2]}` should be {wrong[1]}"
    return problem
