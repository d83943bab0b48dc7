"""Which of a folder's instruction files are taken, and in which order."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from pycoded.agent.conversation import size_of
from pycoded.agent.requests.instructions.reading import MAX_FILES, Reach, Reader, Remarks, Section
from pycoded.agent.requests.instructions.rule_files import RuleFile, parse_rule
from pycoded.errors import PycodedError
from pycoded.settings.config import as_saved
from pycoded.settings.places import PLACES, Format, Kind, Place, located
from pycoded.text.cutting import shorten
from pycoded.wording import name_some
from pycoded.workspace.markdown_walk import nested_names
from pycoded.workspace.paths.pipeline import check_links

MAX_TOTAL_BYTES = 128 * 1024  # in the system prompt, and as much again in notes
MAX_GLOBS = 2000  # in the rules that are read together, with their braces expanded
MAX_DESCRIPTION_CHARACTERS = 300
MAX_PROBLEMS = 10  # named at a time
_KINDS = (Kind.INSTRUCTIONS, Kind.EXTRA_INSTRUCTIONS, Kind.RULES)
_PLACES = [place for place in PLACES if place.kind in _KINDS]
_BORROWED = (Format.CURSOR, Format.COPILOT)  # read only where there is no other file, and only the first of them
_RULE_ENDINGS = (".md", ".mdc")
ON_REQUEST = "Rules to read when they are relevant"

_Files = list[tuple[Place, Path]]


class ScopedRule(Struct, frozen=True):
    """A rule for some files only."""

    label: str
    base: Path  # from which its globs count
    rule: RuleFile
    sections: list[Section]


class Instructions(Struct):
    remarks: Remarks = field(default_factory=Remarks)
    sections: list[Section] = field(default_factory=list)  # from the most general to the nearest
    rules: list[ScopedRule] = field(default_factory=list)
    on_request: dict[str, str] = field(default_factory=dict)  # the descriptions, by label
    seen: set[Path | str] = field(default_factory=set)  # the files and the texts that `sections` has
    passed_over: dict[str, str] = field(default_factory=dict)  # main files, each with the one that was taken instead
    formats: set[Format] = field(default_factory=set)  # of the project's files

    @property
    def problems(self) -> list[str]:
        """What the model is told too."""
        return first_few(self.remarks.problems)


def read_instructions(reach: Reach) -> Instructions:
    """The user's, then those from the top of the repository down to the root."""
    finder, upwards = _Finder(reach), [reach.root, *reach.root.parents]
    in_home = [(place, located(place, reach.root).path) for place in _PLACES if place.is_users]
    users = [(place, path) for place, path in in_home if os.path.lexists(path)]
    if any(place.format is Format.PYCODED for place, _ in users):  # even an empty one
        users = [each for each in users if each[0].format is Format.PYCODED or each[0].kind is Kind.RULES]
    finder.take(users, reach.root, None)
    # In a home folder, Claude Code's own files would pass for a project's.
    homes = {path for _, path in in_home}
    folders = upwards[upwards.index(reach.top) :: -1]
    finder.take_folders({each: [file for file in _files_in(each) if file[1] not in homes] for each in folders})
    return finder.finish()


def read_subfolder(reach: Reach, folder: Path, standing: Instructions) -> Instructions:
    """What a folder below the root adds to the `standing` instructions."""
    if not (files := _files_in(folder)):
        return Instructions()
    finder = _Finder(reach, standing)
    finder.take_folders({folder: files})
    return finder.finish()


def main_file(folder: Path) -> Path | None:
    """The one that `/init` improves. A `.local` file is personal."""
    files = (path for place, path in _files_in(folder) if place.kind is not Kind.RULES and not _is_borrowed(place))
    return next((path for path in files if ".local." not in path.name.lower()), None)


def borrowed_files(folder: Path) -> list[Path]:
    return [path for place, path in _files_in(folder) if _is_borrowed(place)]


def first_few(problems: Sequence[str]) -> list[str]:
    unique = list(dict.fromkeys(problems))
    rest = len(unique) - MAX_PROBLEMS
    return unique if rest <= 0 else [*unique[:MAX_PROBLEMS], f"The instruction files have {rest:,} more problems."]


def over_budget(labels: Sequence[str]) -> str:
    return f"Left out, as the instructions would pass their limit of {MAX_TOTAL_BYTES >> 10} KiB: {name_some(labels)}."


