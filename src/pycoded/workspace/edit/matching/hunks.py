"""Decides where each hunk of a patch belongs, from its lines, its @@ lines and its order. It never guesses."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import dropwhile, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.parsing.patches import Hunk
from pycoded.patterns import regex
from pycoded.workspace.edit.matching.indentation import margin, margins
from pycoded.workspace.edit.matching.lines import Lines, Slips, words_of
from pycoded.workspace.edit.matching.nearest import nearest
from pycoded.workspace.edit.matching.numbers import without_numbers
from pycoded.workspace.edit.matching.passages import listed

MAX_ANCHOR_PLACES = 50  # a line that is more common than this tells nothing
_BLANKS_AMONG_NEW = regex(r"(?<=\+)_+(?=\+)")
_GOES_ON = regex(r"[)\]{}#]|end\b")  # at a block's own depth, and yet a part of it


class Placed(NamedTuple):
    start: int  # the index of the first old line
    hunk: Hunk  # as it was understood
    slips: Slips = Slips.NONE

    @property
    def next_start(self) -> int:
        """The earliest for the hunk that follows. Two hunks may share context."""
        changed = list(dropwhile(lambda line: line[0] == " ", reversed(self.hunk.lines)))
        return self.start + max(sum(sign != "+" for sign, _ in changed), bool(self.hunk.old))


def place(lines: Sequence[str], hunks: Sequence[Hunk], *, was_read: bool) -> list[Placed]:
    """In the file's order. Unless it `was_read`, they must be exact, and an error shows nothing of it."""
    file, start = _File(lines), 0
    options: list[list[Placed]] = []
    is_in_order = True
    for number, hunk in enumerate(hunks, 1):
        found = file.places(hunk, 0, is_last=number == len(hunks))
        later = file.places(hunk, start, is_last=True) if found and found[0].start < start else found
        if hunk.old and not was_read and (not found or any(it.slips & ~Slips.LINE_NUMBERS for it in later or found)):
            raise ToolError(f"Hunk {number} does not fit exactly, and you have not read the file. Use read_file.")
        if not found:
            raise ToolError(f"Hunk {number} {file.why_not(hunk)}")
        if later and later[0].slips and not found[0].slips and found[-1].start < start:
            raise _ambiguous(number, [*found, *later])
        is_in_order &= bool(later)
        options.append(later or found)
        start = options[-1][0].next_start
    if is_in_order:
        return _only_way(options)
    # Their order means nothing then, so each must settle its place alone.
    alone = [_only(number, file.places(hunk, 0, is_last=True)) for number, hunk in enumerate(hunks, 1)]
    alone.sort(key=lambda placed: placed.start)
    for before, after in pairwise(alone):
        if after.start < before.next_start:
            raise ToolError(f"Two hunks overlap at line {after.start + 1}. Join them into one.")
    return alone


def _only_way(options: Sequence[Sequence[Placed]]) -> list[Placed]:
    """Each hunk's options follow the first of the hunk before. It must also leave room for the hunk after."""
    chosen: list[Placed] = []
    for number, found in reversed(list(enumerate(options, 1))):
        if any(sign != " " for sign, _ in found[0].hunk.lines):  # any other only shows where the next one is
            chosen.append(_only(number, [each for each in found if not chosen or each.next_start <= chosen[-1].start]))
    return chosen[::-1]


def _only(number: int, found: Sequence[Placed]) -> Placed:
    if len(found) > 1:
        raise _ambiguous(number, found)
    return found[0]


def _ambiguous(number: int, found: Sequence[Placed]) -> ToolError:
    return ToolError(
        f"Hunk {number} fits more than one place, at lines {listed([each.start + 1 for each in found])}. "
        "Give it more lines of context, or put the line of its function or class after @@."
    )


