"""One agent's work in a Project: its staged edits, its reads, its approved secrets and its turn's record."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from threading import Event
from typing import TYPE_CHECKING

from pycoded.errors import OutsideError, ToolError, UnapprovedError
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.edit.read_ledger import ReadLedger
from pycoded.workspace.edit.staging import Staging
from pycoded.workspace.git.commands import GitResult, Run, Work
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.history.report import TurnRecord
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.paths.bounds import leaves_root
from pycoded.workspace.paths.outside import Answer, OutsideReads
from pycoded.workspace.paths.pipeline import ExecutionPipeline
from pycoded.workspace.process.jobs import Job
from pycoded.workspace.process.output import BoundedOutput, drawn_output
from pycoded.workspace.process.shell import CommandResult, Show
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.search.scan import OutputMode, Scan, Scanner

if TYPE_CHECKING:
    from pycoded.workspace.edit.files import Files
    from pycoded.workspace.history.checking import Checking
    from pycoded.workspace.search.grep import LineMatch
    from pycoded.workspace.web.reader import WebReader


class Workspace:
    """`requires_reads` is off where each call is a process of its own, which remembers no read.

    A subagent's has its parent's `record`, so that its work is part of that turn.
    """

    def __init__(self, project: Project, *, requires_reads: bool = True, record: TurnRecord | None = None) -> None:
        self.project = project
        self.root = project.root
        self.approved_secrets: set[str] = set()  # paths that the user has approved for the running call
        self.ledger = ReadLedger(is_enforced=requires_reads)
        self.staging = Staging(self.root, project.buffers)
        self.outside = OutsideReads(
            project.bounds, project.secrets, project.outputs, project.skills, lambda: project.sandbox.temporary_folder
        )
        self.pipeline = ExecutionPipeline(
            project.bounds, self.staging, project.secrets, self.approved_secrets, self.outside
        )
        self.scanner = Scanner(self.pipeline, self.staging, project.secrets, project.inventory, project.outputs.mask)
        self.record = record or TurnRecord(self.ledger)

    @cached_property
    def files(self) -> "Files":
        from pycoded.workspace.edit.files import Files

        return Files(self.pipeline, self.staging, self.ledger, self.project.outputs.mask)

    @cached_property
    def checking(self) -> "Checking":
        """Loaded only once a command runs, like the recorder."""
        from pycoded.workspace.history.checking import Checking

        return Checking(self.project, self.record)

    @cached_property
    def web(self) -> "WebReader":
        from pycoded.workspace.web.reader import WebReader

        return WebReader(lambda text: self.project.known_credentials().mask(text))

    def settle(self, stop: UnapprovedError, answer: Answer) -> None:
        """Note the answer, for when the tool that was stopped starts again."""
        if isinstance(stop, OutsideError):
            self.outside.settle(stop, answer)
        elif answer == "refused":
            raise stop
        else:
            self.approved_secrets.add(stop.path)

    def end_call(self) -> None:
        self.approved_secrets.clear()
        self.outside.end_call()

    def apply(self, changes: ChangeSet) -> None:
        """Write reviewed changes. If any file is stale or out of bounds, none is written."""
        if not changes:
            return
        from pycoded.workspace.edit.writing.writer import check_changes, write_changes

        for change in changes:
            if self.project.bounds.top_of(change.path) is None:
                raise ToolError(f"{change.path} is not a path inside the project root.")
        with self.project.buffers.saved_for(changes) if self.project.buffers else nullcontext():
            check_changes(self.root, changes)
            self.project.recorder.write(
                self.record.turn, changes, partial(write_changes, self.root, changes), self.record.add
            )
        for change in changes:
            self.ledger.settle(change.path, change.after.content if change.after else None)

    def grep(
        self,
        scan: Scan,
        pattern: str,
        *,
        ignore_case: bool = False,
        context_lines: int = 0,
        output_mode: OutputMode = "content",
    ) -> "Iterator[LineMatch]":
        from pycoded.workspace.search.grep import grep

        for match in grep(
            self.scanner, scan, pattern, ignore_case=ignore_case, context_lines=context_lines, output_mode=output_mode
        ):
            if not match.is_utf8:
                self.ledger.note_garbled(match.text)
            yield match

    def run_command(
        self,
        command: str,
        timeout: float,
        cancelled: Event,
        show: Show,
        merged: bool = False,
        access: Access = Access(),
        into: BoundedOutput | None = None,
    ) -> CommandResult:
        """Run a shell command at the root, between checkpoints unless it can only read.

        `merged` sends its stderr into its stdout, which `into` collects.
        """
        project, arguments = self.project, self.project.shell.arguments_for(command, timeout)
        access = self._with_what_it_names(command, access)

        def work(run: Run) -> CommandResult:
            return project.checks.run(
                partial(run, timeout=timeout, cancelled=cancelled, show=show, merged=merged, into=into), arguments
            )

        if not (access.only_reads and project.sandbox.rung):
            return self._recorded(command, access, work, cancelled, show)
        project.credentials.look_on_disk(command, access.named)
        read = partial(work, partial(project.sandbox.run, access, None))
        if not project.checks.unwatched(command):
            return read()
        # It changes nothing, but the receipt must know which files its checks saw.
        checked, before = self.checking.begin_line(), self.checking.look(cancelled)
        result = read()
        checked(result.checks, before, before and self.checking.look(cancelled))
        return result

    def run_hook(
        self, label: str, access: Access, work: Work, cancelled: Event, *, joins_turn: bool, mark: ReviewMark | None
    ) -> CommandResult:
        """What it changes is reviewed only under a `mark`. Unless it `joins_turn`, it counts as the user's own work."""
        project = self.project
        if joins_turn and not access.only_reads:
            first = len(self.record.steps)
            result = self._recorded(label, access, work, cancelled, lambda text: None, mark=mark)
            self.record.hook_steps.update(range(first, len(self.record.steps)))
            for each in (change for step in self.record.steps[first:] for change in step.changes):
                if each.before and each.after and each.before.sha256 and each.after.sha256:
                    self.ledger.record_reformat(each.path, each.before.sha256, each.after.sha256)
            return result
        if access.only_reads or access.is_outside:
            project.credentials.look_on_disk(label)
            return work(partial(project.sandbox.run, access, None))
        project.recorder.look(cancelled)  # the sandbox's plan is made from a checkpoint
        return work(partial(project.sandbox.run, access, self._look_for_credentials(label)))

    def start_job(self, command: str, cancelled: Event, show: Show, access: Access = Access()) -> Job:
        """Start a background command, after a checkpoint."""
        stop_watching = self.project.recorder.watch_job(self.record.turn, command, cancelled, show, self.record.mark)
        access = self._with_what_it_names(command, access)
        confinement = self.project.sandbox.confine(access, self._look_for_credentials(command), is_job=True)
        try:
            env = None if confinement else self.project.sandbox.variables_outside()
            job = self.project.jobs.start(command, drawn_output(self.project.outputs), stop_watching, confinement, env)
        except ToolError:
            stop_watching()
            if confinement:
                confinement.close()
            raise
        self.checking.note_unseen(self.project.checks.unwatched(command, "it was in the background"))
        return job

    def catch_up_with_jobs(self) -> TurnRecord:
        """The turn's record, with what has changed so far while its jobs ran."""
        if self.project.jobs.jobs:
            with suppress(ToolError), self.project.recorder.journal() as journal:
                self.project.recorder.catch_up()
                self.record.take_in_jobs(journal.steps(self.record.turn.id))
        return self.record

    def diff_in_git(self, path: str, cancelled: Event, *, staged: bool) -> GitResult:
        return self.project.git.diff(_in_project(self.pipeline.resolve(path)), cancelled, staged=staged)

    def stage_in_git(
        self, paths: Sequence[str], cancelled: Event, access: Access = Access(writes_git=True)
    ) -> GitResult:
        approved = self.approved_secrets
        access = access._replace(readable=(*access.readable, *(os.path.join(self.root, path) for path in approved)))
        track = partial(self._staged, access, cancelled=cancelled)
        with self._index_recorded():
            return self.project.git.add(
                [*map(_in_project, self.pipeline.resolve_all(paths))], cancelled, approved, track
            )

    def commit(
        self, message: str, cancelled: Event, show: Show, access: Access = Access(writes_git=True), *, add_all: bool
    ) -> GitResult:
        git, track = self.project.git, partial(self._recorded, "git commit", access, cancelled=cancelled, show=show)
        stage = partial(self.stage_in_git, ["."], cancelled, access) if add_all else None
        with self._index_recorded():
            return git.commit(message, cancelled, show, stage, track)

    def _with_what_it_names(self, command: str, access: Access) -> Access:
        """Skills, and kept output: a project's scripts have no business with what other commands printed."""
        outputs, access = self.project.outputs, access._replace(skills=self.project.skills.for_command(command))
        return access._replace(kept_output=outputs.folder) if outputs.is_named_in(command) else access

    def _staged(self, access: Access, work: Work, cancelled: Event) -> CommandResult:
        """A filter is the project's own code. The sandbox lets it write only what a checkpoint holds."""
        if access.is_outside or not self.project.sandbox.open():
            return work(self.project.shell.run)
        return self._recorded("git add", access, work, cancelled, lambda text: None)

    def _recorded(
        self, label: str, access: Access, work: Work, cancelled: Event, show: Show, *, mark: ReviewMark | None = None
    ) -> CommandResult:
        def look_and_run() -> CommandResult:
            tree = self._look_for_credentials(label)  # for live output, and since it may delete a secret file
            return work(partial(self.project.sandbox.run, access, tree))

        record, mark = self.record, mark or self.record.mark
        result = self.project.recorder.run(
            record.turn, label, look_and_run, cancelled, show, record.add, mark, self.checking.begin_line()
        )
        if not all(each.is_beside_work for each in result.checks):
            record.lines_of_checks.add(label)
        self._look_for_credentials(label)  # it may have written one
        return result

    def _look_for_credentials(self, command: str) -> Tree:
        """Return the last checkpoint, which is empty if the store has failed or the command deleted it."""
        tree: Tree = {}
        with suppress(ToolError), self.project.recorder.journal() as journal:
            tree = journal.tree()
        if tree:
            self.project.credentials.look_in_checkpoint(tree, command)
        else:
            self.project.credentials.look_on_disk(command)
        return tree

    def _index_recorded(self) -> AbstractContextManager[None]:
        return self.project.recorder.noting_git(
            self.record.turn, filter(None, [self.project.inventory.top().repository])
        )


def _in_project(path: str) -> str:
    if leaves_root(path):
        raise ToolError(f"{path} is in an added folder, and git's tools serve the project only. Run `git -C FOLDER …`.")
    return path
