"""What taking back some steps would do to the project as it is now. Nothing here writes."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.changes import ChangeSet, FileChange, Node, is_directory
from pycoded.workspace.checkpoints.steps import Change, Step
from pycoded.workspace.disk import exact_node_at, first_missing_parent, kind_at, parents, parents_of_all
from pycoded.workspace.pipeline import check_writable
from pycoded.workspace.undo.moves import Moves
from pycoded.workspace.undo.reverting import Load, reverted


@dataclass(frozen=True)
class Plan:
    changes: ChangeSet = field(default_factory=ChangeSet)
    left: Mapping[str, str] = field(default_factory=dict)  # the reason, by path
    by_commands: Set[str] = frozenset()  # paths that changed while a command ran, perhaps by the user's hand
    secret: Set[str] = frozenset()  # secret files, and the paths that they were moved to
    only_copies: Set[str] = frozenset()  # to be removed, but perhaps moved here from where no checkpoint looks
    warnings: tuple[str, ...] = ()
    has_head_moved: bool = False

    @property
    def listed(self) -> list[FileChange]:
        """Without the folders that come and go with what they hold."""
        holders = parents_of_all(change.path for change in self.changes)
        return [each for each in self.changes if each.path not in holders or (each.before and each.after)]

    def without(self, paths: Set[str], root: Path) -> "Plan":
        wanted = {change.path for change in self.listed} - paths
        wanted |= parents_of_all(wanted) - paths
        changes = [change for change in self.changes if change.path in wanted]
        return _fitted(replace(self, left={**self.left, **dict.fromkeys(paths, "deselected")}), changes, root)


def plan_for(steps: Sequence[Step], root: Path, load: Load, cancelled: Event) -> Plan:
    recorded: dict[str, list[Change]] = defaultdict(list)
    for step in steps:
        for change in step.changes:
            recorded[change.path].append(change)
    changes, left = [], {}
    for path, history in recorded.items():
        stop_if(cancelled)
        try:
            check_writable(path)
            current = current_node(root, path)
        except (ToolError, OSError) as error:
            left[path] = str(getattr(error, "strerror", error)).removeprefix(f"{path} ").partition(". ")[0].rstrip(".")
            continue
        target, obstacle = reverted(current, history, load)
        if target != current:
            changes.append(FileChange(path, current, target))
        if obstacle:
            left[path] = obstacle if target == current else f"taken back only in part: {obstacle}"
    return _with_whole_moves(_fitted(Plan(left=left), changes, root), Moves(steps), root)


def current_node(root: Path, path: str) -> Node | None:
    """Never through a link that has taken a folder's place."""
    return None if first_missing_parent(root, path) else exact_node_at(root, path)


def _with_whole_moves(plan: Plan, moves: Moves, root: Path) -> Plan:
    while True:
        sources = moves.destinations(plan.left)
        held = {each.path for each in plan.changes if each.path in sources and each.before}
        if not held:
            return plan
        reasons = {path: f"moved from {sources[path]}, which cannot be put back" for path in held}
        changes = [change for change in plan.changes if change.path not in held]
        plan = _fitted(replace(plan, left={**plan.left, **reasons}), changes, root)


def _is_emptied(root: Path, path: str, changes: Mapping[str, FileChange]) -> bool:
    try:
        inside = (changes.get(f"{path}/{name}") for name in os.listdir(root / path))
    except OSError:
        return False
    return all(change and change.after is None for change in inside)


def _fitted(plan: Plan, changes: Sequence[FileChange], root: Path) -> Plan:
    """Keep the changes that leave a valid tree: no folder goes with something in it, and nothing lands under a file."""
    kept, left = {change.path: change for change in changes}, dict(plan.left)
    needed = parents_of_all(change.path for change in changes if change.after)
    for path in sorted(kept, reverse=True):
        is_going = is_directory(kept[path].before) and not is_directory(kept[path].after)
        if is_going and (path in needed or not _is_emptied(root, path, kept)):
            del kept[path]
            left[path] = "the folder holds other files"
    for path in sorted(path for path, change in kept.items() if change.after):
        for parent in parents(path):
            change = kept.get(parent)
            kind = (change.after and change.after.kind) if change else kind_at(f"{root}/{parent}")
            if kind not in (None, "directory"):
                del kept[path]
                left[path] = f"{parent} is no longer a folder"
                break
            if kind is None:
                kept[parent] = FileChange(parent, change.before if change else None, Node("directory"))
    return replace(plan, changes=ChangeSet(tuple(kept[path] for path in sorted(kept))), left=dict(sorted(left.items())))
