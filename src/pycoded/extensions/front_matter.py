"""Loads Markdown files that begin with YAML front matter: commands and skills alike."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, TypeVar
from unicodedata import normalize

import msgspec

from pycoded.config import as_saved
from pycoded.errors import PycodedError
from pycoded.file_io import read_whole
from pycoded.workspace import nofollow
from pycoded.workspace.paths import check_links
from pycoded.yaml_text import YamlSyntaxError, lower_keys, parse_settings

MAX_FILE_BYTES = 256 * 1024
MAX_FILES = 1000  # in one folder

_OPENING = re.compile(r"\s*---[ \t]*(?=\n)")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+:[ \t]+)(\S.*)$", re.MULTILINE)
# YAML would drop the end of `description: Fix issue #12` as a comment.
_HASH_IN_DESCRIPTION = re.compile(r"^(description:[ \t]+)(\w(?=.* #\w).*)$", re.MULTILINE | re.IGNORECASE)
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}

FieldText = Annotated[str, msgspec.Meta(pattern=r"\S")]


class InvalidFileError(PycodedError):
    pass


class MarkdownFile(msgspec.Struct, frozen=True, kw_only=True):
    """A subclass declares the fields of the front matter."""

    body: str

    @property
    def key(self) -> str:
        """Its name, as names are compared."""
        raise NotImplementedError


D = TypeVar("D", bound=MarkdownFile)


@dataclass
class LoadedFiles(Generic[D]):
    documents: dict[str, D] = field(default_factory=dict)  # by key
    invalid: list[str] = field(default_factory=list)  # each names a file and says why
    duplicates: set[str] = field(default_factory=set)
    paths: dict[str, str] = field(default_factory=dict)  # of the documents, by key


def markdown_names(folder: Path) -> list[str]:
    """Hidden files are left out: they are editors' lock files and macOS's resource forks."""
    return [name for name in os.listdir(folder) if name.lower().endswith(".md") and not name.startswith(".")]


def load_project_folder(
    root: Path, folder: str, kind: type[D], find: Callable[[Path], list[str]] = markdown_names
) -> LoadedFiles[D]:
    found = as_saved(root, folder)
    return load_folder(found, str(found.relative_to(root)), kind, partial(check_links, root), find)


def load_folder(
    folder: Path,
    label: str,
    kind: type[D],
    check: Callable[[Path], Path] = lambda path: Path(os.path.realpath(path)),
    find: Callable[[Path], list[str]] = markdown_names,
) -> LoadedFiles[D]:
    """Load in file-name order. The first of a name wins. `check` gives each file's real path."""
    loaded = LoadedFiles[D]()
    try:
        names = sorted(find(folder), key=lambda name: (name.lower(), name))
    except FileNotFoundError:
        return loaded
    except OSError as error:
        return LoadedFiles(invalid=[f"{label}: {error.strerror}"])
    for name in names[:MAX_FILES]:
        try:
            document = parse_document(_read(check(folder / name)), kind)
        except (PycodedError, OSError) as error:
            loaded.invalid.append(f"{label}/{name}: {error.strerror if isinstance(error, OSError) else error}")
            continue
        if loaded.documents.setdefault(document.key, document) is not document:
            loaded.duplicates.add(document.key)
        loaded.paths.setdefault(document.key, f"{label}/{name}")
    if len(names) > MAX_FILES:
        loaded.invalid.append(f"{label}: only the first {MAX_FILES:,} of its {len(names):,} files are read")
    return loaded


def parse_document(text: str, kind: type[D]) -> D:
    if not (opening := _OPENING.match(text)):
        raise InvalidFileError("it does not start with front matter between --- lines")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise InvalidFileError("its front matter has no closing --- line")
    # Blank lines stand in for those above the fields, so that an error gives the file's own line number.
    source = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    fields = _parse_fields(normalize("NFC", source), kind.__struct_fields__)  # accents as a keyboard types them
    if not (body := text[closing.end() :].lstrip("\n").rstrip()):
        raise InvalidFileError("it has no text below the front matter")
    try:
        return msgspec.convert(fields | {"body": body}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidFileError(_explain(str(error))) from None


def _read(path: Path) -> str:
    try:
        return re.sub(r"\r\n?", "\n", read_whole(path, MAX_FILE_BYTES, nofollow.open_regular).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidFileError("it is not UTF-8 text (UTF-16, perhaps): save it as UTF-8") from None


def _parse_fields(source: str, names: tuple[str, ...]) -> dict[str, object]:
    source = _HASH_IN_DESCRIPTION.sub(_quote, source)
    try:
        fields = parse_settings(source, names)
    except YamlSyntaxError:
        fields = parse_settings(_FIELD.sub(_quote_prose, source), names)
    if not isinstance(fields, dict):
        raise InvalidFileError("its front matter is not a set of `key: value` lines")
    return {key: value for key, value in lower_keys(fields).items() if value is not None}


def _quote_prose(line: re.Match[str]) -> str:
    """Quote a value that YAML refuses, such as prose that holds a colon or starts with a reserved character."""
    if _CLOSERS.get(line[2][0], "") in line[2][1:]:  # an unclosed bracket or quote may go on in the next line
        try:
            parse_settings(line[0])
        except YamlSyntaxError:
            return _quote(line)
    return line[0]


def _quote(line: re.Match[str]) -> str:
    return "{}'{}'".format(line[1], line[2].rstrip().replace("'", "''"))


def _explain(problem: str) -> str:
    if missing := re.fullmatch(r"Object missing required field (.*)", problem):
        return f"{missing[1]} is missing"
    if wrong := re.fullmatch(r"Expected (.*) - at `\$\.(.*)`", problem):
        return f"`{wrong[2]}` is blank" if "regex" in wrong[1] else f"`{wrong[2]}` should be {wrong[1]}"
    return problem
