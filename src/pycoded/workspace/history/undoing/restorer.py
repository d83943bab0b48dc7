"""Plans the reversal of recorded turns, and carries a plan out as a recorded turn, so that it can be redone."""

import os
from collections.abc import Collection, Iterable, Sequence, Set
from itertools import groupby
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.wording import name_some
from pycoded.workspace import nofollow
from pycoded.workspace.databases import restore_in_place
from pycoded.workspace.disk import exact_node_at, kind_at, parents, parents_of_all, repository_top, with_parents
from pycoded.workspace.edit.changes import ChangeSet, FileChange
from pycoded.workspace.edit.writing.writer import check_changes, write_changes
from pycoded.workspace.history.added import has_any_head_moved
from pycoded.workspace.history.report import net_changes
from pycoded.workspace.history.steps import Moves, RecordedStep, RecordedTurn, Undo
from pycoded.workspace.history.undoing.git_index import relink_submodules
from pycoded.workspace.history.undoing.plan import Planner, UndoPlan
from pycoded.workspace.history.undoing.trails import rename_back, split_off_cleared
from pycoded.workspace.secrets import Secrets
from pycoded.workspace.workspace import Workspace

TRIES = 3  # a file may be saved between the plan and the write
_BEYOND_REACH = "Commits, and effects outside the project, are not undone."
_PRUNED = "The record of an old turn was dropped to save space, so its changes to files cannot be taken back."
_STILL_OPEN = "A command or a job is still running, so it may change more."


