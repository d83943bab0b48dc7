"""The record of what tools and commands changed, by turn. Nothing is loaded or opened until something may change."""

import os
import time
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.checkpoints.report import ChangeReport, report_of
from pycoded.workspace.checkpoints.steps import Change, Step, Turn, Undo
from pycoded.workspace.git import Git
from pycoded.workspace.ledger import Ledger
from pycoded.workspace.shell import CommandResult, Show

if TYPE_CHECKING:
    from pycoded.workspace.checkpoints.recorder import Recorder

_RESTORE_PREFIX = "restore-"


class Record:
    def __init__(self, root: Path, git: Git, ledger: Ledger) -> None:
        self._root = root
        self._git = git
        self._ledger = ledger
        self.begin_turn("")

    def begin_turn(self, label: str) -> str:
        """Return the turn's id. A turn that changes nothing is never stored."""
        self._turn = Turn(os.urandom(8).hex(), label, time.time())
        self.steps: list[Step] = []  # this turn's
        self.informed: list[Change] = []  # those of its changes that started from content the model had seen
        return self._turn.id

    def report(self) -> ChangeReport:
        return report_of(self.steps)

    def write(self, changes: ChangeSet, write: Callable[[], None]) -> None:
        """Store both sides of `changes`, and only then call `write`."""
        self._recorder.write(self._turn, changes, write, self._add)

    def run(self, label: str, run: Callable[[], CommandResult], cancelled: Event, show: Show) -> CommandResult:
        """Call `run` between two checkpoints."""
        return self._recorder.run(self._turn, label, run, cancelled, show, self._add)

    def write_restoring(self, changes: ChangeSet, write: Callable[[], None]) -> str:
        """Like `write`, for an undo or redo: it is stored as a turn of its own, whose id is returned."""
        turn = Turn(_RESTORE_PREFIX + os.urandom(8).hex(), "", time.time())
        self._recorder.write(turn, changes, write, lambda step: None)
        return turn.id

    def turns(self, *, with_restores: bool = False) -> list[Turn]:
        """Every stored turn of this project, from any process, oldest first."""
        with self._recorder.journal() as journal:
            return [turn for turn in journal.turns() if with_restores or not turn.id.startswith(_RESTORE_PREFIX)]

    def was_pruned(self, turn_ids: Collection[str]) -> bool:
        with self._recorder.journal() as journal:
            return any(map(journal.was_pruned, turn_ids))

    def undos(self) -> list[Undo]:
        """Oldest first."""
        with self._recorder.journal() as journal:
            return journal.undos()

    def reverted_turns(self) -> set[str]:
        return {turn for undo in self.undos() if undo.has_files for turn in undo.turns}

    def add_undo(self, undo: Undo) -> None:
        with self._recorder.journal() as journal:
            journal.add_undo(undo)

    def forget_undo(self, undo: Undo) -> None:
        with self._recorder.journal() as journal:
            journal.forget_undo(undo)

    def steps_of(self, turn_id: str) -> list[Step]:
        with self._recorder.journal() as journal:
            return journal.steps(turn_id)

    def content(self, sha256: str) -> bytes:
        """Secret files are kept too, so this is never for the model."""
        with self._recorder.journal() as journal:
            return journal.contents.get(sha256)

    def close(self) -> None:
        if "_recorder" in vars(self):
            self._recorder.close()

    @cached_property
    def _recorder(self) -> "Recorder":
        from pycoded.workspace.checkpoints.recorder import Recorder

        return Recorder(self._root, self._git)

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        # File tools refuse to edit what was not seen.
        self.informed += (change for change in step.changes if step.source == "tool" or self._was_read(change))

    def _was_read(self, change: Change) -> bool:
        return bool(change.before and change.before.sha256 and self._ledger.was_read(change.path, change.before.sha256))
