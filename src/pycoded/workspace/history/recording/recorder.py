"""Puts each step in the journal before it happens, and completes it afterwards.

A step that cannot be recorded is refused, since it could not be undone.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Event, RLock

import msgspec
from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.checks.run import CheckRun
from pycoded.workspace.disk import (
    LARGE_MARK,
)
from pycoded.workspace.edit.changes import ChangeSet, LargeContent, Node
from pycoded.workspace.edit.writing.writer import StaleError
from pycoded.workspace.git.commands import Git
from pycoded.workspace.git.repository import Repository
from pycoded.workspace.history.added import follow_added, note_heads
from pycoded.workspace.history.journal import Journal, OpenStep
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.history.recording.dependencies import changed_folders, installed_in
from pycoded.workspace.history.recording.differences import (
    GitWatcher,
    as_found,
    changes_after,
    intended,
    step_between,
    stored,
    with_mode,
    with_reformatting_apart,
    with_shared_marked,
)
from pycoded.workspace.history.recording.walk import Abandoned, Visit, Walk
from pycoded.workspace.history.steps import PathChange, PathState, RecordedStep, RecordedTurn, Tree
from pycoded.workspace.history.store import CheckpointStore, Contents, RunningLock, store_directory
from pycoded.workspace.inventory import Inventory
from pycoded.workspace.process.shell import CommandResult, Show

HOOKS_OWN_SECONDS = 5.0  # enough for a formatter. Under a long test run, the user is editing again
_STORE_ERRORS = (sqlite3.Error, OSError, msgspec.MsgspecError)
_NOT_RUN = "The command was not run, as it could not have been undone."
_UNUSABLE = "The record of changes cannot be used."

OnRecorded = Callable[[RecordedStep], None]
OnChecked = Callable[[Sequence[CheckRun], Walk | None, Walk | None], None]  # given the checkpoints around them


class Recorder:
    def __init__(self, inventory: Inventory, git: Git, on_step: OnRecorded = lambda step: None) -> None:
        """`on_step` hears of every write and command, whoever makes it."""
        self._on_step = on_step
        self.git_watcher = GitWatcher(inventory.root)
        self._root = inventory.root
        self._inventory = inventory
        self._git = git
        self._directory = store_directory(self._root)
        self._lock = RLock()  # one step at a time, or each would claim the other's changes
        self._journal: Journal | None = None
        self._visits: dict[bytes, Visit] = {}
        self._job_watches: set[RunningLock] = set()
        self._hook_watches: dict[str, float] = {}  # by name, when each async hook began

    def write(self, turn: RecordedTurn, changes: ChangeSet, write: Callable[[], None], done: OnRecorded) -> None:
        """Store both sides of `changes`, and only then call `write`."""
        with self._lock, ExitStack() as held:
            with self._explained("No file was written, as it could not have been undone."):
                journal = self._ready_for(turn, held)
                if any(map(self._is_young_hook, self._hook_watches)):  # its changes must come first in the record
                    self._checkpoint_quietly(journal)
                step = RecordedStep("tool", "", "open", intended(self._root, changes, journal.contents))
                step_id = self._add(journal, turn, step)
            made: Iterable[PathChange] = ()
            try:
                write()
                made = (replace(each, after=with_mode(self._root, each.path, each.after)) for each in step.changes)
            except StaleError:
                raise  # what differs on disk is someone else's work
            except BaseException:
                made = as_found(self._root, step.changes, journal.contents)
                raise
            finally:
                with suppress(*_STORE_ERRORS):  # the open step then still holds every original
                    step = RecordedStep("tool", "", "done", tuple(each for each in made if each.before != each.after))
                    journal.close_step(step_id, step)
                self._on_step(step)
                done(step)

    def run(
        self,
        turn: RecordedTurn,
        label: str,
        run: Callable[[], CommandResult],
        cancelled: Event,
        show: Show,
        done: OnRecorded,
        mark: ReviewMark | None = None,
        checked: OnChecked = lambda checks, before, after: None,
    ) -> CommandResult:
        """Call `run` between two checkpoints. With a `mark`, what it changes awaits review."""
        with self._lock, ExitStack() as held:
            with self._explained(_NOT_RUN):
                journal = self._ready_for(turn, held)
                began_ns, before = time.time_ns(), self._checkpoint(journal, cancelled, show)
                git_before = self.git_watcher.look(before.repositories)
                watch = RunningLock(self._directory)
                held.callback(watch.close)
                step = RecordedStep("command", label, "open", (), before.limits)
                step_id = self._add(journal, turn, step, watch.name, mark)
            warning, installed = "", installed_in(self._root, before.tree) if mark else {}
            after = None
            try:
                result = run()
            finally:
                try:
                    with self._explained("A command ran, but its changes were not recorded and may not be undoable."):
                        after = self._checkpoint_after(journal, before, cancelled, show)
                        step = step_between(before.tree, after, replace(step, outcome="done"), watch.started_ns)
                        step = replace(step, git=self.git_watcher.changes_since(git_before))
                        step = with_shared_marked(step, journal, turn, {watch.name, *self._hook_watches}, began_ns)
                        journal.close_step(step_id, step)
                        if mark:
                            folders = changed_folders(installed, installed_in(self._root, after.tree))
                            step = replace(step, dependencies=folders)
                        with suppress(*_STORE_ERRORS):  # only a cache, now that the step is stored
                            journal.save_tree(after.tree)
                except ToolError as error:
                    warning = f"\n[{error}]\n"
                    step = replace(step, limits=(*step.limits, str(error)))
                    show(warning)
                self._on_step(step)
                done(step)
            if result.checks:
                checked(result.checks, before, after)
            result.stdout.add(warning.encode(errors="replace"))
            return result

    def watch_job(
        self, turn: RecordedTurn, label: str, cancelled: Event, show: Show, mark: ReviewMark | None = None
    ) -> Callable[[], None]:
        """Take a checkpoint for a job that is about to start. Return what to call when it has ended."""
        watch = self._watch(turn, label, cancelled, show, mark)
        return lambda: self._end_jobs([watch])

    @contextmanager
    def watching_hook(self, turn: RecordedTurn, label: str, cancelled: Event) -> Iterator[None]:
        """Around a hook that nothing waits for. It is watched as a job, but a quick formatter's work is the turn's."""
        with self._lock:
            watch = self._watch(turn, label, cancelled, lambda text: None, None)
            self._hook_watches[watch.name] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._end_jobs([watch])
                del self._hook_watches[watch.name]

    def note(self, turn: RecordedTurn, step: RecordedStep) -> None:
        """Store a step that is over and needs no contents."""
        if not step.is_empty:
            with self.journal() as journal:
                self._add(journal, turn, step)

    @contextmanager
    def noting_git(self, turn: RecordedTurn, repositories: Iterable[Repository]) -> Iterator[None]:
        """For work that changes an index or a stash, but no file."""
        before = self.git_watcher.look(repositories)
        try:
            yield
        finally:
            self.note(turn, RecordedStep("tool", "", "done", git=self.git_watcher.changes_since(before)))

    def unsaved(self, cancelled: Event, show: Show) -> str:
        """Take a checkpoint, and name what it could not keep."""
        return self.look(cancelled, show, _NOT_RUN).unsaved()

    def look(self, cancelled: Event, show: Show = lambda text: None, consequence: str = _UNUSABLE) -> Walk:
        """Take a checkpoint. `consequence` is what to say first if the store fails."""
        with self._lock, self._explained(consequence):
            journal = self._opened()
            with journal.store.in_use():
                return self._checkpoint(journal, cancelled, show)

    def catch_up(self) -> None:
        """Store what has changed under the jobs that still run."""
        with self.journal() as journal:
            if journal.open_steps():
                self._checkpoint_quietly(journal)

    def keep(self, node: Node | None) -> PathState | None:
        """Store a content that no checkpoint has seen."""
        with self.journal() as journal:
            state = stored(node, journal.contents)
            journal.contents.flush()
            return state

    def node_of(self, state: PathState | None) -> Node | None:
        """A stored state with its content. That may be a secret file's, so it must never reach the model."""
        if not (state and state.sha256):
            return Node(state.kind, mode=state.mode) if state else None
        content_id = state.sha256
        if not content_id.startswith(LARGE_MARK):
            return Node(state.kind, self._content(content_id), state.mode)

        def pieces() -> Iterator[bytes]:
            # On its own connection: a write's threads call this while the thread that started them holds the lock.
            try:
                with closing(CheckpointStore(self._directory).connection) as connection:
                    contents = Contents(connection)
                    yield from map(contents.get, contents.piece_hashes(content_id))
            except sqlite3.Error as error:
                raise ToolError(f"The checkpoint store in {self._directory} failed: {error}.") from error

        return Node(state.kind, mode=state.mode, large=LargeContent(content_id, state.size, pieces))

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        with self._lock, self._explained(_UNUSABLE):
            yield self._opened()

    def close(self) -> None:
        """Call this once the jobs have ended. A step in progress is left to finish, and closes with the process."""
        if self._lock.acquire(blocking=False):
            self._end_jobs(list(self._job_watches))
            self._disconnect()
            self._lock.release()

    def _content(self, content_id: str) -> bytes:
        with self._lock, self._explained(_UNUSABLE):
            return (self._journal or self._opened()).contents.get(content_id)

    def _watch(
        self, turn: RecordedTurn, label: str, cancelled: Event, show: Show, mark: ReviewMark | None
    ) -> RunningLock:
        with self._lock, ExitStack() as held, self._explained(_NOT_RUN):
            journal = self._ready_for(turn, held)
            self._checkpoint(journal, cancelled, show)
            self._job_watches.add(watch := RunningLock(self._directory))
            self._add(journal, turn, RecordedStep("job", label, "open"), watch.name, mark)
        return watch

    def _is_young_hook(self, watch: str) -> bool:
        return watch in self._hook_watches and time.monotonic() < self._hook_watches[watch] + HOOKS_OWN_SECONDS

    def _end_jobs(self, watches: Iterable[RunningLock]) -> None:
        with self._lock, suppress(ToolError):
            for watch in self._job_watches.intersection(watches):
                self._job_watches.remove(watch)
                watch.close()
                with self.journal():  # opening it closes every step whose lock is gone
                    pass

    def _disconnect(self) -> None:
        if self._journal:
            self._journal.store.connection.close()
            self._journal = None

    def _opened(self) -> Journal:
        """The journal, after closing each step whose job has ended or whose pycoded was killed."""
        if not (self._journal and self._journal.store.is_in_place()):
            self._disconnect()
            self._journal = Journal(CheckpointStore(self._directory))
            follow_added(self._journal.store.connection, self._inventory.bounds)
        journal = self._journal
        if ended := {step.watch for step in journal.open_steps() if not journal.store.is_watching(step.watch)}:
            self._checkpoint_quietly(journal)
            for step in journal.open_steps():
                if step.watch in ended:
                    journal.close_step(step.id, RecordedStep(step.source, step.label, "interrupted"))
        return journal

    def _ready_for(self, turn: RecordedTurn, held: ExitStack) -> Journal:
        """The journal, pruned if need be, and safe from others' pruning until `held` closes."""
        journal = self._opened()
        if journal.needs_pruning():
            with suppress(BlockingIOError), journal.store.alone():
                journal.prune(turn.id)
        held.enter_context(journal.store.in_use())
        return journal

    def _add(
        self,
        journal: Journal,
        turn: RecordedTurn,
        step: RecordedStep,
        watch: str | None = None,
        mark: ReviewMark | None = None,
    ) -> int:
        if mark:
            mark.hold(self._directory)
        marks = [mark.name] if mark else []
        if journal.has_turn(turn.id):
            return journal.add_step(turn, step, watch, marks)
        step_id = journal.add_step(replace(turn, head=self._git.head()), step, watch, marks)
        note_heads(journal.store.connection, turn.id, self._inventory.bounds, self._git)
        return step_id

    def _checkpoint_quietly(self, journal: Journal) -> None:
        with journal.store.in_use():
            self._checkpoint(journal, Event(), lambda _: None)

    def _checkpoint(self, journal: Journal, cancelled: Event, show: Show) -> Walk:
        """Take and save one. Changes since the last are the user's, and are recorded only if a job was running."""
        last, running = journal.tree(), journal.open_steps()
        walk = Walk(
            self._inventory, journal, last, self._visits, cancelled, show, is_after=False, follows_moves=bool(running)
        )
        try:
            walk.run()
        except Abandoned:
            if not running:
                journal.save_tree(last | walk.tree)  # the next attempt carries on from here
        stop_if(cancelled)
        self._visits = walk.visits
        if running:
            self._store_unwatched(journal, running, last, walk)
        journal.save_tree(walk.tree)
        return walk

    def _checkpoint_after(self, journal: Journal, before: Walk, cancelled: Event, show: Show) -> Walk:
        if not journal.store.is_in_place():
            raise FileNotFoundError("it was deleted")
        after = Walk(
            self._inventory, journal, before.tree, before.visits, cancelled, show, is_after=True, follows_moves=True
        )
        after.run()
        return after

    def _store_unwatched(self, journal: Journal, open_steps: Sequence[OpenStep], last: Tree, walk: Walk) -> None:
        """Record what changed while steps went on unobserved: before a later step took over each path, and after."""
        running = open_steps[-1]
        told = journal.steps_since(running.seen)
        written = {each.path: each.before for earlier in reversed(told) for each in earlier.changes}
        if any(earlier.moves for earlier in told):  # an undo has moved folders, so changes cannot be attributed
            return
        step = step_between(last, walk, RecordedStep(running.source, running.label, "interrupted"), running.seen)
        changes = (replace(each, after=written.get(each.path, each.after)) for each in step.changes)
        kept = (each for each in changes if each.before != each.after or step.moves)
        step = replace(step, changes=tuple(kept), limits=())
        # Any of the jobs may have done it. A command's review is for its own pycoded alone.
        suspects = [each for each in open_steps if each is running or each.source == running.source == "job"]
        marks = journal.marks()
        inherited = {mark for each in suspects for mark in marks.get(each.id, ())}
        parts = [step, replace(step, changes=changes_after(told, walk), moves=())]
        if all(self._is_young_hook(each.watch) for each in open_steps):
            parts = list(with_reformatting_apart(parts, journal.steps(running.turn)))
        for part in parts:
            if not part.is_empty:
                journal.add_step(RecordedTurn(running.turn, "", 0), part, marks=inherited)

    @contextmanager
    def _explained(self, consequence: str) -> Iterator[None]:
        """Turns a failure of the store into a ToolError that says what to do."""
        try:
            yield
        except _STORE_ERRORS as error:
            self._disconnect()
            raise ToolError(
                f"{consequence} The checkpoint store in {self._directory} failed: {error}. The user can free some "
                "disk space, make that folder writable, or delete it to start a new record."
            ) from error
