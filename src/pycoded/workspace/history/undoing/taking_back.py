"""Takes back some files and hunks of what turns changed, and rewrites their steps to hold only what stands.

A later undo or diff could instead take the gaps for edits of the user's, but those would overlap the turns' own.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set

from msgspec.structs import replace

from pycoded.wording import name_some
from pycoded.workspace.disk import parents_of_all
from pycoded.workspace.edit.changes import FileChange, Node
from pycoded.workspace.edit.selection import ChangePart
from pycoded.workspace.history.journal import Journal
from pycoded.workspace.history.steps import FormerChange, PathChange, RecordedStep, Settled, Undo, runs_of
from pycoded.workspace.history.undoing.plan import UndoPlan, edits_between, reverted
from pycoded.workspace.history.undoing.restorer import Restorer
from pycoded.workspace.workspace import Workspace

_ENTANGLED = "its diff holds an edit of the user's"
Trail = dict[str, dict[int, PathChange]]  # one path's changes, by turn and by step, oldest first


class TakingBack:
    """`made` is what `Restorer.changes_of` gave for these turns. Use it once."""

    def __init__(self, workspace: Workspace, turn_ids: Collection[str], made: UndoPlan) -> None:
        self.checkpoint = ""  # this and the next are what a redo needs
        self.former: list[FormerChange] = []
        self._workspace = workspace
        self._recorder = workspace.project.recorder
        self._made = made
        self._changes = {change.path: change for change in made.changes}
        self._steps: dict[int, RecordedStep] = {}
        self._trails: dict[str, Trail] = {}
        with self._recorder.journal() as journal:
            for turn in (turn.id for turn in journal.turns() if turn.id in turn_ids):
                for step_id, step in journal.steps_by_id(turn).items():
                    self._steps[step_id] = step
                    for change in step.changes if step.outcome != "interrupted" else ():
                        self._trails.setdefault(change.path, {}).setdefault(turn, {})[step_id] = change

    def carry_out(self, wanted: Mapping[str, Node | None], rejected: Set[ChangePart], label: str) -> Settled:
        """`wanted` is each file as its change would have left it without the `rejected` parts."""
        left = self._entangled(wanted)
        wanted = {path: node for path, node in wanted.items() if path not in left}
        folders = parents_of_all(wanted) - self._changes.keys()
        plan, failure = Restorer(self._workspace).put_back(self._as_steps(wanted, folders), label, spares_doubts=True)
        self.checkpoint = plan.checkpoint
        left |= {path: reason for path in wanted if (reason := failure or plan.left.get(path))}
        done = {path: node for path, node in wanted.items() if path not in left}
        self._rewrite_steps(done, rejected, [change.path for change in plan.changes if change.path in folders])
        for path in done:
            self._workspace.ledger.settle(path, None)
        edited = {each.path for each in plan.changes if each.path in done and each.after != done[each.path]}
        return Settled(left=left, edited=edited)

    def _recorded(self, path: str) -> list[PathChange]:
        return [change for steps in self._trails.get(path, {}).values() for change in steps.values()]

    def _entangled(self, paths: Collection[str]) -> dict[str, str]:
        """A diff that is drawn as recorded includes what the user did between the steps, which must stay."""
        left = {path: _ENTANGLED for path in paths if path in self._made.left and runs_of(self._recorded(path))[1:]}
        if gone := [path for path in left if not self._changes[path].after]:
            new = (path for path in paths if not self._changes[path].before)
            return dict.fromkeys(new, f"perhaps the only copy of {name_some(gone)}") | left
        return left

    def _as_steps(self, wanted: Mapping[str, Node | None], folders: Collection[str]) -> list[RecordedStep]:
        """Steps whose undoing leads to `wanted`. The folders that came or went with those files follow if they can."""
        keep, by_commands = self._recorder.keep, self._made.by_commands
        changes = [PathChange(path, keep(node), keep(self._changes[path].after)) for path, node in wanted.items()]
        for run in (run for folder in folders for run in runs_of(self._recorded(folder))):
            if (state := run.before or run.after) and state.kind == "directory" and not (run.before and run.after):
                changes.append(run)
        return [
            RecordedStep("tool", "", "done", tuple(each for each in changes if each.path not in by_commands)),
            RecordedStep("command", "", "done", tuple(each for each in changes if each.path in by_commands)),
        ]

    def _rewrite_steps(
        self, done: Mapping[str, Node | None], rejected: Set[ChangePart], folders: Sequence[str]
    ) -> None:
        standing: dict[int, list[PathChange]] = {
            step_id: []
            for path in (*done, *folders)
            for steps in self._trails.get(path, {}).values()
            for step_id in steps
        }
        for path, node in done.items():
            made = self._changes[path]
            if node and made.after and (node.kind, node.mode) == ("file", made.after.mode) and made.hunks:
                gone = [h.old for n, h in enumerate(made.hunks) if node == made.before or (path, n) in rejected]
                for step_id, change in self._shared_out(made, node, gone):
                    standing[step_id].append(change)
        replaced = {*done, *folders}
        with self._recorder.journal() as journal:
            for step_id, changes in sorted(standing.items()):
                step = self._steps[step_id]
                self.former += (FormerChange.of(step_id, step.source, it) for it in step.changes if it.path in replaced)
                others = (change for change in step.changes if change.path not in replaced)
                journal.rewrite_step(step_id, replace(step, changes=(*others, *changes)))

    def _shared_out(self, made: FileChange, standing: Node, gone: Sequence[range]) -> Iterator[tuple[int, PathChange]]:
        """What stands of a file's change, as one change for each turn that had a part in it."""
        assert made.before and made.after
        keep, turns = self._recorder.keep, list(self._trails.get(made.path, {}).values())
        whole: Node | None = made.after  # as the turns so far left it, with the user's edits
        after = keep(standing)
        for steps in reversed(turns):
            whole, _ = reverted(whole, list(steps.values()), self._recorder.node_of)
            before = keep(made.before if steps is turns[0] else _without(gone, made.before, whole))
            if before != after:
                yield max(steps), replace(steps[max(steps)], before=before, after=after)
            after = before


def reinstate(journal: Journal, undo: Undo, left: Collection[str]) -> None:
    """After the redo of a take-back, give the steps their changes again, except to the paths that were `left`."""
    former: dict[int, dict[str, PathChange]] = {}
    for each in undo.former:
        if (change := each.change).path not in left:
            former.setdefault(each.step, {})[change.path] = change
    for turn in undo.turns if former else ():
        for step_id, step in journal.steps_by_id(turn).items():
            if step_id in former:
                changes = {change.path: change for change in step.changes} | former[step_id]
                journal.rewrite_step(step_id, replace(step, changes=tuple(changes.values())))


def _without(gone: Sequence[range], original: Node, version: Node | None) -> Node | None:
    """An earlier version of the file, less its edits to those lines of the original."""
    if not (version and version.kind == "file" and not version.large):
        return version
    lines = original.content.splitlines(keepends=True)
    for edit in sorted(edits_between(original.content, version.content), reverse=True):
        if not any(edit.start <= hunk.stop and edit.stop >= hunk.start for hunk in gone):
            lines[edit.start : edit.stop] = [edit.content]
    return replace(version, content=b"".join(lines))
