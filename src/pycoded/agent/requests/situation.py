"""What the model is told of where it works: the date, the system, git, the sandbox, deny rules and who is there."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import date
from itertools import accumulate, takewhile
from threading import Event

from msgspec import Struct

from pycoded.agent.permissions.policy import MAX_CALLS
from pycoded.daemon_threads import start_daemon
from pycoded.errors import ToolError
from pycoded.text.cutting import shorten
from pycoded.text.masking import Gate, encodable
from pycoded.workspace.disk import repository_top
from pycoded.workspace.git.repository import branch_at
from pycoded.workspace.project import Project

GIT_SECONDS = 0.15  # the longest that a request waits for git
FRESH_SECONDS = 20  # for which a look that was started ahead still counts
MAX_NAMED_CHANGES = 3
MAX_NAME_CHARACTERS = 60
MAX_DENIED_CHARACTERS = 600
HEADING = "# Environment\n"
DENIED = "denied"  # a topic
_DENIED = "The user's deny rules refuse these, so do without them: {}."
_CONDUCT = "Follow the project's conventions. Do not commit unless asked."
_SANDBOX = "Commands run in {shell}, in a sandbox: they write only the project and /tmp. {hosts}"
_NO_SANDBOX = "Commands run in {shell} with the user's full rights: {why}."
_ATTENDED = f"""\
Respect a rejection. A turn allows {MAX_CALLS} calls. To ask what only the user can decide, make no call, and end \
with 2-5 options:
<clarification><question>…</question><option>…</option><option>…</option></clarification>"""
_UNATTENDED = "Nobody can answer questions or approve anything. Decide for yourself, and report what you assumed."


class _Look(Struct, frozen=True):
    rows: Future[list[str]]
    cancelled: Event
    started: float


class Situation:
    def __init__(
        self,
        project: Project,
        gate: Gate,
        budget: str = "",
        *,
        is_attended: bool,
        denied: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        self._denied = denied
        self._budget = budget
        self._is_attended = is_attended
        self._project = project
        self._gate = gate
        self._changes = ""  # in the work tree, at the last look
        self._look: _Look | None = None

    def facts(self, *, has_shell: bool, explains_user: bool) -> dict[str, str]:
        """By topic, those that a note must correct when they change."""
        facts = {"date": f"Today is {date.today():%Y-%m-%d}."}
        if has_shell:
            facts["commands"] = self._commands(self._project.sandbox.rung, self._project.sandbox.problem)
        if rules := self._denied():
            facts[DENIED] = _DENIED.format(self._listed(rules))
        if explains_user:
            facts["user"] = _ATTENDED if self._is_attended else f"{_UNATTENDED} {self._budget}".rstrip()
        return facts

    def may_still_hold(self) -> list[str]:
        """What an earlier run may have found out, and this one will know only at its first command."""
        return [self._commands("", "missing")] if self._project.sandbox.rung is None else []

    def section(self, facts: Mapping[str, str]) -> str:
        """For a system prompt."""
        system = os.uname()
        name = "macOS" if system.sysname == "Darwin" else system.sysname
        return HEADING + "\n".join([f"{name} {system.machine}. {self._git()}", *facts.values(), _CONDUCT])

    def start_looking(self) -> None:
        """Give git a head start, so that `look_at_git` need not wait."""
        look, git = self._look, self._project.git
        if repository_top(self._project.root) and not (look and time.monotonic() - look.started < FRESH_SECONDS):
            cancelled = Event()
            self._look = _Look(start_daemon(lambda: git.changes(cancelled)), cancelled, time.monotonic())
            if look:
                look.cancelled.set()

    async def look_at_git(self) -> None:
        """Call this before `section`. If git is slow or fails, that names only the branch."""
        self.start_looking()
        look, self._look, self._changes = self._look, None, ""
        if not look:
            return
        try:
            with suppress(TimeoutError, ToolError):
                self._changes = self._described(await asyncio.wait_for(asyncio.wrap_future(look.rows), GIT_SECONDS))
        finally:
            look.cancelled.set()

    def _commands(self, rung: str | None, problem: str) -> str:
        """A sandbox starts with the first command. Until then, one that is wanted is taken to work."""
        shell = os.path.basename(self._project.shell.program)
        if rung == "":
            return _NO_SANDBOX.format(shell=shell, why="no sandbox works here" if problem else "the sandbox is off")
        hosts = "The user is asked about hosts." if self._is_attended else "Hosts not yet allowed are refused."
        return _SANDBOX.format(shell=shell, hosts=hosts)

    def _listed(self, rules: Sequence[str]) -> str:
        """Whole rules, as many as fit."""
        sizes = accumulate(len(rule) + len("``, ") for rule in rules)
        count = len(list(takewhile(lambda size: size <= MAX_DENIED_CHARACTERS, sizes)))
        named = ", ".join(f"`{rule}`" for rule in rules[:count])
        more = f"{len(rules) - count:,} not listed here" if count < len(rules) else ""
        return encodable(self._gate.mask(", and ".join(filter(None, [named, more]))))

    def _git(self) -> str:
        if not repository_top(root := self._project.root):
            return "No git repository."
        branch = branch_at(root)
        known = "; ".join(filter(None, [branch and f"on {self._quoted(branch)}", self._changes]))
        return f"Git (a snapshot): {known or 'a repository'}."

    def _described(self, rows: list[str]) -> str:
        named = [f"{row[:2].strip()} {self._quoted(row[3:])}" for row in rows[:MAX_NAMED_CHANGES]]
        more = f" and {len(rows) - len(named):,} more" if len(rows) > len(named) else ""
        return f"uncommitted: {', '.join(named)}{more}" if rows else "clean"

    def _quoted(self, name: str) -> str:
        """Whoever made the repository chose it, so it must not pass for a line of the prompt."""
        return repr(shorten(encodable(self._gate.mask(name)), MAX_NAME_CHARACTERS))
