"""What taking back some steps would do to the project as it is now. Nothing here writes."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from threading import Event
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.workspace import nofollow
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.databases import hold_the_same, is_database, open_files, side_files_of
from pycoded.workspace.disk import exact_node_at, kind_at, parents, parents_of_all
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node, is_directory
from pycoded.workspace.edit.diffs import diff_hunks
from pycoded.workspace.history.recording.recorder import Recorder
from pycoded.workspace.history.steps import WHY_NOT_KEPT, GitChange, PathChange, PathState, RecordedStep, runs_of
from pycoded.workspace.history.undoing.git_index import GitUndo, plan_git_undo
from pycoded.workspace.history.undoing.trails import Rename, Traced, Trails, doubts_about, without_moves
from pycoded.workspace.inventory import Inventory
from pycoded.workspace.paths.pipeline import check_writable

Load = Callable[[PathState | None], Node | None]
_OPEN_DATABASE = "a program has this database open, or did not close it"
HOLDS_OTHERS = "the folder holds other files"


class Obstacle(Exception):
    """Why a change cannot be taken back."""


class LineEdit(NamedTuple):
    start: int  # 0-based lines of the base
    stop: int
    content: bytes


def reverted(current: Node | None, changes: Sequence[PathChange], load: Load) -> tuple[Node | None, str]:
    """Go back as far as is safe. With the result comes the reason for stopping short, if any."""
    for run in reversed(runs_of(changes)):
        try:
            current = _before(run, current, load)
        except Obstacle as obstacle:
            return current, str(obstacle)
    return current, ""


def _before(run: PathChange, current: Node | None, load: Load) -> Node | None:
    if run.before is None and current is None:
        return None
    if gap := (run.before and run.before.gap) or (run.after and run.after.gap):
        raise Obstacle(f"{WHY_NOT_KEPT[gap]}, so no copy was kept")
    before, after = load(run.before), load(run.after)
    if after and current and after.mode is None:  # the step was cut short before the new file's mode was recorded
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
    made = edits_between(base, current)
    missing = edits_between(base, wanted) - made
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


def edits_between(base: bytes, other: bytes) -> set[LineEdit]:
    edits = set()
    for hunk in diff_hunks(base, other):
        start = hunk.old.start
        for is_context, group in groupby(hunk.lines, lambda line: line.sign == " "):
            lines = list(group)
            stop = start + sum(line.sign != "+" for line in lines)
            if not is_context:
                edits.add(LineEdit(start, stop, b"".join(line.content for line in lines if line.sign == "+")))
            start = stop
    return edits


class UndoPlan(Struct, frozen=True):
    """Paths are those that files have now. The renames are taken back last, the latest first."""

    changes: ChangeSet = field(default_factory=ChangeSet)
    renames: tuple[Rename, ...] = ()
    late: tuple[FileChange, ...] = ()  # what a redo makes last, in the places that its renames have left
    git: tuple[GitUndo, ...] = ()
    left: Mapping[str, str] = field(default_factory=dict)  # the paths that are left alone, each with the reason
    doubts: Mapping[str, str] = field(default_factory=dict)  # why each of these starts unticked
    by_commands: Set[str] = frozenset()  # paths that changed while a command ran, perhaps by the user's hand
    open_databases: Set[str] = frozenset()  # to be restored through SQLite
    secret: Set[str] = frozenset()  # secret files, and the paths that they were moved to
    data: Set[str] = frozenset()
    warnings: tuple[str, ...] = ()
    has_head_moved: bool = False
    checkpoint: str = ""  # once it has been put back, the id of the turn that holds what it replaced

    @property
    def listed(self) -> list[FileChange]:
        """Without the folders that come and go with what they hold."""
        holders = parents_of_all([*(change.path for change in self.changes), *(each.location for each in self.renames)])
        return [each for each in self.changes if each.path not in holders or (each.before and each.after)]

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.renames or any(each.wanted or each.stashes for each in self.git))


class Planner:
    def __init__(self, inventory: Inventory, recorder: Recorder) -> None:
        self._root = inventory.root
        self._inventory = inventory
        self._recorder = recorder

    def plan(self, steps: Sequence[RecordedStep], cancelled: Event) -> UndoPlan:
        while True:
            trails = Trails(steps)
            plan = self._plan_files(trails, cancelled)
            if not (blocked := trails.blocked(self._root, {change.path: change for change in plan.changes})):
                break
            steps = without_moves(steps, blocked)
        git = self._plan_git(steps, trails, plan.changes)
        has_lost_stash = any(each.has_lost_stash for each in git)
        by_commands = {path for path, trail in trails.by_path.items() if any(s.source != "tool" for _, s in trail)}
        return replace(
            plan,
            git=git,
            doubts=doubts_about(trails, plan.listed, plan.left.keys(), has_lost_stash=has_lost_stash),
            by_commands=by_commands | {rename.key for rename in plan.renames if rename.step.source != "tool"},
            data={path for path, trail in trails.by_path.items() if all(change.is_data for change, _ in trail)},
            warnings=tuple(warning for each in git for warning in each.warnings),
        )

    def without(self, plan: UndoPlan, keys: Set[str]) -> UndoPlan:
        """Leave out some paths and renames, and the folders that only they needed."""
        renames = tuple(rename for rename in plan.renames if rename.key not in keys)
        wanted = {change.path for change in plan.listed} - keys
        wanted |= parents_of_all([*wanted, *(rename.location for rename in renames)]) - keys
        left = {**plan.left, **{key: plan.doubts.get(key, "deselected") for key in keys}}
        kept = [change for change in plan.changes if change.path in wanted]
        return self._fitted(replace(plan, left=left, renames=renames), kept)

    def _plan_files(self, trails: Trails, cancelled: Event) -> UndoPlan:
        changes, left = [], {}
        for path, trail in trails.by_path.items():
            stop_if(cancelled)
            try:
                check_writable(path.removesuffix(".git") or "git")  # a submodule's `.git` is a file, which can go back
                current = exact_node_at(self._root, path)
            except (ToolError, OSError) as error:
                reason = str(getattr(error, "strerror", error))
                left[path] = reason.removeprefix(f"{path} ").removeprefix("is ").partition(". ")[0].rstrip(".")
                continue
            target, obstacle = self._reverted(current, trail)
            if target != current:
                changes.append(FileChange(path, current, target))
            if obstacle:
                left[path] = obstacle if target == current else f"taken back only in part: {obstacle}"
        removed = {f"{self._root}/{change.path}" for change in changes if not change.after}
        held = cache(open_files)
        in_use = [change for change in changes if self._is_open_database(change, removed, held)]
        restorable = {change.path for change in in_use if is_database(change.before) and is_database(change.after)}
        left |= {change.path: _OPEN_DATABASE for change in in_use if change.path not in restorable}
        unsafe = {change.path for change in in_use} - restorable
        plan = UndoPlan(renames=tuple(trails.renames), left=left, open_databases=restorable)
        return self._fitted(plan, [change for change in changes if change.path not in unsafe])

    def _reverted(self, current: Node | None, trail: Sequence[Traced]) -> tuple[Node | None, str]:
        """If the agent surely changed this file, changes to it in interrupted steps are taken for the user's."""
        watched = [change for change, step in trail if step.outcome != "interrupted"]
        return reverted(current, watched or [change for change, _ in trail], self._recorder.node_of)

    def _is_open_database(self, change: FileChange, removed: Set[str], held: Callable[[], Set[str]]) -> bool:
        location = f"{self._root}/{change.path}"
        if is_database(change.before):
            # Side files also give away a program that cannot be seen from here, such as one in a container.
            return bool(side_files_of(location)) or location in held()
        # SQLite would apply a log that stays behind to whatever database takes this name.
        return is_database(change.after) and not set(side_files_of(location)) <= removed

    def _plan_git(self, steps: Sequence[RecordedStep], trails: Trails, files: ChangeSet) -> tuple[GitUndo, ...]:
        by_top: dict[Path, list[GitChange]] = {}
        for step, moves_so_far in zip(steps, trails.ends, strict=True):
            for change in step.git:
                top = self._root / trails.moves.now(os.fsdecode(change.top), moves_so_far)
                by_top.setdefault(Path(os.path.normpath(top)), []).append(change)
        undos = []
        for top, changes in by_top.items():
            repository = self._inventory.repository(top)
            if repository.directory.is_dir() and kind_at(str(top)) == "directory":  # git would follow a link
                undone = {os.fsencode(os.path.relpath(self._root / change.path, top)) for change in files}
                undos.append(
                    plan_git_undo(repository, self._recorder.git_watcher.state_of(repository), changes, undone)
                )
        return tuple(undos)

    def _fitted(self, plan: UndoPlan, changes: Sequence[FileChange]) -> UndoPlan:
        """Keep the changes that leave a valid tree: no folder goes with something in it, nothing lands under a file."""
        kept, left = {change.path: change for change in changes}, dict(plan.left)
        leaving = {rename.location for rename in plan.renames}
        # A folder that holds a renamed one is removed only after the renames, so restored files may use it meanwhile.
        holders = {path for path in parents_of_all(leaving) if path in kept and not kept[path].after}
        needed = parents_of_all(change.path for change in changes if change.after) - holders
        only_rebuildable: set[str] = set()
        for path in sorted(kept, reverse=True):
            change = kept[path]
            if not is_directory(change.before) or is_directory(change.after):
                continue
            staying = self._staying_in(path, kept, frozenset() if change.after else leaving)
            if path in needed or staying:
                del kept[path]
                if not change.after and path not in needed and self._are_rebuildable(path, staying - only_rebuildable):
                    only_rebuildable.add(path)
                else:
                    left[path] = HOLDS_OTHERS
        for path in sorted(path for path, change in kept.items() if change.after):
            for parent in parents(path):
                above = None if parent in holders else kept.get(parent)
                kind = (above.after and above.after.kind) if above else kind_at(f"{self._root}/{parent}")
                if kind not in (None, "directory"):
                    del kept[path]
                    left[path] = f"{parent} is no longer a folder"
                    break
                if kind is None:
                    kept[parent] = FileChange(parent, above.before if above else None, Node("directory"))
        ordered = ChangeSet(tuple(kept[path] for path in sorted(kept)))
        return replace(plan, changes=ordered, left=dict(sorted(left.items())))

    def _staying_in(self, folder: str, changes: Mapping[str, FileChange], leaving: Set[str]) -> set[str]:
        try:
            inside = {f"{folder}/{name}" for name in nofollow.listdir(self._root / folder)}
        except OSError:
            return {f"{folder}/?"}
        return {path for path in inside - leaving if path not in changes or changes[path].after}

    def _are_rebuildable(self, folder: str, paths: Set[str]) -> bool:
        inventory = self._inventory
        area = inventory.area_of(folder)
        for path in paths:
            name = path.rpartition("/")[2]
            if kind_at(f"{self._root}/{path}") == "directory":
                inner = inventory.below(area, name)
                if not (inner.is_tool_made or inner.category == "rebuildable"):
                    return False
            elif area.category_of(name) != "rebuildable":
                return False
        return True