class _File:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._whole = Lines(lines)

    def places(self, hunk: Hunk, start: int, *, is_last: bool) -> list[Placed]:
        """From line `start` on, under the first reading that fits. One that needs no shift comes first."""
        if not hunk.old:
            return [Placed(index, hunk) for index in self._gaps(hunk, is_last) if index >= start]
        shifted: list[list[Placed]] = []
        for reading, line in _readings(hunk):
            fits, slips = self._fits(reading, start), Slips.LINE_NUMBERS if line else Slips.NONE
            if fits and line > start:  # edits move lines, so a number never picks a place. It only casts doubt
                fits |= self._find(reading.old, line - 1, line)
            found = [Placed(index, reading, own | slips) for index, own in sorted(fits.items())]
            if any(Slips.INDENTATION not in each.slips for each in found):
                return found
            shifted += filter(None, [found])
        return min(shifted, key=lambda found: _is_uneven(found[0].hunk), default=[])

    def why_not(self, hunk: Hunk) -> str:
        if not hunk.old:
            return "only adds lines, and does not say where. Give the line before or after them, starting with a space."
        if hunk.anchors and (found := self.places(replace(hunk, anchors=[]), 0, is_last=True)):
            return f"fits at line {found[0].start + 1}, which is not under its @@ line. Correct one of the two."
        return f"does not fit: its context and - lines are not in the file. {nearest(self._lines, hunk.old)}"

    def _gaps(self, hunk: Hunk, is_last: bool) -> list[int]:
        """For lines with no context. After a block's first line, they could be meant for its start or its end."""
        if hunk.is_at_end or not self._lines or (is_last and not hunk.anchors and not hunk.has_ranges):
            return [len(self._lines)]
        blocks = [] if hunk.has_ranges else self._blocks(hunk.anchors, is_strict=True)
        return [block.stop for block in blocks] if all(len(block) == 1 for block in blocks) else []

    def _fits(self, hunk: Hunk, start: int) -> dict[int, Slips]:
        old, end = hunk.old, len(self._lines)
        if hunk.is_at_end:
            filled = next((index for index in range(end, 0, -1) if self._lines[index - 1].strip()), 0)
            if found := self._find(old, max(start, filled - len(old)), end):
                return found
        found = {}
        blocks = self._blocks(hunk.anchors)
        for block in blocks:
            first = max(start, block.start - len(old) + 1)  # the hunk may repeat its @@ line
            inside = self._find(old, first, max(block.stop, block.start + 2))
            is_loose = len(block) == 1 or hunk.has_ranges  # it is only some line above the hunk
            found |= inside if inside or not is_loose else self._find(old, first, end)
        return found if blocks else self._find(old, start, end)

    def _find(self, old: Sequence[str], first: int, stop: int) -> dict[int, Slips]:
        """The matches that begin in this range."""
        if stop >= len(self._lines):
            return {match.start: match.slips for match in self._whole.find(old, first)}
        part = Lines(self._lines[first : stop + len(old) - 1])
        return {first + match.start: match.slips for match in part.find(old)}

    def _blocks(self, anchors: Sequence[str], *, is_strict: bool = False) -> list[range]:
        """Each line that the last anchor may mean, with what is indented under it. An unknown one is skipped."""
        blocks: list[range] = []
        for anchor in anchors:
            named = self._named_by(anchor)
            if not 0 < len(named) <= MAX_ANCHOR_PLACES:
                if is_strict:
                    return []
                continue
            inside = [index for index in named if any(index in block[1:] for block in blocks)]
            below = [index for index in named if not blocks or index > blocks[0].start]
            blocks = list(map(self._block_at, inside or below or named))
        return blocks

    def _named_by(self, anchor: str) -> list[int]:
        """Models shorten these, as in `def parse` for `def parse(text):`."""
        for wanted in map(words_of, [anchor, *(reading.old for reading in without_numbers(anchor, ""))]):
            if wanted in self._indexes:
                return self._indexes[wanted]
        opening = re.compile(re.escape(words_of(anchor).rstrip(":{() ")) + r"(?!\w)")
        return sorted(index for words, found in self._indexes.items() if opening.match(words) for index in found)

    def _block_at(self, first: int) -> range:
        depth, has_body = len(margin(self._lines[first])), False
        for index in range(first + 1, len(self._lines)):
            text, is_deeper = self._lines[index].strip(), len(margin(self._lines[index])) > depth
            if text and not is_deeper and not _GOES_ON.match(text):
                return range(first, index if has_body else first + 1)
            has_body |= bool(text) and is_deeper
        return range(first, len(self._lines) if has_body else first + 1)

    @cached_property
    def _indexes(self) -> dict[str, list[int]]:
        indexes: dict[str, list[int]] = {}
        for index, line in enumerate(self._lines):
            if words := words_of(line):
                indexes.setdefault(words, []).append(index)
        return indexes


def _readings(hunk: Hunk) -> Iterator[tuple[Hunk, int]]:
    """As it is written, then as it was meant if the model made a usual slip. Each with its line's number, or 0."""
    yield hunk, 0
    # Where indented context lacks its leading space, one of its own was taken for that.
    respaced = [(sign, f" {text}" if sign == " " and text.startswith(" ") else text) for sign, text in hunk.lines]
    if respaced != hunk.lines:
        yield replace(hunk, lines=respaced), 0
    for plain in without_numbers("\n".join([*hunk.old, ""]), "\n".join(hunk.new)):
        old, new = iter(plain.old.split("\n")), iter(plain.new.split("\n"))
        sides = [(sign, "" if sign == "+" else next(old), "" if sign == "-" else next(new)) for sign, _ in hunk.lines]
        yield replace(hunk, lines=[(sign, was or becomes) for sign, was, becomes in sides]), plain.first_line
    if hunk.lines[-1] == (" ", "") and any(hunk.old):  # such as the empty line that seems to follow a file's last
        yield replace(hunk, lines=hunk.lines[:-1], is_at_end=True), 0
    # An empty line among new ones may lack its +. The result reads as the hunk does, either way.
    signs = "".join("_" if line == (" ", "") else line[0] for line in hunk.lines)
    added = _BLANKS_AMONG_NEW.sub(lambda found: "+" * len(found[0]), signs).replace("_", " ")
    plussed = replace(hunk, lines=[(sign, text) for sign, (_, text) in zip(added, hunk.lines, strict=True)])
    if plussed.lines != hunk.lines and any(plussed.old):
        yield plussed, 0


def _is_uneven(hunk: Hunk) -> bool:
    """Whether some of its lines seem to be indented by one space too few."""
    return len({each.count(" ") % 2 for each in margins(text for _, text in hunk.lines)}) > 1
