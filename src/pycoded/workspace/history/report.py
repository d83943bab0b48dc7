"""What a turn's steps add up to."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pycoded.wording import name_some
from pycoded.workspace.edit.read_ledger import ReadLedger
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.history.steps import (
    WHY_NOT_KEPT,
    Gap,
    PathChange,
    PathState,
    RecordedStep,
    RecordedTurn,
    runs_of,
)
from pycoded.workspace.inventory import is_for_tools

if TYPE_CHECKING:
    from pycoded.workspace.history.checking import Sighting


class ReportedChange(Struct, frozen=True):
    path: str
    status: Literal["created", "modified", "deleted"]


class ChangeReport(Struct, frozen=True):
    changes: tuple[ReportedChange, ...] = ()  # to source
    limits: tuple[str, ...] = ()


def report_of(steps: Sequence[RecordedStep]) -> ChangeReport:
    changes = [change for step in steps for change in step.changes]
    net, data = net_changes(changes), data_paths(changes)
    travelled = {change.after for change in changes if change.after and change.after.gap}
    lost: dict[Gap, dict[str, None]] = {}
    for change in [*net, *(each for each in changes if each.before and each.before.kind == "directory")]:
        if change.before and change.before.gap and change.before not in travelled:
            lost.setdefault(change.before.gap, {})[change.path] = None
    limits = list(dict.fromkeys(limit for step in steps for limit in step.limits))
    limits += (f"No original was kept of {name_some(list(lost[gap]))} ({WHY_NOT_KEPT[gap]})." for gap in lost)
    limits += by_products(steps)
    source = [change for change in net if change.path not in data]
    if unsure := [change.path for change in source if not _is_certain(change)]:
        limits.append(f"Whether the content of {name_some(unsure)} differs is not known.")
    return ChangeReport(tuple(map(_reported, filter(_is_certain, source))), tuple(limits))


def by_products(steps: Sequence[RecordedStep]) -> Iterator[str]:
    """A sentence on the data that has changed, and one on the dependency folders."""
    changes = [change for step in steps for change in step.changes]
    data = data_paths(changes)
    if changed := [change.path for change in net_changes(each for each in changes if each.path in data)]:
        yield f"Ignored files changed too: {name_some(changed)}."
    if folders := list(dict.fromkeys(folder for step in steps for folder in step.dependencies)):
        yield f"Packages changed, which undo does not cover: {name_some(folders)}."


def net_changes(changes: Iterable[PathChange]) -> list[PathChange]:
    """One change per file, sorted. Where the user edited a file between steps, the steps on each side count apart."""
    return [PathChange(runs[0].path, runs[0].before, runs[-1].after) for runs in runs_by_file(changes)]


def runs_by_file(changes: Iterable[PathChange]) -> list[list[PathChange]]:
    """For each file that ends up changed, sorted: one change, or more if the user edited it between steps."""
    by_path: dict[str, list[PathChange]] = {}
    for change in changes:
        before, after = _unless_directory(change.before), _unless_directory(change.after)
        by_path.setdefault(change.path, []).append(PathChange(change.path, before, after))
    chains = (runs_of(by_path[path]) for path in sorted(by_path))
    return [chain for chain in chains if chain and chain[0].before != chain[-1].after]


def data_paths(changes: Sequence[PathChange]) -> set[str]:
    """The ignored files that only commands changed. One that a file tool changed counts as source."""
    return {each.path for each in changes if each.is_data} - {each.path for each in changes if not each.is_data}


def _unless_directory(state: PathState | None) -> PathState | None:
    return None if state and state.kind == "directory" else state


def _changes_folders(changes: Sequence[PathChange]) -> bool:
    """Whether an empty one was made or removed. One with anything in it is judged by that."""
    first, last = {each.path: each.before for each in reversed(changes)}, {each.path: each.after for each in changes}
    parents = {os.path.dirname(path) for path in last if first[path] != last[path]}
    lone = (first[path] or last[path] for path in last.keys() - parents if not (first[path] and last[path]))
    return any(state and state.kind == "directory" and not state.gap for state in lone)


def _is_certain(change: PathChange) -> bool:
    before, after = change.before, change.after
    if before and after and (before.gap or after.gap):
        return (before.kind, before.mode, before.size) != (after.kind, after.mode, after.size)
    return True


def _reported(change: PathChange) -> ReportedChange:
    return ReportedChange(change.path, "created" if not change.before else "modified" if change.after else "deleted")


class TurnRecord:
    def __init__(self, ledger: ReadLedger) -> None:
        self._ledger = ledger
        self.mark: ReviewMark | None = None  # for the running call's command, if what that changes awaits review
        self.lock = Lock()  # for `checks`: commands that only read run side by side, and so do subagents
        self.begin_turn("")

    def begin_turn(self, label: str) -> str:
        """Return the turn's id. A turn that changes nothing is never stored."""
        self.turn = RecordedTurn(os.urandom(8).hex(), label, time.time())
        self.steps: list[RecordedStep] = []
        self._with_jobs: list[RecordedStep] = []
        self.hook_steps: set[int] = set()  # their places in `steps`
        self.checks: list[Sighting] = []  # the last run of each command, oldest first
        self.lines_of_checks: set[str] = set()  # those in which nothing else writes
        self._read_first: set[str] = set()  # the ignored files that were read, and then changed
        return self.turn.id

    @contextmanager
    def lent_to(self, ledger: ReadLedger) -> Iterator[None]:
        """Meanwhile the steps are those of the subagent that has this ledger."""
        own, self._ledger = self._ledger, ledger
        try:
            yield
        finally:
            self._ledger = own

    def add(self, step: RecordedStep) -> None:
        self.steps.append(step)
        self._with_jobs = []
        self._read_first.update(change.path for change in step.changes if change.is_data and self._was_read(change))
        for change in step.changes if step.source == "command" else ():
            if change.before and change.after and change.before.sha256 and change.after.sha256:
                self._ledger.record_unread_change(change.path, change.before.sha256, change.after.sha256)

    def report(self) -> ChangeReport:
        return report_of(self._with_jobs or self.steps)

    def take_in_jobs(self, stored: Sequence[RecordedStep]) -> None:
        """`stored` is the whole turn as the journal has it, which alone knows what changed while a job ran."""
        if any(step.source == "job" for step in stored):
            only_here = (replace(step, changes=(), moves=(), git=()) for step in self.steps)  # their limits
            self._with_jobs = [*stored, *only_here]

    def changed_only_by_hooks(self) -> set[str]:
        """Such as their logs, which are no work of the model's."""
        by_hooks, by_others = set[str](), set[str]()
        for place, step in enumerate(self.steps if self.hook_steps else ()):
            (by_hooks if place in self.hook_steps else by_others).update(change.path for change in step.changes)
        return by_hooks - by_others

    def has_changed_files(self) -> bool:
        """Whether a change stands, however it was made.

        Any command may leave logs behind, and a test its data. These count only if the model had read them.
        """
        steps, of_hooks = self._with_jobs or self.steps, self.changed_only_by_hooks()
        changes = [change for step in steps for change in step.changes if change.path not in of_hooks]
        meant = (change.path for step in steps if step.label not in self.lines_of_checks for change in step.changes)
        left_behind = data_paths(changes) - self._read_first - {path for path in meant if not is_for_tools(path)}
        return any(change.path not in left_behind for change in net_changes(changes)) or _changes_folders(changes)

    def _was_read(self, change: PathChange) -> bool:
        return bool(change.before and change.before.sha256 and self._ledger.was_read(change.path, change.before.sha256))
