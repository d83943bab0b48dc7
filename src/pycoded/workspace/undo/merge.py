"""A three-way merge of lines that changes no byte outside the edits."""

from itertools import groupby, pairwise
from typing import NamedTuple

from pycoded.workspace.diff import diff_hunks


class _Edit(NamedTuple):
    start: int  # 0-based lines of the base
    stop: int
    content: bytes


def merge(base: bytes, current: bytes, wanted: bytes) -> bytes | None:
    """Make in `current` the edits that lead from `base` to `wanted`. None if they overlap its own."""
    if current in (base, wanted):
        return wanted
    if wanted == base:
        return current
    if any(b"\0" in content for content in (base, current, wanted)):
        return None
    made = _edits(base, current)
    missing = _edits(base, wanted) - made
    # Beside another edit, nothing says where inserted lines go, or that they are not there already.
    borders = {line for edit in made for line in (edit.start, edit.stop)}
    if any(edit.start == edit.stop and edit.start in borders for edit in missing):
        return None
    lines, pieces, reached = base.splitlines(keepends=True), [], 0
    for edit in sorted(made | missing):
        if edit.start < reached:
            return None
        pieces += [*lines[reached : edit.start], edit.content]
        reached = edit.stop
    pieces = [piece for piece in (*pieces, *lines[reached:]) if piece]
    joins_lines = any(not piece.endswith((b"\n", b"\r")) for piece, _ in pairwise(pieces))
    return None if joins_lines else b"".join(pieces)


def _edits(base: bytes, other: bytes) -> set[_Edit]:
    edits = set()
    for hunk in diff_hunks(base, other):
        start = hunk.old.start
        for is_context, group in groupby(hunk.lines, lambda line: line.sign == " "):
            lines = list(group)
            stop = start + sum(line.sign != "+" for line in lines)
            if not is_context:
                edits.add(_Edit(start, stop, b"".join(line.content for line in lines if line.sign == "+")))
            start = stop
    return edits
