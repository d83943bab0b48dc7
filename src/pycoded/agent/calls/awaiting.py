"""The commands and jobs whose changes still await review."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, field

from pycoded.agent.permissions.rules import Rule
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.workspace.disk import Stamp
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.calls.results import OpenCall


class Watched(Struct, eq=False):
    """A command or a job whose changes may need review."""

    mark: ReviewMark
    is_allowed: bool  # by a rule, or by the user beforehand
    name: str = "run_command"
    command: str = ""  # empty if only the record knows it
    was_approved: bool = False
    offer: tuple[Rule, ...] = ()
    call: "OpenCall | None" = None  # None for a job, and for what an earlier run left


class Awaiting(Struct):
    """What outlasts a reply."""

    watched: list[Watched] = field(default_factory=list)
    told: set[str] = field(default_factory=set)  # the limits of checkpoints that the user has heard of
    starters: dict[str, Stamp | None] = field(default_factory=dict)  # as at the last glance
    is_closed: bool = False  # pycoded is quitting, so all is left to the next start
    is_put_off: bool = False  # the turn was cancelled where no answer can be waited for

    @property
    def may_ask(self) -> bool:
        return not (self.is_closed or self.is_put_off)

    @property
    def commands(self) -> list[Watched]:
        return [each for each in self.watched if each.call]

    @property
    def jobs(self) -> list[Watched]:
        return [each for each in self.watched if not each.call]

    def open_review(self) -> ReviewMark | None:
        """The mark of the reply's latest command whose changes await review."""
        return next((each.mark for each in reversed(self.commands) if each.mark.is_held), None)

    async def adopt(self, workspace: Workspace) -> bool:
        """Take over what a pycoded that has ended left unreviewed. Return whether there is any."""
        if marks := list(ReviewMark.abandoned(workspace.root)):
            from pycoded.workspace.history.reviewing.pending import remove_unused

            await in_worker(partial(remove_unused, workspace, marks), cancelled := threading.Event())
            self.watched += (Watched(mark, mark.is_waived) for mark in marks if mark.is_held)
            stop_if_cancelled(cancelled)
        return any(mark.is_held for mark in marks)

    def abandon(self) -> None:
        for each in self.watched:
            each.mark.abandon()
