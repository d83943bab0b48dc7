"""Holds back the results of calls that staged changes, until it is known what reached the disk."""

import threading
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial

from pycoded.agent.calls.results import Results, ReviewReport
from pycoded.agent.events import CallOutcome, Listener, Notice, Outcome
from pycoded.agent.permissions.approval import Approval, Decision
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import PycodedError
from pycoded.messages import Json
from pycoded.tools.tool import Risk, Tool
from pycoded.workspace.edit.changes import ChangeSet, FileChange
from pycoded.workspace.edit.selection import without
from pycoded.workspace.workspace import Workspace


class StopCalls(BaseException):
    """No further call of this reply runs. Like a cancel, it passes through tools and programs."""

    def __init__(self, why: str, outcome: Outcome | None = None) -> None:
        self.why = why
        self.outcome = outcome  # None if the turn still goes on


@dataclass(eq=False)
class OpenCall:
    """A call, or a whole program, that has no recorded result yet."""

    id: str
    has_begun: bool = False
    result: str | None = None  # None while it runs
    staged: dict[str, Tool] = field(default_factory=dict)  # by path
    written: list[FileChange] = field(default_factory=list)


class ChangeReview:
    def __init__(
        self,
        policy: ExecutionPolicy,
        workspace: Workspace,
        results: Results,
        emit: Listener,
        cancelled: threading.Event,
    ) -> None:
        self._policy = policy
        self._workspace = workspace
        self._results = results
        self._emit = emit
        self._cancelled = cancelled
        self._open: dict[str, OpenCall] = {}

    def start(self, call_id: str) -> OpenCall:
        return self._open.setdefault(call_id, OpenCall(call_id))

    async def claim(self, call: OpenCall, tool: Tool) -> None:
        """Tie what was just staged to this call. With nobody to review it, it is written at once."""
        paths = self._workspace.staging.touched()
        if self._policy.is_attended:
            call.staged |= dict.fromkeys(paths, tool)
        elif paths:
            changes = self._workspace.staging.close()
            await in_worker(partial(self._workspace.apply, changes), self._cancelled)
            call.written += changes

    def finish(self, call: OpenCall, result: str) -> None:
        call.result = result
        if not call.staged:
            self._record(call, "cancelled" if self._cancelled.is_set() else "done", result)

    def fail(self, call: OpenCall, problem: str, details: Json) -> None:
        """A program that fails may have left its changes half made, so the open set goes with it."""
        had_staged = bool(call.staged)
        problem += "\nIts pending file changes were discarded." * had_staged
        self._record(call, "cancelled" if self._cancelled.is_set() else "failed", problem, details)
        if had_staged:
            self.discard("a later program failed")

    def discard(self, why: str) -> None:
        self._workspace.staging.close()
        for call in list(self._open.values()):
            fate = "Discarded, not written" if call.staged else "Stopped" if call.has_begun else "Not run"
            self._record(call, "cancelled", f"{fate}: {why}.")

    async def close(self) -> None:
        """Review the open set and apply it."""
        if not (calls := [call for call in self._open.values() if call.staged]):
            return
        changes = self._workspace.staging.close()
        try:
            decision = await self._review(changes, calls) if changes else Decision(approved=True)
            applied = await in_worker(partial(self._apply, changes, decision), self._cancelled)
        except (PycodedError, OSError) as error:
            for call in calls:
                self._record(call, "failed", self._results.explain(error))
            stop_if_cancelled(self._cancelled)
            raise StopCalls("the file changes before it failed") from error
        fates = ReviewReport(changes, applied, decision.rejected)
        unclaimed = {change.path: change for change in applied}
        for call in calls:
            paths, call.staged = call.staged, {}
            call.written += [unclaimed[path] for path in paths if path in unclaimed]
            for path in paths.keys() - fates.partial:
                unclaimed.pop(path, None)
            if not fates.unmet.isdisjoint(paths):
                # The call's own result describes, and may hash, content that was never written.
                stopped = " The program was stopped." * (call.result is None)
                heading = f"The user rejected some of the changes.{stopped}{_reason(decision)}"
                self._record(call, "rejected", f"{heading}\n{fates.describe(paths)}", told=paths)
            elif call.result is not None:
                self._record(call, "done", call.result)
        for path in fates.partial:
            self._workspace.ledger.settle(path, None)
        stop_if_cancelled(self._cancelled)
        if fates.unmet:
            raise StopCalls("the user rejected some of the changes before it")

    async def ask(self, approval: Approval) -> Decision:
        """Return only if it is approved, at least in part."""
        decision = await self._policy.review(approval)
        if decision.approved:
            return decision
        effect = "it was not written" if approval.changes else "it did not run"
        reason = _reason(decision)
        for call_id in approval.call_ids:
            self._record(self._open[call_id], "rejected", f"The user rejected {approval.name}, so {effect}.{reason}")
        if not decision.reason:
            self._emit(Notice(f"Rejected {approval.name}. Say what to do instead."))
        raise StopCalls(f"the user rejected {approval.name}", None if decision.reason else Outcome.REJECTED)

    async def _review(self, changes: ChangeSet, calls: list[OpenCall]) -> Decision:
        # Diffing is slow for a large change, and is cached: the screen must not be the one to do it.
        await in_worker(lambda: [change.hunks for change in changes], self._cancelled)
        stop_if_cancelled(self._cancelled)
        tools = {tool.name: tool for call in calls for tool in call.staged.values()}
        risk = Risk.DANGEROUS if any(tool.risk is Risk.DANGEROUS for tool in tools.values()) else Risk.CONFIRM
        secrets = ", ".join(change.path for change in changes if self._workspace.project.secrets.is_secret(change.path))
        warning = secrets and f"{secrets} may hold secrets."
        call_ids = tuple(call.id for call in calls)
        decision = await self.ask(Approval(call_ids, ", ".join(tools), risk, {}, changes, warning))
        for tool in tools.values():
            self._policy.check_mode(tool)  # the mode may have changed during the wait
        return decision

    def _apply(self, changes: ChangeSet, decision: Decision) -> ChangeSet:
        accepted = without(changes, decision.rejected) if decision.rejected else changes
        self._workspace.apply(accepted)
        return accepted

    def _record(
        self, call: OpenCall, outcome: CallOutcome, text: str, details: Json | None = None, told: Container[str] = ()
    ) -> None:
        """`told` holds the paths whose fate the text already gives."""
        del self._open[call.id]
        written = ChangeSet.net(call.written)
        if outcome != "done" and (paths := [change.path for change in written if change.path not in told]):
            text += f"\nAlready written: {', '.join(paths)}."
        self._results.record(call.id, outcome, text, written, details)


def _reason(decision: Decision) -> str:
    return f" Their reason: {decision.reason}" if decision.reason else ""