class Restorer:
    def __init__(self, workspace: Workspace) -> None:
        self._project = workspace.project
        self._recorder = self._project.recorder
        self._planner = Planner(self._project.inventory, self._recorder)
        self._root = workspace.root

    def plan(self, turn_ids: Collection[str], cancelled: Event, *, redone: Undo | None = None) -> UndoPlan:
        """To redo, give the id that `apply` returned, and as `redone` the undo."""
        self._recorder.catch_up()
        turns, steps = self._stored(turn_ids)
        originals = self._stored(redone.turns)[1] if redone else steps
        for (_, source), former in groupby(redone.former if redone else (), lambda each: (each.step, each.source)):
            originals.append(RecordedStep(source, "", "done", tuple(each.change for each in former)))
        planned, cleared = split_off_cleared(steps) if any(turn.is_restore for turn in turns) else (steps, [])
        late = tuple(FileChange(each.path, None, self._recorder.node_of(each.before)) for each in cleared)
        plan = replace(self._planner.plan(planned, cancelled), late=late)
        warnings = [*plan.warnings, *(limit for step in steps for limit in step.limits)]
        warnings += (_STILL_OPEN for step in originals if step.outcome == "open" and step.source != "tool")
        with self._recorder.journal() as journal:
            warnings += (_PRUNED for turn_id in turn_ids if journal.was_pruned(turn_id))
            elsewhere = has_any_head_moved(journal.store.connection, turn_ids, steps, self._root, self._project.git)
        head = self._project.git.head() if turns else None
        by_commands = {change.path for step in originals if step.source != "tool" for change in step.changes}
        return replace(
            plan,
            by_commands=plan.by_commands | by_commands,
            secret=secret_paths(self._project.secrets, originals, plan.changes),
            warnings=tuple(dict.fromkeys(warnings if redone else [*warnings, _BEYOND_REACH])),
            has_head_moved=elsewhere or any(turn.head != head for turn in turns),
        )

    def put_back(
        self, steps: Sequence[RecordedStep], label: str, *, spares_doubts: bool = False
    ) -> tuple[UndoPlan, str]:
        """Undo part of a turn with no preview. Return the plan as it was carried out, or else why it was not."""
        failure = ""
        self._recorder.catch_up()  # a running job's changes cannot be told apart once folders have moved
        try:
            for _ in range(TRIES):
                try:
                    plan = self._planner.plan(steps, Event())
                    checkpoint, plan = self.apply(plan, plan.doubts.keys() if spares_doubts else frozenset(), label)
                    return replace(plan, checkpoint=checkpoint), ""
                except (ToolError, OSError) as error:
                    failure = str(getattr(error, "strerror", None) or error).partition(". ")[0].rstrip(".")
            return UndoPlan(), failure
        finally:
            self._recorder.catch_up()

    def changes_of(self, turn_ids: Collection[str], cancelled: Event) -> UndoPlan:
        """What the turns changed, less the user's edits. Where the two overlap, the file is as recorded."""
        watched = (step for step in self._stored(turn_ids)[1] if step.outcome != "interrupted")
        steps = [replace(step, moves=(), git=()) for step in watched]
        plan, load = self._planner.plan(steps, cancelled), self._recorder.node_of
        changes = [FileChange(each.path, each.after, each.before) for each in plan.listed if each.path not in plan.left]
        for each in net_changes(change for step in steps for change in step.changes if change.path in plan.left):
            if not any(state and state.gap for state in (each.before, each.after)):
                changes.append(FileChange(each.path, load(each.before), load(each.after)))
        ordered = ChangeSet(tuple(sorted(changes, key=lambda change: change.path)))
        secret = secret_paths(self._project.secrets, steps, plan.changes)
        return replace(plan, changes=ordered, secret=secret)

    def apply(self, plan: UndoPlan, deselected: Set[str], label: str) -> tuple[str, UndoPlan]:
        """Return the id under which what was replaced is kept, and the plan as it was carried out."""
        plan = self._planner.without(plan, deselected) if deselected else plan
        if plan.is_empty:
            return "", plan
        if stale := [each.path for each in plan.changes if exact_node_at(self._root, each.path) != each.before]:
            raise ToolError(f"{name_some(stale)} changed after the preview, so nothing was done. Ask again.")
        turn = RecordedTurn.restoring(label)
        holders = parents_of_all(rename.location for rename in plan.renames)
        emptied = {change.path for change in plan.changes if change.path in holders and not change.after}
        self._write(turn, [change for change in plan.changes if change.path not in emptied], plan)
        left = {**plan.left, **self._restore_git(turn, plan)}
        left |= self._rename(turn, plan, emptied)
        taken = {change.path for change in plan.late if kind_at(f"{self._root}/{change.path}")}
        late = tuple(each for each in plan.late if taken.isdisjoint(with_parents(each.path)))
        self._write(turn, late, plan)
        left |= {change.path: "something is in the way" for change in plan.late if change.path in taken}
        return turn.id, replace(plan, left=left, late=late)

    def _write(self, turn: RecordedTurn, changes: Sequence[FileChange], plan: UndoPlan) -> None:
        if not changes:
            return
        databases = [change for change in changes if change.path in plan.open_databases]
        files = ChangeSet(tuple(change for change in changes if change.path not in plan.open_databases))
        # A command may have made a hard link, and writing through it would then change another file.
        check_changes(self._root, files, unlinked=plan.by_commands, is_restoring=True)

        def write() -> None:
            for change in databases:
                assert change.after
                restore_in_place(self._root / change.path, change.after.pieces(), self._project.sandbox.paused)
            write_changes(self._root, files, unlinked=plan.by_commands, is_restoring=True)

        self._recorder.write(turn, ChangeSet(tuple(changes)), write, lambda step: None)

    def _restore_git(self, turn: RecordedTurn, plan: UndoPlan) -> dict[str, str]:
        """Return what could not be done. The files are back by now, so that does not fail the undo."""

        def is_spared(location: Path) -> bool:
            path = os.path.relpath(location, self._root)
            return path in plan.left or any(f"{folder}/" in plan.left for folder in parents(path))

        problems = {}
        with self._recorder.noting_git(turn, (undo.repository for undo in plan.git)):
            for undo in plan.git:
                try:
                    with self._project.sandbox.paused():
                        if any(top in undo.repository.top.parents for top in self._project.shell.writable):
                            undo.repository.check_place()
                        undo.carry_out(is_spared)
                except ToolError as error:
                    problems[os.path.relpath(undo.repository.top / ".git", self._root)] = str(error).splitlines()[0]
        return problems

    def _rename(self, turn: RecordedTurn, plan: UndoPlan, emptied: Set[str]) -> dict[str, str]:
        """Return the folders that could not go back. `emptied` are folders that were made only to move into."""
        made, problems = Moves(), {}
        try:
            for rename in reversed(plan.renames):
                if move := rename_back(self._root, rename.move):
                    made.add(move)
                else:
                    problems[rename.key] = f"something is in the way at {os.fsdecode(rename.move.source)}"
        finally:
            self._recorder.note(turn, RecordedStep("tool", "", "done", moves=tuple(made)))
        moved = [Path(os.path.normpath(self._root / os.fsdecode(move.destination))) for move in made]
        for top in filter(None, {repository_top(folder.parent) for folder in moved}):
            with self._project.sandbox.paused():
                relink_submodules(self._project.inventory.repository(top), moved, self._project.inventory.repository)
        folders = {made.now(path) for path in emptied}
        removable: set[str] = set()
        for path in sorted(folders, reverse=True):
            location = f"{self._root}/{path}"
            if kind_at(location) == "directory" and all(f"{path}/{n}" in removable for n in nofollow.listdir(location)):
                removable.add(path)
        self._write(turn, [FileChange(path, exact_node_at(self._root, path), None) for path in sorted(removable)], plan)
        return problems

    def _stored(self, turn_ids: Collection[str]) -> tuple[list[RecordedTurn], list[RecordedStep]]:
        wanted = set(turn_ids)
        with self._recorder.journal() as journal:
            turns = [turn for turn in journal.turns() if turn.id in wanted]
            return turns, [step for turn in turns for step in journal.steps(turn.id)]


def secret_paths(secrets: Secrets, steps: Sequence[RecordedStep], planned: Iterable[FileChange] = ()) -> set[str]:
    """A secret file that was moved or copied is no less secret."""
    paths = {change.path for step in steps for change in step.changes} | {change.path for change in planned}
    secret = set(filter(secrets.has_secret_name, paths))
    contents: set[str | None] = set()
    for step in steps:
        states = (state for each in step.changes if each.path in secret for state in (each.before, each.after))
        contents.update(state.sha256 for state in states if state and state.sha256 and state.size)
        secret.update(each.path for each in step.changes if each.after and each.after.sha256 in contents)
    return secret
