"""The parts that work on one project folder."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from threading import Event

from pycoded.workspace.background import Background
from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.checkpoints.completion import completion_problem
from pycoded.workspace.checkpoints.record import Record
from pycoded.workspace.credentials import CredentialFinder
from pycoded.workspace.files import Files
from pycoded.workspace.git import Git, GitResult
from pycoded.workspace.identity import recognise, remember
from pycoded.workspace.ledger import Ledger
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.scan import Scanner
from pycoded.workspace.secrets import Secrets
from pycoded.workspace.shell import CommandResult, Shell, Show
from pycoded.workspace.staging import Staging
from pycoded.workspace.unfinished import recover_from_kill
from pycoded.workspace.writing import check_changes, write_changes


class Workspace:
    def __init__(self, root: Path, command_env: Mapping[str, str]) -> None:
        self.root = root.resolve()
        self.notices = [*recognise(self.root), *recover_from_kill(self.root)]  # for the front end to show
        self.secrets = Secrets(self.root)
        self.ledger = Ledger()
        self.staging = Staging(self.root)
        self.pipeline = ExecutionPipeline(self.root, self.staging, self.secrets)
        self.files = Files(self.pipeline, self.staging, self.ledger)
        self.shell = Shell(self.root, command_env)
        self.credentials = CredentialFinder(self.root, self.shell.env)
        self.git = Git(self.shell, self.pipeline, self.secrets)
        self.scanner = Scanner(self.pipeline, self.staging, self.secrets, self.git)
        self.background = Background(self.shell)
        self.record = Record(self.root, self.git, self.ledger)

    def apply(self, changes: ChangeSet) -> None:
        """Write reviewed changes. If any file is stale or out of bounds, none is written."""
        if not changes:
            return
        check_changes(self.root, changes)
        self.record.write(changes, partial(write_changes, self.root, changes))
        for change in changes:
            self.ledger.settle(change.path, change.after.content if change.after else None)

    def run_command(
        self, command: str, timeout: float, cancelled: Event, show: Show, merged: bool = False
    ) -> CommandResult:
        """Run a shell command at the root, between checkpoints. `merged` sends its stderr into its stdout."""
        arguments = self.shell.arguments_for(command, timeout)
        run = partial(self.shell.run, arguments, timeout, cancelled, show, merged=merged)
        return self.record.run(command, run, cancelled, show)

    def commit(self, message: str, cancelled: Event, show: Show, *, add_all: bool) -> GitResult:
        track = partial(self.record.run, "git commit", cancelled=cancelled, show=show)
        return self.git.commit(message, cancelled, show, add_all=add_all, track=track)

    def completion_problem(self) -> str | None:
        """What is missing, if this turn has not made a change that rests on a read."""
        return completion_problem(self.record, self.ledger)

    def close(self) -> None:
        """End every running command."""
        self.shell.close()
        self.record.close()
        remember(self.root)
