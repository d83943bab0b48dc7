"""When the review that follows sandboxed commands comes. `settling.py` holds that review.

The result of a command whose changes await it is held back until it is known what stands.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from pycoded.agent.calls.awaiting import Awaiting, Watched
from pycoded.agent.calls.results import OpenCall, Results
from pycoded.agent.calls.review import StopCalls
from pycoded.agent.events import Listener, Notice, Outcome
from pycoded.agent.permissions.approval import Approval, Decision
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.verdict import Verdict
from pycoded.agent.workers import stop_if_cancelled
from pycoded.errors import ToolError
from pycoded.tools.tool import Risk, Tool
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.history.report import by_products
from pycoded.workspace.history.steps import RecordedStep
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.calls.settling import Settler

ON_DISK = Approval((), "", Risk.CONFIRM, {}, shell_argument="command", occasion="after")


class CommandReview:
    def __init__(
        self,
        policy: ExecutionPolicy,
        workspace: Workspace,
        awaiting: Awaiting,
        results: Results,
        emit: Listener,
        cancelled: threading.Event,
    ) -> None:
        self.notes: list[str] = []  # for the model, on changes that belong to none of these calls
        self.has_reason = False  # the user gave one with a rejection, or wrote comments
        self._policy = policy
        self._workspace = workspace
        self._awaiting = awaiting
        self._results = results
        self._emit = emit
        self._cancelled = cancelled
        self._unnamed: list[RecordedStep] = []  # those whose by-products the user has yet to hear of
        self._is_urgent = self._are_jobs_urgent = False

    @asynccontextmanager
    async def watching(self, call: OpenCall, tool: Tool, approval: Approval, verdict: Verdict) -> AsyncIterator[None]:
        """Around the work of any tool. What needs no question is settled at once."""
        if not tool.is_confined or verdict.access.only_reads:
            yield
            return
        policy, record, is_inside = self._policy, self._workspace.record, not verdict.access.is_outside
        was_approved = policy.will_ask(approval, verdict)
        is_allowed = verdict.is_allowed or was_approved or not verdict.is_sandboxed
        mark = ReviewMark.new(is_waived=not policy.will_ask(ON_DISK, Verdict(is_allowed=is_allowed)))
        command = tool.command_in(approval.arguments) or ""
        watched = Watched(mark, is_allowed, tool.name, command, was_approved, verdict.offer)
        # What a sandboxed job does during a command outside is recorded as that command's.
        first, record.mark = len(record.steps), mark if is_inside or self._awaiting.jobs else None
        try:
            yield
        finally:
            record.mark, steps = None, record.steps[first:]
            if not was_approved:
                policy.unreviewed.add(folder for step in steps for folder in step.dependencies)
            if not (was_approved or is_inside):
                policy.unreviewed.add(each.path for step in steps for each in step.changes if not each.is_data)
            if mark.is_held:
                has_ended = bool(steps) and all(step.outcome == "done" for step in steps)
                watched.call = call if has_ended and is_inside else None
                await self._take_in(watched, steps)

    async def review_if_urgent(self) -> None:
        """No later call may find the project with files set aside, or act on a change that starts programs."""
        if self._is_urgent or self._are_jobs_urgent:
            await self.review()

    async def glance_at_jobs(self) -> None:
        """A checkpoint costs too much for every reply, so take one only if what starts programs differs."""
        if not (jobs := self._awaiting.jobs):
            return
        try:
            before, self._awaiting.starters = self._awaiting.starters, await self._settler.starters()
            if self._awaiting.starters != before:
                self._are_jobs_urgent |= await self._settler.set_aside(jobs, looks_again=True)
        except ToolError as error:
            self._emit(Notice(str(error), "error"))

    async def review_before(self, tool: Tool, verdict: Verdict) -> bool:
        """For a call that commits or leaves the sandbox, review everything. Return whether there was anything."""
        is_harmless = tool.is_staged or verdict.is_sandboxed or (tool.risk is Risk.SAFE and not tool.source)
        if is_due := bool(self._awaiting.watched) and not is_harmless:
            await self.review(with_jobs=True)
        return is_due

    async def review(self, *, with_jobs: bool = False) -> None:
        """Review what has changed so far. A cancel waits for the answer, and a rejection stops the calls."""
        self._name_by_products()
        commands, jobs = self._awaiting.commands, self._awaiting.jobs if with_jobs or self._are_jobs_urgent else []
        self._is_urgent = self._are_jobs_urgent = False
        if not (self._awaiting.may_ask and (commands or jobs)):
            return
        decisions = [*await self._settle(commands), *await self._settle(jobs)]
        self.has_reason |= any(each.is_explained for each in decisions)
        if (task := asyncio.current_task()) and task.cancelling():
            self._cancelled.set()
        stop_if_cancelled(self._cancelled)
        if any(not (each.approved or each.is_explained) for each in decisions):
            raise StopCalls("the user rejected the changes before it", Outcome.REJECTED)
        if any(each.rejected or not each.approved for each in decisions):
            raise StopCalls("the user rejected some of the changes before it")

    def release(self) -> None:
        """Give their results to the calls that are still held. Their changes then wait as a job's do."""
        for each in self._awaiting.commands:
            call, each.call = each.call, None
            if call and call.is_held:
                call.comments.append("Its changes are on disk, and the user has yet to review them.")
                self._results.release(call)

    @cached_property
    def _settler(self) -> "Settler":
        """Loaded only once a command has changed something."""
        from pycoded.agent.calls.settling import Settler

        return Settler(self._policy, self._workspace, self._awaiting, self._emit, self._cancelled, self.notes.append)

    async def _take_in(self, watched: Watched, steps: Sequence[RecordedStep]) -> None:
        is_alone, call = not self._awaiting.commands, watched.call
        self._unnamed += steps if call else ()
        if call and all(step.is_empty for step in steps):
            watched.mark.remove()
        else:
            self._awaiting.watched.append(watched)
        try:
            if call and watched.mark.is_held:
                need = await self._settler.examine(watched)
                self._is_urgent |= need == "now"
                # A waived change may build on one that is yet to be reviewed, and must then go back with it.
                call.is_held |= need in ("now", "later") or (need == "waived" and not is_alone)
                if not call.is_held:
                    await self._settle([watched])
            if jobs := self._awaiting.jobs:  # a checkpoint has just shown what they did
                self._are_jobs_urgent |= await self._settler.set_aside(jobs, looks_again=not steps)
        except ToolError as error:
            self._emit(Notice(str(error), "error"))

    async def _settle(self, watched: Sequence[Watched]) -> list[Decision]:
        if not watched:
            return []
        try:
            decisions = await self._settler.settle(watched)
        except ToolError as error:
            self._emit(Notice(f"What a command changed is still to be reviewed. {error}", "error"))
            self.release()
            return []
        self._awaiting.watched[:] = [each for each in self._awaiting.watched if each.mark.is_held]
        for each in watched:
            if each.call:
                self._results.release(each.call)
        return decisions

    def _name_by_products(self) -> None:
        """A run with nobody to ask has them in its report."""
        steps, self._unnamed = self._unnamed, []
        limits = dict.fromkeys(limit for step in steps for limit in step.limits if limit not in self._awaiting.told)
        self._awaiting.told.update(limits)
        if steps and self._policy.has_reviewer and (sentences := [*by_products(steps), *limits]):
            self._emit(Notice(" ".join(sentences)))