class _Finder:
    def __init__(self, reach: Reach, standing: Instructions | None = None) -> None:
        self._reach = reach
        self._reader = Reader(reach)
        self._is_in_subfolder = standing is not None
        standing = standing or Instructions()
        self._found = Instructions(self._reader.remarks, seen=set(standing.seen), formats=set(standing.formats))

    def take_folders(self, files: dict[Path, _Files]) -> None:
        formats = self._found.formats
        formats.update(place.format for some in files.values() for place, _ in some)
        borrowed = next((each for each in _BORROWED if each in formats), None) if formats <= {*_BORROWED} else None
        for folder, some in files.items():
            wanted = [(place, path) for place, path in some if not _is_borrowed(place) or place.format is borrowed]
            self.take(wanted, folder, self._reach.boundary_of(folder))

    def take(self, files: _Files, folder: Path, boundary: Path | None) -> None:
        """Of the main files, the first with text counts, and a later one only if it imports that one to add to it."""
        found, reader, main = self._found, self._reader, None
        for place, path in files:
            if place.kind is Kind.RULES:
                for each in self._rule_files(path, boundary):
                    self._take_rule(each, place.format, folder, boundary)
                continue
            if place.kind is Kind.INSTRUCTIONS and main:
                aside = Reader(self._reach)  # what is wrong with a file that is not needed is no problem
                source = aside.read(path, boundary, is_in_subfolder=self._is_in_subfolder)
                if source and main not in aside.imported_by(source):
                    if source.text and source.text not in found.seen and source.location not in found.seen:
                        found.passed_over[self._reach.label(path)] = self._reach.label(main)
                    source = None
            else:
                source = reader.read(path, boundary, is_in_subfolder=self._is_in_subfolder)
            if source and source.text:
                main = main or (source.location if place.kind is Kind.INSTRUCTIONS else None)
                found.sections += reader.sections(source, found.seen, is_main=True)

    def finish(self) -> Instructions:
        found, room, left_out = self._found, MAX_TOTAL_BYTES, []
        if found.on_request:
            lines = (f"- {label}: {about}".removesuffix(": ") for label, about in found.on_request.items())
            found.sections.append(Section(ON_REQUEST, "\n".join(lines)))
        # The nearest main files come first, since they win over the others.
        mains = [each for each in reversed(found.sections) if each.is_main]
        for section in (*mains, *(each for each in found.sections if not each.is_main)):
            if (size := size_of(section.text)) <= room:
                room -= size
            else:
                left_out.append(section.label)
                found.sections.remove(section)
        if left_out:
            found.remarks.problems.insert(0, over_budget(left_out))
        return found

    def _take_rule(self, path: Path, format: Format, base: Path, boundary: Path | None) -> None:
        found, reader, label = self._found, self._reader, self._reach.label(path)
        if not (source := reader.read(path, boundary, is_in_subfolder=self._is_in_subfolder)):
            return
        try:
            rule = parse_rule(source.text, format)
            if rule.alternatives + sum(each.rule.alternatives for each in found.rules) > MAX_GLOBS:
                raise PycodedError(f"the rules would have over {MAX_GLOBS:,} globs")
        except PycodedError as error:
            reader.skip(path, error)
            return
        source = source._replace(text=rule.body)
        if rule.is_on_request:
            found.on_request[label] = shorten(rule.description, MAX_DESCRIPTION_CHARACTERS)
        elif not rule.globs:
            found.sections += reader.sections(source, found.seen)
        elif sections := reader.sections(source, set(found.seen)):
            found.rules.append(ScopedRule(label, base, rule, sections))

    def _rule_files(self, folder: Path, boundary: Path | None) -> list[Path]:
        try:
            check_links(boundary or Path(folder.anchor), folder)
            names = sorted(nested_names(folder, boundary, endings=_RULE_ENDINGS))
        except (PycodedError, OSError) as error:
            self._reader.skip(folder, error)
            return []
        return [folder / name for name in names[: MAX_FILES + 1]]  # the last is named as one too many


def _files_in(folder: Path) -> _Files:
    """In the table's order. One listing settles it for most folders."""
    with suppress(OSError):
        names = {name.lower() for name in os.listdir(folder)}
        likely = (each for each in _PLACES if not each.is_users and each.path.partition("/")[0].lower() in names)
        return [(place, path) for place in likely if os.path.lexists(path := as_saved(folder, place.path))]
    return []


def _is_borrowed(place: Place) -> bool:
    return place.format in _BORROWED
