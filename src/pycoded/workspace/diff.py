"""Line differences between two versions of a file."""

import difflib
from typing import Literal, NamedTuple

CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    sign: Literal[" ", "-", "+"]
    number: int  # 1-based; in the old file for "-", else in the new
    content: bytes  # with its line ending, if it has one


class Hunk(NamedTuple):
    old: range  # 0-based lines, context included
    new: range
    lines: tuple[DiffLine, ...]


def diff_hunks(before: bytes, after: bytes) -> tuple[Hunk, ...]:
    if b"\0" in before or b"\0" in after:
        return ()
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                lines += [DiffLine("-", n + 1, old[n]) for n in range(old_start, old_end)]
            lines += [DiffLine(" " if tag == "equal" else "+", n + 1, new[n]) for n in range(new_start, new_end)]
        hunks.append(Hunk(range(group[0][1], group[-1][2]), range(group[0][3], group[-1][4]), tuple(lines)))
    return tuple(hunks)
