"""The parts that work on one project folder."""

from collections.abc import Mapping
from pathlib import Path
from threading import Event

from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.files import Files
from pycoded.workspace.git import Git
from pycoded.workspace.ledger import Ledger
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.scan import Scanner
from pycoded.workspace.secrets import Secrets
from pycoded.workspace.shell import CommandResult, Shell, Show
from pycoded.workspace.staging import Staging
from pycoded.workspace.writing import write_changes


class Workspace:
    def __init__(self, root: Path, command_env: Mapping[str, str]) -> None:
        self.root = root.resolve()
        self.secrets = Secrets()
        self.ledger = Ledger()
        self.staging = Staging(self.root)
        self.pipeline = ExecutionPipeline(self.root, self.staging, self.secrets)
        self.files = Files(self.pipeline, self.staging, self.ledger)
        self.shell = Shell(self.root, command_env)
        self.git = Git(self.shell, self.pipeline, self.secrets)
        self.scanner = Scanner(self.pipeline, self.staging, self.secrets, self.git)

    def apply(self, changes: ChangeSet) -> None:
        """Write reviewed changes. If any file is stale or out of bounds, none is written."""
        write_changes(self.root, changes)
        for change in changes:
            self.ledger.settle(change.path, change.after.content if change.after else None)

    def run_command(
        self, command: str, timeout: float, cancelled: Event, show: Show, merged: bool = False
    ) -> CommandResult:
        """Run a shell command at the root. `merged` sends its stderr into its stdout."""
        arguments = self.shell.arguments_for(command, timeout)
        return self.shell.run(arguments, timeout, cancelled, show, merged=merged)

    def close(self) -> None:
        """End every running command."""
        self.shell.close()
