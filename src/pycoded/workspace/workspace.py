"""The parts that work on one project folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from pycoded.errors import ToolError
from pycoded.workspace.credentials import CredentialFinder
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.edit.files import Files
from pycoded.workspace.edit.read_ledger import ReadLedger
from pycoded.workspace.edit.staging import Staging
from pycoded.workspace.edit.write_recovery import recover_from_kill
from pycoded.workspace.edit.writing import check_changes, write_changes
from pycoded.workspace.git.commands import Git, GitResult
from pycoded.workspace.history.report import TurnRecord
from pycoded.workspace.identity import recognise, remember
from pycoded.workspace.inventory import Inventory
from pycoded.workspace.paths import ExecutionPipeline
from pycoded.workspace.process.jobs import Job, Jobs
from pycoded.workspace.process.shell import CommandResult, Shell, Show
from pycoded.workspace.search import grep as search
from pycoded.workspace.search.scan import Scan, Scanner
from pycoded.workspace.secrets import Secrets

if TYPE_CHECKING:
    from pycoded.workspace.history.recorder import Recorder


class Workspace:
    def __init__(self, root: Path, command_env: Mapping[str, str]) -> None:
        self.root = root.resolve()
        self.notices = [*recognise(self.root), *recover_from_kill(self.root)]  # for the front end to show
        self.secrets = Secrets(self.root)
        self.ledger = ReadLedger()
        self.staging = Staging(self.root)
        self.pipeline = ExecutionPipeline(self.root, self.staging, self.secrets)
        self.files = Files(self.pipeline, self.staging, self.ledger)
        self.shell = Shell(self.root, command_env)
        self.credentials = CredentialFinder(self.root, self.shell.env, self.secrets)
        self.secrets.find_links = self.credentials.find_links
        self.git = Git(self.shell, self.pipeline, self.secrets)
        self.inventory = Inventory(self.root, self.git)
        self.scanner = Scanner(self.pipeline, self.staging, self.secrets, self.inventory)
        self.background = Jobs(self.shell)
        self.record = TurnRecord(self.ledger)

    @cached_property
    def recorder(self) -> "Recorder":
        """Loaded, and its store opened, only when something may change."""
        from pycoded.workspace.history.recorder import Recorder

        return Recorder(self.inventory, self.git)

    def apply(self, changes: ChangeSet) -> None:
        """Write reviewed changes. If any file is stale or out of bounds, none is written."""
        if not changes:
            return
        check_changes(self.root, changes)
        self.recorder.write(self.record.turn, changes, partial(write_changes, self.root, changes), self.record.add)
        for change in changes:
            self.ledger.settle(change.path, change.after.content if change.after else None)

    def grep(self, scan: Scan, pattern: str, *, ignore_case: bool) -> Iterator[search.LineMatch]:
        for match in search.grep(self.scanner, scan, pattern, ignore_case=ignore_case):
            if not match.is_utf8:
                self.ledger.note_garbled(match.text)
            yield match

    def run_command(
        self, command: str, timeout: float, cancelled: Event, show: Show, merged: bool = False
    ) -> CommandResult:
        """Run a shell command at the root, between checkpoints. `merged` sends its stderr into its stdout."""
        arguments = self.shell.arguments_for(command, timeout)
        run = partial(self.shell.run, arguments, timeout, cancelled, show, merged=merged)
        return self._recorded(command, run, cancelled, show)

    def start_job(self, command: str, cancelled: Event, show: Show) -> Job:
        """Start a background command, after a checkpoint."""
        stop_watching = self.recorder.watch_job(self.record.turn, command, cancelled, show)
        self._look_for_credentials(command)
        try:
            return self.background.start(command, stop_watching)
        except ToolError:
            stop_watching()
            raise

    def stage_in_git(self, paths: Sequence[str], cancelled: Event) -> GitResult:
        with self._index_recorded():
            return self.git.add(paths, cancelled)

    def commit(self, message: str, cancelled: Event, show: Show, *, add_all: bool) -> GitResult:
        track = partial(self._recorded, "git commit", cancelled=cancelled, show=show)
        with self._index_recorded():
            return self.git.commit(message, cancelled, show, add_all=add_all, track=track)

    def close(self) -> None:
        """End every running command."""
        self.shell.close()
        if "recorder" in vars(self):
            self.recorder.close()
        remember(self.root)

    def _recorded(self, label: str, run: Callable[[], CommandResult], cancelled: Event, show: Show) -> CommandResult:
        def look_and_run() -> CommandResult:
            self._look_for_credentials(label)  # for live output, and since it may delete a secret file
            return run()

        result = self.recorder.run(self.record.turn, label, look_and_run, cancelled, show, self.record.add)
        self._look_for_credentials(label)  # it may have written one
        return result

    def _look_for_credentials(self, command: str) -> None:
        tree = None
        with suppress(ToolError), self.recorder.journal() as journal:
            tree = journal.tree()
        if tree:
            self.credentials.look_in_checkpoint(tree, command)
        else:  # the store has failed, or the command deleted it
            self.credentials.look_on_disk(command)

    def _index_recorded(self) -> AbstractContextManager[None]:
        return self.recorder.noting_git(self.record.turn, filter(None, [self.inventory.top().repository]))
