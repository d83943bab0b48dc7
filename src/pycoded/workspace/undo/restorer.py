"""Plans the reversal of recorded turns, and carries a plan out behind a checkpoint of its own."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from threading import Event

from pycoded.errors import ToolError
from pycoded.workspace.changes import ChangeSet, FileChange
from pycoded.workspace.checkpoints.report import name_some, net_changes
from pycoded.workspace.checkpoints.steps import Step, Turn
from pycoded.workspace.undo.moves import Moves, moved_in
from pycoded.workspace.undo.plan import Plan, current_node, plan_for
from pycoded.workspace.undo.reverting import node_of
from pycoded.workspace.workspace import Workspace
from pycoded.workspace.writing import check_changes, write_changes

_BEYOND_REACH = "Effects outside the project, in .git or in ignored folders are not undone."
_PRUNED = "The record of an old turn was dropped to save space, so its changes to files cannot be taken back."
_STILL_OPEN = "A command is still running, or its end was never seen, so its changes are not known."


class Restorer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._record = workspace.record
        self._root = workspace.root

    def plan(self, turn_ids: Collection[str], cancelled: Event, *, redone: Collection[str] = ()) -> Plan:
        """To redo, give the id that `apply` returned, and as `redone` the turns that it took back."""
        turns = self._stored(turn_ids)
        steps = self._steps(turns)
        originals = self._steps(self._stored(redone)) if redone else steps
        commands = [step for step in originals if step.source == "command"]
        warnings = [limit for step in steps for limit in step.limits]
        warnings += [_STILL_OPEN for step in commands if step.outcome == "open"]
        paths = {change.path for step in originals for change in step.changes}
        secret = set(filter(self._workspace.secrets.is_secret, paths))
        head = self._workspace.git.head() if turns else None
        warnings += [_PRUNED] * self._record.was_pruned(turn_ids)
        plan = plan_for(steps, self._root, self._record.content, cancelled)
        return replace(
            plan,
            only_copies={change.path for change in plan.changes if not change.after}.intersection(moved_in(steps)),
            by_commands={change.path for step in commands for change in step.changes},
            secret=secret.union(Moves(originals).destinations(secret)),
            warnings=tuple(dict.fromkeys(warnings if redone else [*warnings, _BEYOND_REACH])),
            has_head_moved=any(turn.head != head for turn in turns),
        )

    def changes_of(self, turn_ids: Collection[str], cancelled: Event) -> Plan:
        """What the turns changed, less the user's edits. A file where the two cannot be parted is as recorded."""
        plan, load = self.plan(turn_ids, cancelled), self._record.content
        changes = [FileChange(each.path, each.after, each.before) for each in plan.listed if each.path not in plan.left]
        steps = self._steps(self._stored(turn_ids))
        for each in net_changes(change for step in steps for change in step.changes if change.path in plan.left):
            if not any(state and state.gap for state in (each.before, each.after)):
                changes.append(FileChange(each.path, node_of(each.before, load), node_of(each.after, load)))
        return Plan(ChangeSet(tuple(sorted(changes, key=lambda change: change.path))), plan.left, secret=plan.secret)

    def apply(self, plan: Plan) -> str:
        """Return the id under which what was replaced is kept; a plan for that id brings it back."""
        if stale := [each.path for each in plan.changes if current_node(self._root, each.path) != each.before]:
            raise ToolError(f"{name_some(stale)} changed after the preview, so nothing was done. Ask again.")
        # A command may have made the hard link, and writing through it would then change another file.
        check_changes(self._root, plan.changes, parted=plan.by_commands, is_restoring=True)
        write = partial(write_changes, self._root, plan.changes, parted=plan.by_commands, is_restoring=True)
        return self._record.write_restoring(plan.changes, write)

    def _stored(self, turn_ids: Collection[str]) -> list[Turn]:
        wanted = set(turn_ids)
        return [turn for turn in self._record.turns(with_restores=True) if turn.id in wanted]

    def _steps(self, turns: list[Turn]) -> list[Step]:
        return [step for turn in turns for step in self._record.steps_of(turn.id)]
