"""Runs a command line so that its result tells which checks ran in it, and how each one ended."""

import os
import re
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from pycoded.workspace.checks.known import KnownChecks, folders_named, layers_of
from pycoded.workspace.checks.line import IS_EXPANDED, NOT_FOLLOWED, Site, outline_for, sites_in
from pycoded.workspace.checks.marks import Marks, Runs, can_mark, ends_line
from pycoded.workspace.checks.run import CheckRun
from pycoded.workspace.disk import is_within
from pycoded.workspace.process.shell import CommandResult, Shell
from pycoded.workspace.syntax.script import program_of

_HERE = re.compile(r"^\$(PWD|\{PWD\}|\(pwd\))(?=/|$)")
_SIGNALLED = 128  # a shell adds the signal's number to this
_TIMEOUT_STATUS = 124  # of the program `timeout`
_TIMED_OUT, _NOT_STARTED = "it timed out", "it could not start"
_NO_VERDICT = {126: _NOT_STARTED, 127: _NOT_STARTED, _SIGNALLED + signal.SIGPIPE: "its output was cut off"}
_UNENDED = {"timeout": _TIMED_OUT, "cancelled": "it was stopped", "exited": "its end was not seen"}


class CheckWatcher:
    def __init__(self, shell: Shell, own_checks: Callable[[], Sequence[str]]) -> None:
        self._folders = [os.path.realpath(folder) for folder in shell.writable]
        self._root = self._folders[0]
        self._own_checks = own_checks

    def run(self, run: Callable[..., CommandResult], arguments: Sequence[str]) -> CommandResult:
        """`arguments` are those of `Shell.arguments_for`. `run` takes such arguments, and a `sieve`."""
        shell, *options, line = arguments
        known = KnownChecks(self._own_checks())
        if not known.may_be_in(line):
            return run(arguments)
        if not (sites := sites_in(line, outline := outline_for(line), known, self._is_ours)):
            return run(arguments)
        marks, first = Marks(), sites[0]
        if len(outline.parts) == 1 and ends_line(line, first.part) and not (first.part.opens_files or first.why_unseen):
            marks.runs[0][self._root].unended = 1  # the line is the check
        else:
            sites = [_if_markable(site, line, is_bash=program_of(shell) == "bash") for site in sites]
            if parts := {number: site.part for number, site in enumerate(sites) if not site.why_unseen}:
                has_jobs = any(part.is_background for part in outline.parts)
                arguments = [shell, *options, marks.put_into(line, parts, has_jobs=has_jobs)]
        result = run(arguments, sieve=marks)
        found = (self._runs_of(site, marks.runs[number], line, result) for number, site in enumerate(sites))
        checks = tuple(check for runs in found for check in runs)
        return replace(result, checks=checks, note=result.note + _hidden_failures(checks, result))

    def unwatched(self, line: str, why: str = "") -> list[CheckRun]:
        """The checks in a line, from its text alone."""
        known = KnownChecks(self._own_checks())
        sites = sites_in(line, outline_for(line), known, self._is_ours) if known.may_be_in(line) else []
        return [CheckRun(site.check.name, site.command, site.check.kind, None, why) for site in sites]

    def _runs_of(self, site: Site, seen: dict[str, Runs], line: str, result: CommandResult) -> Iterator[CheckRun]:
        writes = site.follows_writes, site.precedes_writes, site.is_beside_work
        unknown = CheckRun(site.check.name, site.command, site.check.kind, None, site.why_unseen, *writes)
        if site.why_unseen:
            yield unknown
        for folder, runs in seen.items():
            if ends_line(line, site.part) and result.ending == "exited":
                runs.end(result.exit_code if result.exit_code >= 0 else _SIGNALLED - result.exit_code)
            why = _UNENDED[result.ending] if runs.unended else self._why_no_verdict(site, folder, runs.status)
            command = f"{self._way_to(folder)}{site.command}"
            yield replace(unknown, command=command, status=None if why else runs.status, why_unknown=why)

    def _why_no_verdict(self, site: Site, folder: str, status: int) -> str:
        named = [_HERE.sub(".", os.path.expanduser(each)) for each in folders_named(site.words)]
        if any(IS_EXPANDED.search(each) for each in named):
            return "its folder is not known"
        target = os.path.realpath(os.path.join(folder, *named))
        is_above = is_within(self._root, target) and os.path.lexists(os.path.join(target, ".git"))
        if not (os.path.isabs(folder) and (is_above or self._is_ours(target))):
            return "it ran outside the project"
        is_limited = any(program_of(layer[0]) == "timeout" for layer in layers_of(site.words))
        if is_limited and status == _TIMEOUT_STATUS:
            return _TIMED_OUT
        if is_limited and status == 0 and "--preserve-status" in site.words:
            return "it may have timed out"
        return _NO_VERDICT.get(status, "")

    def _way_to(self, folder: str) -> str:
        if (real := os.path.realpath(folder)) == self._root:
            return ""
        return f"cd {shlex.quote(os.path.relpath(real, self._root) if is_within(real, self._root) else folder)} && "

    def _is_ours(self, path: str) -> bool:
        return any(is_within(os.path.realpath(path), folder) for folder in self._folders)


def _hidden_failures(checks: Sequence[CheckRun], result: CommandResult) -> str:
    """Behind `| tail` or `;`, a failed check leaves an exit code of 0, which a model would take for a pass."""
    failed = dict.fromkeys(f"{check.name} exited with {check.status}" for check in checks if check.status)
    return f"\n[In this line, {' and '.join(failed)}.]" if failed and result.exit_code == 0 else ""


def _if_markable(site: Site, line: str, *, is_bash: bool) -> Site:
    is_seen = is_bash and can_mark(line, site.part)
    return site if is_seen or site.why_unseen else site._replace(why_unseen=NOT_FOLLOWED)
