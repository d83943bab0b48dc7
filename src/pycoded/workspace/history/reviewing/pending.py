"""Changes that are on disk and await review, and how the user's decision on them is carried out.

What is rejected is undone, so all that this replaces is kept. The commands' own steps are then rewritten to hold only
what stands, which is what a later undo, diff or report must go by.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Set

from msgspec.structs import replace

from pycoded.workspace.disk import kind_at, parents_of_all, with_parents
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.history.journal import MarkedStep
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.history.reviewing.aside import Aside
from pycoded.workspace.history.reviewing.findings import Findings
from pycoded.workspace.history.steps import Move, Moves, PathState, RecordedStep, Settled
from pycoded.workspace.history.undoing.restorer import Restorer
from pycoded.workspace.workspace import Workspace


def pending_under(
    workspace: Workspace, marks: Set[str], skipped_turns: Set[str], *, looks_again: bool, has_waited: bool
) -> list["Pending"]:
    """One for each turn, oldest first. What must not stay in the project meanwhile is set aside."""
    recorder, by_turn = workspace.project.recorder, dict[str, list[MarkedStep]]()
    if looks_again:
        recorder.catch_up()
    with recorder.journal() as journal:
        for step in journal.marked_steps(marks):
            by_turn.setdefault(step.turn, []).append(step)
    found = []
    for steps in (steps for turn, steps in by_turn.items() if turn not in skipped_turns):
        findings = Findings(workspace.project, steps)
        (aside := Aside(workspace.project, findings)).take()
        if has_waited and (undone := findings.undone_since(aside.tops)):
            findings = Findings(workspace.project, steps, undone)
        found.append(Pending(workspace, findings, aside))
    return found


def remove_unused(workspace: Workspace, marks: Iterable[ReviewMark]) -> None:
    """Those under which nothing runs, and nothing awaits review."""
    with workspace.project.recorder.journal() as journal:
        used = {name for names in journal.marks().values() for name in names}
    for mark in marks:
        if mark.name not in used:
            mark.remove()


class Pending:
    def __init__(self, workspace: Workspace, found: Findings, aside: Aside) -> None:
        self.found = found
        self.aside = aside
        self.turn = found.steps[0].turn
        self.marks = {mark for step in found.steps for mark in step.marks}
        self.put_back: set[str] = set()  # wholly
        self._workspace = workspace
        self._recorder = workspace.project.recorder

    def close(self) -> None:
        """Its steps then count as reviewed."""
        with self._recorder.journal() as journal:
            journal.unmark(step.id for step in self.found.steps)

    def carry_out(self, shown: ChangeSet, accepted: ChangeSet) -> Settled:
        """Call it only once."""
        found, standing = self.found, {change.path: change for change in accepted}
        problems = self.aside.bring_back(standing.keys())
        stuck = {path: problems[each] for path in standing for each in with_parents(path) if each in problems}
        wanted: dict[str, PathState | None] = {}
        for change in shown:
            if change.path not in standing:
                wanted[change.path] = found.changed[change.path].before
            elif standing[change.path] != change:
                wanted[change.path] = self._recorder.keep(standing[change.path].after)
        if not wanted:
            return Settled(left=stuck)
        moves = self._moves_to_undo(wanted.keys() - standing.keys())
        label = f"Put back: {found.steps[-1].step.label}"
        plan, failure = Restorer(self._workspace).put_back([self._step(wanted, moves)], label)
        undone_moves = [rename.move for rename in plan.renames if rename.key not in plan.left]
        back = Moves(Move(move.destination, move.source, move.inode) for move in reversed(undone_moves))
        reasons = {back.now(path.rstrip("/")): reason for path, reason in plan.left.items()}
        # The disk has the last word on what the model is told.
        files = (path for path in found.files_among(wanted) if path not in plan.open_databases)
        differing = [path for path in files if not found.is_on_disk(path, wanted[path])]
        left = {path: reason for path in differing if (reason := failure or reasons.get(path))}
        undone = {path: state for path, state in wanted.items() if path not in left}
        undone = {path: state for path, state in undone.items() if state or path not in parents_of_all(left)}
        self._rewrite_steps(undone, undone_moves)
        self.put_back = undone.keys() - standing.keys()
        for path in wanted:
            self._workspace.ledger.settle(path, None)
        return Settled(
            tuple(replace(found.net[path], before=found.net[path].after, after=undone[path]) for path in undone),
            stuck | left,
            {path for path in differing if path not in left and not _has_gap(wanted[path])},
            {top: str(self.aside.place_of(top)) for top in self.aside.tops if _has_gap(found.net[top].after)},
        )

    def _moves_to_undo(self, rejected: Set[str]) -> list[Move]:
        """A folder goes back whole, with its dependencies and its `.git`, only if nothing in it is to stay."""
        found, moves = self.found, list(self.found.moves)
        staying = {each for path in found.changed.keys() - rejected for each in with_parents(path)} if moves else set()
        ends = [(os.fsdecode(move.source), os.fsdecode(move.destination)) for move in moves]
        if all(map(staying.isdisjoint, ends)):
            return moves
        # A folder that moved twice is at neither end of one move, and must not stop halfway.
        return [
            move for move, pair in zip(moves, ends, strict=True) if staying.isdisjoint(pair) and rejected >= {*pair}
        ]

    def _step(self, wanted: Mapping[str, PathState | None], moves: Collection[Move]) -> RecordedStep:
        """A step whose undoing leads to `wanted`."""
        root, found, changes = self._workspace.root, self.found, []
        absent = {top for top in self.aside.tops if not kind_at(f"{root}/{top}")}
        for path, change in found.net.items():
            if path in wanted:
                after = change.after if absent.isdisjoint(with_parents(path)) else None
                changes.append(replace(change, before=wanted[path], after=after))
            elif moves and change.before == change.after:
                changes.append(change)
        return RecordedStep("command", "", "done", tuple(changes), moves=tuple(moves))

    def _rewrite_steps(self, undone: Mapping[str, PathState | None], moves: Collection[Move]) -> None:
        net, gone = self.found.net, set(moves)
        partly = {path: replace(net[path], after=state) for path, state in undone.items() if state != net[path].before}
        with self._recorder.journal() as journal:
            for marked in reversed(self.found.steps):
                changes = [
                    replace(partly.pop(each.path), is_shared=each.is_shared) if each.path in partly else each
                    for each in marked.step.changes
                    if each.path in partly or each.path not in undone
                ]
                kept = tuple(move for move in marked.step.moves if move not in gone)
                journal.rewrite_step(marked.id, replace(marked.step, changes=tuple(changes), moves=kept))


def _has_gap(state: PathState | None) -> bool:
    return bool(state and state.gap)
