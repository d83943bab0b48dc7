"""What one path becomes when its recorded changes are taken back from what is there now."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from pycoded.workspace.changes import Node
from pycoded.workspace.databases import hold_the_same
from pycoded.workspace.diff import diff_hunks
from pycoded.workspace.history.steps import WHY_NOT_KEPT, Change, State, runs_of

Load = Callable[[State | None], Node | None]


class Obstacle(Exception):
    """Why a change cannot be taken back."""


class _Edit(NamedTuple):
    start: int  # 0-based lines of the base
    stop: int
    content: bytes


def reverted(current: Node | None, changes: Sequence[Change], load: Load) -> tuple[Node | None, str]:
    """Go back as far as is safe. With the result comes the reason for stopping short, if any."""
    for run in reversed(runs_of(changes)):
        try:
            current = _before(run, current, load)
        except Obstacle as obstacle:
            return current, str(obstacle)
    return current, ""


def _before(run: Change, current: Node | None, load: Load) -> Node | None:
    if run.before is None and current is None:
        return None
    if gap := (run.before and run.before.gap) or (run.after and run.after.gap):
        raise Obstacle(f"{WHY_NOT_KEPT[gap]}, so no copy was kept")
    before, after = load(run.before), load(run.after)
    if after and current and after.mode is None:  # the step was cut short before the umask had its say
        after = replace(after, mode=current.mode)
    if current in (after, before) or (current and after and hold_the_same(current, after)):
        return before
    if current is None:
        raise Obstacle("deleted since")
    if not (before and after and before.kind == after.kind == current.kind != "link"):
        raise Obstacle("changed since" if after else "made again since")
    if any(node.large or 0 in node.content for node in (before, after, current)):
        raise Obstacle("changed since")
    if (content := merge(after.content, current.content, before.content)) is None:
        raise Obstacle("a later edit overlaps")
    return Node(current.kind, content, before.mode if current.mode == after.mode else current.mode)


def merge(base: bytes, current: bytes, wanted: bytes) -> bytes | None:
    """Make in `current` the edits that lead from `base` to `wanted`, and change no other byte. None on an overlap."""
    if current in (base, wanted):
        return wanted
    if wanted == base:
        return current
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
