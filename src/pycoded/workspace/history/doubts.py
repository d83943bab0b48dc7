"""Which parts of an undo start unticked: what may not be the agent's work, and what may be the last copy of something.

It judges by what the steps removed and the store did not keep, never by a command's words.
"""

import os
from collections.abc import Iterable, Mapping, Sequence, Set

from pycoded.workspace.databases import is_database
from pycoded.workspace.edit.changes import FileChange, Node
from pycoded.workspace.history.moves import Traced, Trails
from pycoded.workspace.history.report import name_some
from pycoded.workspace.history.steps import PathChange

AFTER_A_KILL = "pycoded was stopped during a command, so this may be a later change of yours"
DURING_A_JOB = "changed while a background job ran, perhaps by you"
BESIDE_ANOTHER = "changed while a background job or another pycoded ran, perhaps by that"
BROUGHT_IN = "brought in from where no checkpoint looks, so perhaps the only copy"


def doubts_about(
    trails: Trails, changes: Sequence[FileChange], left: Set[str], *, has_lost_stash: bool
) -> dict[str, str]:
    """The reason for each doubtful path, or key of a rename."""
    doubts = {}
    steps = {id(rename.step): rename.step for rename in trails.renames}
    shared = {key: {each.path for each in step.changes if each.is_shared} for key, step in steps.items()}
    for rename in trails.renames:
        destination = os.fsdecode(rename.move.destination)
        landing = PathChange(destination, None, None, is_shared=destination in shared[id(rename.step)])
        if reason := _authors_doubt([Traced(landing, rename.step)]):
            doubts[rename.key] = reason
    planned = [(change, trails.by_path.get(change.path, [])) for change in changes]
    doubts |= {change.path: reason for change, trail in planned if (reason := _authors_doubt(trail))}
    losses = _Losses(trails.by_path, left | doubts.keys(), has_lost_stash)
    last_copies = {}
    for change, trail in planned:
        if change.path not in doubts and change.before and change.before.kind == "file" and change.before.size:
            if any(each.change.is_brought_in for each in trail):
                last_copies[change] = BROUGHT_IN
            elif losses.may_be_in(change.before, change.after, trail):
                last_copies[change] = f"perhaps the only copy of {losses.names}"
    if last_copies:
        restored = {change.after for change in changes if change.path not in doubts and change not in last_copies}
        doubts |= {change.path: reason for change, reason in last_copies.items() if change.before not in restored}
    return doubts


def _authors_doubt(trail: Iterable[Traced]) -> str:
    for change, step in trail:
        if step.outcome == "interrupted":
            return DURING_A_JOB if step.source == "job" else AFTER_A_KILL
        if change.is_shared:
            return BESIDE_ANOTHER
    return ""


class _Losses:
    """What the steps took away and the undo does not put back."""

    def __init__(self, trails: Mapping[str, Sequence[Traced]], staying: Set[str], has_lost_stash: bool) -> None:
        lost: dict[str, None] = dict.fromkeys(["a stash"] if has_lost_stash else [])
        self._contents: set[str | None] = set()
        self._step_ids: set[int] = set()
        self._smallest_file = 0 if has_lost_stash else float("inf")
        for path in sorted(staying):
            for change, step in trails.get(path, ()):
                before = change.before
                if not before or not (before.gap or before.size) or (before.kind == "link"):
                    continue
                self._contents.add(before.sha256)
                if before.gap or not change.after:
                    lost[path] = None
                    self._step_ids.add(id(step))
                    if before.kind == "file":
                        self._smallest_file = min(self._smallest_file, before.size)
        self._contents.discard(None)
        self._is_any_lost = bool(lost)
        self.names = name_some(list(lost)) or "a file that cannot go back"

    def may_be_in(self, current: Node, wanted: Node | None, trail: Sequence[Traced]) -> bool:
        if any(change.after and change.after.sha256 in self._contents for change, _ in trail):
            return True
        # A file tool takes content only from its own step. A command may take it from anywhere, in any form.
        if not self._is_any_lost or not any(step.source != "tool" or id(step) in self._step_ids for _, step in trail):
            return False
        if wanted and current.size <= wanted.size and is_database(current) and is_database(wanted):
            return False
        is_text_edit = wanted is not None and not current.large and 0 not in current.content
        return not is_text_edit or current.size >= self._smallest_file
