"""What some commands' steps add up to, and which of it the user is to see."""

import os
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.workspace.disk import digest, exact_node_at, parents_of_all, with_parents
from pycoded.workspace.edit.changes import ChangeSet, FileChange, LargeContent, Node
from pycoded.workspace.history.journal import MarkedStep
from pycoded.workspace.history.steps import Moves, PathChange, PathState, runs_of
from pycoded.workspace.history.store import store_directory
from pycoded.workspace.history.undoing.plan import reverted
from pycoded.workspace.history.undoing.restorer import secret_paths
from pycoded.workspace.inventory import MARKERS
from pycoded.workspace.project import Project
from pycoded.workspace.secrets import Barred, holds_secret

_CODE_ENDINGS = (
    *(".py", ".pyw", ".pth", ".rb", ".php", ".pl", ".lua", ".r", ".ex", ".exs", ".sh", ".bash", ".zsh", ".fish"),
    *(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte", ".ps1", ".bat", ".mk"),
    *(".go", ".rs", ".c", ".h", ".cc", ".cpp", ".java", ".kt", ".kts", ".gradle", ".cs", ".swift", "makefile"),
)


class Findings:
    """The steps are of one turn, oldest first. What is `undone` counts as unchanged."""

    def __init__(self, project: Project, steps: Sequence[MarkedStep], undone: Set[str] = frozenset()) -> None:
        self.steps = steps
        self.moves = Moves(move for each in steps for move in each.step.moves)
        self._project = project
        self._load = project.recorder.node_of
        trails: dict[str, list[PathChange]] = {}
        for change in (change for each in steps for change in each.step.changes):
            trails.setdefault(change.path, []).append(change)
        # A path that is as it was stays in, since taking back a move needs to know of it.
        self.net = {path: self._joined(trails[path]) for path in sorted(trails)}
        self.changed = {
            path: each for path, each in self.net.items() if each.before != each.after and path not in undone
        }

    def undone_since(self, aside: Set[str]) -> set[str]:
        """The changes that the user has taken back already, by hand or with an undo."""
        present = (change for path, change in self.changed.items() if aside.isdisjoint(with_parents(path)))
        return {change.path for change in present if self.is_on_disk(change.path, change.before)}

    def is_on_disk(self, path: str, state: PathState | None) -> bool:
        with suppress(ToolError, OSError):
            return not (state and state.gap) and exact_node_at(self._project.root, path) == self._load(state)
        return False

    @cached_property
    def powerful(self) -> set[str]:
        """The changes to files that start programs, by name or through a link, and each `.git` that is new."""
        linked = self._project.inventory.linked_to_programs(self.files_among(self.changed))
        return self._powerful_by_name | linked | self._waiting

    def place_aside(self, step: MarkedStep, path: str) -> Path:
        """Where a new file of this step waits for its review. It is the same after a restart."""
        return self._folder_aside(step) / digest(os.fsencode(path))[:8] / os.path.basename(path)

    def _folder_aside(self, step: MarkedStep) -> Path:
        return store_directory(self._project.root).resolve() / "aside" / digest(f"{step.turn} {step.id}".encode())[:16]

    @property
    def _waiting(self) -> set[str]:
        """What is set aside must be found again, even if the link that led to it has gone."""
        return {
            change.path
            for each in self.steps
            if self._folder_aside(each).exists()
            for change in each.step.changes
            if change.path in self.changed and os.path.lexists(self.place_aside(each, change.path))
            if not _is_only_a_folder(self.changed[change.path])
        }

    @property
    def _powerful_by_name(self) -> set[str]:
        moved = {self.moves.now(path) for path, each in self.net.items() if _is_git(path) and each.before}
        moved -= {path for path, each in self.net.items() if each.before}
        return {
            path
            for path, change in self.changed.items()
            if not _is_only_a_folder(change)
            if self._project.inventory.starts_programs(path) or (_is_git(path) and change.after and path not in moved)
        }

    @cached_property
    def denied(self) -> set[str]:
        """The changes that a deny rule covers, and where those files were moved to."""
        gone = [path for path, change in self.changed.items() if not change.after]  # a move would bring it into view
        return self._covered("changes", self.changed) | self._covered("programs", gone)

    def _covered(self, barred: Barred, paths: Iterable[str]) -> set[str]:
        rules = self._project.secrets.denials(barred)
        covered = {path for path in paths if any(covers(path) for covers in rules)} if rules else set()
        return covered | self._destinations(covered)

    @cached_property
    def secret(self) -> set[str]:
        """Those whose names say that the model must not see their content."""
        return secret_paths(self._project.secrets, [each.step for each in self.steps]) | self._covered(
            "reading", self.changed
        )

    def touched_under(self, marks: Set[str]) -> set[str]:
        steps = (each.step for each in self.steps if not marks.isdisjoint(each.marks))
        return {change.path for step in steps for change in step.changes if change.path in self.changed}

    def notable(self, marks: Set[str]) -> set[str]:
        """What was changed under these marks in source or in ignored code, and the data that was deleted."""
        return {path for path in self.touched_under(marks) if _is_notable(self.changed[path])}

    def unkept(self, paths: Iterable[str]) -> set[str]:
        changes = map(self.changed.__getitem__, paths)
        return {each.path for each in changes if any(state and state.gap for state in (each.before, each.after))}

    def withheld(self, changes: ChangeSet) -> set[str]:
        """Those of which the model must not see a line."""
        return self.secret | {change.path for change in changes if _has_secret_content(change)}

    def completed(self, paths: Set[str], touched: Set[str] = frozenset()) -> set[str]:
        """`paths`, with what goes back with them: where they moved to, their folders, and the empty `touched` ones."""
        paths = {*paths, *self._destinations(paths)}
        folders = {path for path, change in self.changed.items() if _is_only_a_folder(change)}
        in_use = parents_of_all(self.changed.keys() - folders - paths)
        paths |= (folders & touched) - in_use if paths else set()
        return paths | (folders & parents_of_all(paths))

    def files_among(self, paths: Iterable[str]) -> list[str]:
        return sorted(path for path in paths if path in self.changed and not _is_only_a_folder(self.changed[path]))

    def change_set(self, paths: Set[str], max_bytes: int) -> ChangeSet:
        """With their hunks worked out. Secrets, data and all past `max_bytes` come without their content."""
        changes, travelled = [], self._travelled(paths)
        for path in sorted(paths, key=lambda path: (path not in self.powerful, _size(self.changed[path]), path)):
            change = self.changed[path]
            # What starts a program cannot be judged unseen, even if it is a secret file too, as .envrc is.
            is_shown = path in self.powerful or not (path in self.secret or (change.is_data and not _is_code(change)))
            shown = self._loaded(change) if is_shown and path not in travelled and _size(change) <= max_bytes else None
            if shown and (path in self.powerful or not _has_secret_content(shown)):
                max_bytes -= _size(change)
                changes.append(shown)
            else:
                changes.append(FileChange(path, self._unread(change.before), self._unread(change.after)))
        found = ChangeSet(tuple(sorted(changes, key=lambda change: change.path)))
        found.prepare_for_review()
        return found

    def _travelled(self, paths: Set[str]) -> set[str]:
        """Both names of each file that only moved with its folder. That is drawn as a rename, so it needs no diff."""
        gone = (change for path in paths if (change := self.changed[path]).before and not change.after)
        pairs = ((old, self.changed[new]) for old in gone if (new := self.moves.now(old.path)) in paths)
        same = (pair for pair in pairs if _size(pair[0]) and (pair[1].before, pair[1].after) == (None, pair[0].before))
        return {change.path for pair in same for change in pair}

    def _loaded(self, change: PathChange) -> FileChange | None:
        if self.unkept([change.path]):
            return None
        before, after = self._load(change.before), self._load(change.after)
        return None if any(node and node.large for node in (before, after)) else FileChange(change.path, before, after)

    def _unread(self, state: PathState | None) -> Node | None:
        if state is None or state.kind == "directory":
            return self._load(state)
        content = LargeContent(state.sha256 or str(state.stamp), state.size, tuple)
        return Node(state.kind, mode=state.mode, large=content)

    def _joined(self, trail: Sequence[PathChange]) -> PathChange:
        """What others changed between the steps is left out, unless it overlaps."""
        runs = runs_of(trail) or [replace(trail[-1], before=trail[-1].after)]
        before, after = runs[0].before, runs[-1].after
        if len(runs) > 1:
            merged, obstacle = reverted(self._load(after), runs, self._load)
            before = before if obstacle else self._project.recorder.keep(merged)
        return PathChange(trail[0].path, before, after, all(change.is_data for change in trail))

    def _destinations(self, paths: Iterable[str]) -> set[str]:
        """The new files that those among `paths` became."""
        gone = [change for path in paths if (change := self.changed[path]).before and not change.after]
        states = {change.before for change in gone if change.before and change.before.size}
        places = {self.moves.now(change.path) for change in gone}
        new = (change for change in self.changed.values() if not change.before)
        return {change.path for change in new if change.path in places or change.after in states}


def _has_secret_content(change: FileChange) -> bool:
    return any(holds_secret(node.content) for node in (change.before, change.after) if node)


def _is_git(path: str) -> bool:
    return os.path.basename(path).lower() == ".git"


def _is_only_a_folder(change: PathChange) -> bool:
    """A folder that came or went. What it holds has changes of its own."""
    state = change.after or change.before
    return not (change.before and change.after) and state is not None and state.kind == "directory" and not state.gap


def _is_notable(change: PathChange) -> bool:
    hides_folder = not change.before and os.path.basename(change.path) in MARKERS  # from every later checkpoint
    is_reviewed = not change.is_data or not change.after or _is_code(change) or hides_folder
    return is_reviewed and not _is_only_a_folder(change)


def _is_code(change: PathChange) -> bool:
    is_executable = change.after and change.after.kind == "file" and (change.after.mode or 0) & 0o111
    # Some file systems call every file executable, so that counts only for one without an extension.
    return change.path.lower().endswith(_CODE_ENDINGS) or bool(is_executable and not os.path.splitext(change.path)[1])


def _size(change: PathChange) -> int:
    return sum(state.size for state in (change.before, change.after) if state)
