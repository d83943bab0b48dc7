"""Tells the errors that edits brought from those that were there before, though lines shift and files move."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

from pycoded.workspace.diagnostics.source import Edit, Finding, Judgement
from pycoded.workspace.edit.diffs import Hunk, diff_hunks

_QUOTED_PLACE = re.compile(r"(?<=line )\d+|(?<=:)\d+")  # as in "Redefinition of `x` from line 3"
_Clue = Callable[["_Side", Finding], Hashable]


def kind_of(finding: Finding) -> tuple[str, str, str]:
    """What stays the same when an error moves."""
    return finding.source, finding.code, _QUOTED_PLACE.sub("", finding.message)


def new_findings(edits: Sequence[Edit], judgement: Judgement) -> list[Finding]:
    """Each old error accounts for one of its kind: on its line, else on a line with its text, else in its hunk."""
    files = [_File(edit) for edit in edits]
    was = {file.edit.moved_from or file.edit.path: _Side(file, is_old=True) for file in files}
    now = {file.edit.path: _Side(file, is_old=False) for file in files}
    old = list(dict.fromkeys(judgement.before))
    new = [each for each in dict.fromkeys(judgement.after) if each.path not in now or now[each.path].exists]
    clues: tuple[_Clue, ...] = _Side.line, _Side.text, _Side.hunk
    for clue in clues:
        if old and new:
            old_keys, new_keys = _keys(old, was, clue), _keys(new, now, clue)
            old, new = _unmatched(old, old_keys, new_keys), _unmatched(new, new_keys, old_keys)
    return new


def _keys(findings: Sequence[Finding], sides: dict[str, "_Side"], clue: _Clue) -> list[Hashable]:
    places = (clue(sides[it.path], it) if it.path in sides else (it.path, it.line) for it in findings)
    return [place and (place, kind_of(finding)) for place, finding in zip(places, findings, strict=True)]


def _unmatched(findings: Sequence[Finding], keys: Sequence[Hashable], others: Sequence[Hashable]) -> list[Finding]:
    left, unmatched = Counter(filter(None, others)), []
    for finding, key in zip(findings, keys, strict=True):
        if left[key]:
            left[key] -= 1
        else:
            unmatched.append(finding)
    return unmatched


class _File:
    def __init__(self, edit: Edit) -> None:
        self.edit = edit

    @cached_property
    def hunks(self) -> tuple[Hunk, ...]:
        return diff_hunks(self.edit.before or b"", self.edit.after or b"")


class _Side:
    """One side of an edited file. Each clue to where an error is compares equal across the sides, or is None."""

    def __init__(self, file: _File, *, is_old: bool) -> None:
        self._file, self._is_old = file, is_old
        self._content = file.edit.before if is_old else file.edit.after
        self.exists = self._content is not None

    def line(self, finding: Finding) -> Hashable:
        """Its number in the new file, unless the line is gone."""
        number = self._renumbered(finding.line) if self._is_old else finding.line
        return (self._file.edit.path, number) if number else None

    def text(self, finding: Finding) -> Hashable:
        """In whichever file, since code is moved with its errors. A line that stayed where it was has not moved."""
        is_changed = finding.line in self._changed
        return b"".join(self._lines[finding.line - 1].split()) or None if is_changed else None

    def hunk(self, finding: Finding) -> Hashable:
        index = bisect_right(self._starts, finding.line - 1) - 1
        is_inside = index >= 0 and finding.line - 1 <= self._span(self._file.hunks[index]).stop
        return (self._file.edit.path, "hunk", index) if is_inside else None

    def _renumbered(self, number: int) -> int | None:
        index = bisect_right(self._starts, number - 1) - 1
        if index < 0:
            return number
        hunk = self._file.hunks[index]
        return number + hunk.new.stop - hunk.old.stop if number > hunk.old.stop else self._context.get(number)

    def _span(self, hunk: Hunk) -> range:
        return hunk.old if self._is_old else hunk.new

    @cached_property
    def _starts(self) -> list[int]:
        return [self._span(hunk).start for hunk in self._file.hunks]

    @cached_property
    def _context(self) -> dict[int, int]:
        """The new number of each unchanged line in a hunk, by its old one."""
        numbers: dict[int, int] = {}
        for hunk in self._file.hunks:
            old_lines = (line for line in hunk.lines if line.sign != "+")
            numbers |= {old: it.number for old, it in enumerate(old_lines, hunk.old.start + 1) if it.sign == " "}
        return numbers

    @cached_property
    def _changed(self) -> set[int]:
        sign = "-" if self._is_old else "+"
        return {line.number for hunk in self._file.hunks for line in hunk.lines if line.sign == sign}

    @cached_property
    def _lines(self) -> list[bytes]:
        return (self._content or b"").splitlines()
