"""Puts each step in the journal before it happens, and completes it afterwards. No record, no change."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, RLock

import msgspec

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.checkpoints import edits
from pycoded.workspace.checkpoints.database import Database, store_directory
from pycoded.workspace.checkpoints.journal import Journal
from pycoded.workspace.checkpoints.scope import Scope
from pycoded.workspace.checkpoints.steps import Step, Turn
from pycoded.workspace.checkpoints.tree import Tree, difference
from pycoded.workspace.checkpoints.walk import Abandoned, Walk
from pycoded.workspace.git import Git
from pycoded.workspace.shell import CommandResult, Show
from pycoded.workspace.writing import StaleError

_STORE_ERRORS = (sqlite3.Error, OSError, msgspec.MsgspecError)
_INTERRUPTED = "pycoded was stopped during this command, so its changes may include later ones by others."

Done = Callable[[Step], None]


class Recorder:
    def __init__(self, root: Path, git: Git) -> None:
        self._root = root
        self._git = git
        self._directory = store_directory(root)
        self._scope = Scope(root, git)
        self._lock = RLock()  # one step at a time, or each would claim the other's changes
        self._journal: Journal | None = None

    def write(self, turn: Turn, changes: ChangeSet, write: Callable[[], None], done: Done) -> None:
        with self._lock, ExitStack() as held:
            with self._explained("No file was written, as it could not have been undone."):
                journal = self._ready_for(turn, held)
                step = Step("tool", "", "open", edits.intended(self._root, changes, journal.contents))
                step_id = self._open(journal, turn, step)
            is_written = False
            try:
                write()
                is_written = True
            except StaleError:
                step = replace(step, changes=())  # what differs on disk is someone else's work
                raise
            finally:
                # Should this fail, the open step still holds every original.
                with suppress(*_STORE_ERRORS):
                    if is_written:
                        made = edits.written(self._root, step.changes)
                    else:
                        made = edits.partly_written(self._root, step.changes, journal.contents)
                    step = Step("tool", "", "done", made)
                    journal.close_step(step_id, step)
                self._finish(step, done)

    def run(
        self, turn: Turn, label: str, run: Callable[[], CommandResult], cancelled: Event, show: Show, done: Done
    ) -> CommandResult:
        with self._lock, ExitStack() as held:
            with self._explained("The command was not run, as it could not have been undone."):
                journal = self._ready_for(turn, held)
                before = self._checkpoint_before(journal, cancelled, show)
                step = Step("command", label, "open", (), tuple(before.limits))
                step_id = self._open(journal, turn, step)
            warning = ""
            try:
                result = run()
            finally:
                try:
                    with self._explained("A command ran, but its changes were not recorded and may not be undoable."):
                        step = self._complete(
                            journal, step_id, replace(step, outcome="done"), before.tree, cancelled, show
                        )
                except ToolError as error:
                    warning = f"\n[{error}]\n"
                    step = replace(step, limits=(*step.limits, str(error)))
                    show(warning)
                self._finish(step, done)
            result.stdout.add(warning.encode(errors="replace"))
            return result

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        with self._lock, self._explained("The record of changes cannot be used."):
            yield self._opened()

    def close(self) -> None:
        """A step in progress is left to finish. Its journal then closes with the process."""
        if self._lock.acquire(blocking=False):
            self._disconnect()
            self._lock.release()

    def _disconnect(self) -> None:
        if self._journal:
            self._journal.database.connection.close()
            self._journal = None

    def _opened(self) -> Journal:
        if not (self._journal and self._journal.database.is_in_place()):
            self._disconnect()
            self._journal = Journal(Database(self._directory))
            self._scope.pin(self._journal.paths_from_tools())
        self._recover(self._journal)
        return self._journal

    def _recover(self, journal: Journal) -> None:
        """The last checkpoint is still the "before" of a command that was cut short, until another is taken."""
        if journal.open_last_command() is None:
            return
        with journal.database.alone() as is_alone:
            if is_alone and (step_id := journal.open_last_command()):
                step = Step("command", "", "interrupted", (), (_INTERRUPTED,))
                self._complete(journal, step_id, step, journal.tree(), Event(), lambda _: None)

    def _ready_for(self, turn: Turn, held: ExitStack) -> Journal:
        journal = self._opened()
        if journal.is_too_large():
            with journal.database.alone() as is_alone:
                if is_alone:
                    journal.prune(turn.id)
        held.enter_context(journal.database.in_use())
        return journal

    def _open(self, journal: Journal, turn: Turn, step: Step) -> int:
        return journal.open_step(turn if journal.has_turn(turn.id) else replace(turn, head=self._git.head()), step)

    def _checkpoint_before(self, journal: Journal, cancelled: Event, show: Show) -> Walk:
        last = journal.tree()
        walk = Walk(self._scope, journal.contents, last, cancelled, show, is_after=False)
        try:
            walk.run()
        except Abandoned:
            journal.save_tree(last | walk.tree)  # the next attempt carries on from here
        stop_if(cancelled)
        journal.save_tree(walk.tree)
        return walk

    def _complete(self, journal: Journal, step_id: int, step: Step, before: Tree, cancelled: Event, show: Show) -> Step:
        if not journal.database.is_in_place():
            raise FileNotFoundError("it was deleted")
        after = Walk(self._scope, journal.contents, before, cancelled, show, is_after=True)
        after.run()
        limits = tuple(dict.fromkeys([*step.limits, *after.limits]))
        step = replace(step, changes=difference(before, after.tree), limits=limits)
        journal.close_step(step_id, step)
        with suppress(*_STORE_ERRORS):  # only a cache, now that the step is stored
            journal.save_tree(after.tree)
        return step

    def _finish(self, step: Step, done: Done) -> None:
        self._scope.pin_changed(step.changes)
        done(step)

    @contextmanager
    def _explained(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except _STORE_ERRORS as error:
            self._disconnect()
            raise ToolError(
                f"{consequence} The checkpoint store in {self._directory} failed: {error}. The user can free some "
                "disk space, make that folder writable, or delete it to start a new record."
            ) from error
