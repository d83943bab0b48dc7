"""The one write path: what calls have staged is reviewed as one ChangeSet, written, and told to the hooks.

The result of a call that staged changes is held back until it is known what reached the disk.
"""

import threading
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from pycoded.agent.calls.new_errors import NewErrors
from pycoded.agent.calls.results import OpenCall, Results, ReviewReport, reason_of
from pycoded.agent.events import CallOutcome, Listener, Notice, Outcome
from pycoded.agent.hooking import Hooks
from pycoded.agent.lifecycle import ToolUse
from pycoded.agent.permissions.approval import Approval, Decision
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.verdict import Verdict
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


class _Unannounced(NamedTuple):
    """A file tool's call, of which the hooks hear once the reply's changes are on disk."""

    call: OpenCall
    tool: Tool
    arguments: Json
    result: Any
    changes: Sequence[FileChange]


class ChangeReview:
    def __init__(
        self,
        policy: ExecutionPolicy,
        workspace: Workspace,
        hooks: Hooks,
        results: Results,
        emit: Listener,
        cancelled: threading.Event,
        review_commands: Callable[[], Awaitable[None]],
        errors: NewErrors | None,
    ) -> None:
        """What commands have changed is reviewed before anything is asked or written here, as that may rest on it."""
        self._review_commands = review_commands
        self._errors = errors
        self._policy = policy
        self._workspace = workspace
        self._hooks = hooks
        self._results = results
        self._emit = emit
        self._cancelled = cancelled
        self._open: dict[str, OpenCall] = {}
        self._unannounced: list[_Unannounced] = []

    def start(self, call_id: str) -> OpenCall:
        return self._open.setdefault(call_id, OpenCall(call_id))

    @property
    def has_staged(self) -> bool:
        return any(call.staged for call in self._open.values())

    async def claim(self, call: OpenCall, tool: Tool, arguments: Json, result: Any) -> bool:
        """Tie what was just staged, if anything, to this call. With no review to wait for, it is written at once."""
        staging = self._workspace.staging
        if touched := staging.touched():
            call.staged |= dict.fromkeys(touched, tool)
            call.doings.setdefault(tuple(touched), (tool, arguments))
        for path in touched:
            call.left.pop(path, None)
            if path in staging:  # else it is as on disk again
                call.left[path] = staging.node(path)
        if call.staged and not self._policy.has_reviewer:
            try:
                call.written += (await self._write(self._workspace.staging.close(), [call]))[0]
            finally:
                call.unstage()
        if touched and self._hooks.want("after_call"):
            self._unannounced.append(_Unannounced(call, tool, arguments, result, list(touched.values())))
        return bool(touched)

    def finish(self, call: OpenCall, result: str) -> None:
        call.result = result
        if not (call.staged or any(each.call is call for each in self._unannounced)):
            self._record(call, "cancelled" if self._cancelled.is_set() else "done", result)

    def fail(self, call: OpenCall, problem: str, details: Json, *, has_run: bool = True) -> None:
        """A program that fails may have left its changes half made, so the open set goes with it."""
        if had_staged := bool(call.staged):
            problem += "\nIts pending file changes were discarded."
        self._record(call, "failed" if has_run and not self._cancelled.is_set() else "cancelled", problem, details)
        if had_staged:
            self.discard("a later program failed")

    def discard(self, why: str) -> None:
        self._workspace.staging.close()
        self._unannounced.clear()
        self._release_written()
        for call in list(self._open.values()):
            fate = "Discarded, not written" if call.staged else "Stopped" if call.has_begun else "Not run"
            self._record(call, "cancelled", f"{fate}: {why}.")

    async def close(self) -> None:
        """Review the open set, write it, and give the calls that staged it their results."""
        if not (calls := [call for call in self._open.values() if call.staged]):
            await self.announce_written()
            return
        await self._review_commands()
        changes = self._workspace.staging.close()
        # Diffing is slow for a large change, and is cached: the screen must not be the one to do it.
        await in_worker(changes.line_counts, self._cancelled)
        stop_if_cancelled(self._cancelled)
        try:
            applied, decision = await self._write(changes, calls)
        except (PycodedError, OSError) as error:
            self._unannounced.clear()
            for call in calls:
                self._record(call, "failed", self._results.describe_failure(error))
            stop_if_cancelled(self._cancelled)
            raise StopCalls("the file changes before it failed") from error
        try:
            await self._announce(applied if decision.rejected else None)
        finally:  # the files are written, even if a cancel comes while a hook runs
            is_partly_rejected = self._answer(calls, changes, applied, decision)
        stop_if_cancelled(self._cancelled)
        if is_partly_rejected:
            raise StopCalls("the user rejected some of the changes before it")

    async def announce_written(self) -> None:
        """For what needed no review. It too waits, so that no formatter runs between the edits of one reply."""
        if self._unannounced and not self.has_staged:
            try:
                await self._announce(None)
            finally:
                self._release_written()

    async def _announce(self, accepted: ChangeSet | None) -> None:
        """`accepted` is the part that was written, if not all was."""
        unannounced, self._unannounced = self._unannounced, []
        written = {change.path: change for change in accepted or ()}
        for call, tool, arguments, result, changes in unannounced:
            if accepted is not None:
                changes = [written[change.path] for change in changes if change.path in written]
            if changes and not self._cancelled.is_set():
                call.remark(await self._hooks.after_call(ToolUse(call.id, tool, arguments, known(changes)), result))

    def _release_written(self) -> None:
        for call in list(self._open.values()):
            if call.result is not None and not call.staged:
                self._record(call, "done", call.result)

    async def ask(self, approval: Approval, tools: Iterable[Tool], verdict: Verdict) -> Decision:
        """Return only if it is approved, at least in part, and the mode still allows its tools."""
        calls = [self._open[call_id] for call_id in approval.call_ids if call_id in self._open]
        if self._policy.will_ask(approval, verdict):
            await self._review_commands()
        is_asked = self._policy.will_ask(approval, verdict)  # that answer may have waived this question
        decision = await self._policy.review(approval, verdict)
        for call in calls if is_asked else ():
            call.was_approved = decision.approved
        if calls:
            calls[-1].hear(decision)
        if decision.approved:
            for tool in tools:
                self._policy.check_mode(tool)  # the mode may have changed during the wait
            return decision
        effect = "it was not written" if approval.changes else "it did not run"
        for call in calls:
            self._record(call, "rejected", f"The user rejected {approval.name}, so {effect}.{reason_of(decision)}")
        if not decision.is_explained:
            what = f": {approval.title}" if approval.title else " the command"
            self._emit(Notice(f"Rejected{what}. Say what to do instead."))
        raise StopCalls(f"the user rejected {approval.name}", None if decision.is_explained else Outcome.REJECTED)

    async def _write(self, changes: ChangeSet, calls: Sequence[OpenCall]) -> tuple[ChangeSet, Decision]:
        """Return the part that was written, and the decision on it."""
        if not changes:
            return changes, Decision(approved=True)
        tools = {tool.name: tool for call in calls for tool in call.staged.values()}
        risk = Risk.CONFIRM  # even for a deletion, since nothing is written that undo could not take back
        secrets = ", ".join(change.path for change in changes if self._workspace.project.secrets.is_secret(change.path))
        verdict = self._policy.judge_staged(changes, self._workspace)
        questions = dict.fromkeys(question for call in calls for question in call.questions)
        warning = " ".join(filter(None, [secrets and f"{secrets} may hold secrets.", verdict.warning, *questions]))
        approval = Approval(tuple(call.id for call in calls), ", ".join(tools), risk, {}, changes, warning)
        is_asked = self._policy.will_ask(approval, verdict)
        if is_asked:
            errors = self._errors.preview(changes) if self._errors else None
            approval = replace(approval, words=self._words_of(calls), errors=errors)
        decision = await self.ask(approval, tools.values(), verdict)
        applied = await in_worker(partial(self._apply, changes, decision), self._cancelled)
        self._policy.unreviewed.add(change.path for change in applied if not is_asked)
        if self._errors:
            self._errors.note_written(applied, [(path, call.id) for call in calls for path in call.staged])
        return applied, decision

    def _words_of(self, calls: Sequence[OpenCall]) -> str:
        (tool, arguments), *others = {paths: doing for call in calls for paths, doing in call.doings.items()}.values()
        first = self._results.describe_step(tool.name, tool.wording, arguments, "").text
        return f"{first} and {len(others):,} more" if others else first

    def _answer(self, calls: Sequence[OpenCall], changes: ChangeSet, applied: ChangeSet, decision: Decision) -> bool:
        """Record the results that were held back. Return whether any change was rejected."""
        report = ReviewReport(changes, applied, decision.rejected)
        unclaimed = {change.path: change for change in applied}
        last_to_stage = {path: call for call in calls for path in call.staged}
        for call in calls:
            paths = call.staged
            for path in filter(unclaimed.__contains__, paths):
                if path in report.partial:
                    call.written.append(unclaimed[path])
                elif last_to_stage[path] is call:
                    call.written.append(unclaimed.pop(path))
                elif path in call.left:  # each row gets its own part of the file's change
                    whole, between = unclaimed[path], call.left[path]
                    call.written.append(FileChange(path, whole.before, between))
                    unclaimed[path] = FileChange(path, between, whole.after)
            call.unstage()
            if not report.unmet.isdisjoint(paths):
                # The call's own result describes, and may hash, content that was never written.
                stopped = " The program was stopped." if call.result is None else ""
                heading = f"The user rejected some of the changes.{stopped}{reason_of(decision)}"
                self._record(call, "rejected", f"{heading}\n{report.describe(paths)}", told=paths)
            elif call.result is not None:
                self._record(call, "done", call.result)
        for path in report.partial:
            self._workspace.ledger.settle(path, None)
        return bool(report.unmet)

    def _apply(self, changes: ChangeSet, decision: Decision) -> ChangeSet:
        accepted = without(changes, decision.rejected) if decision.rejected else changes
        self._workspace.apply(accepted)
        return accepted

    def _record(
        self, call: OpenCall, outcome: CallOutcome, text: str, details: Json | None = None, told: Container[str] = ()
    ) -> None:
        """`told` holds the paths whose fate the text already gives."""
        del self._open[call.id]
        paths = [change.path for change in ChangeSet.net(call.written) if change.path not in told]
        paths = [path for path in paths if path not in call.changed]
        if outcome != "done" and paths:
            text += f"\nAlready written: {', '.join(paths)}."
        self._results.record(call, outcome, text, details)


def known(changes: Sequence[FileChange] = ()) -> Callable[[], Awaitable[Sequence[FileChange]]]:
    async def give() -> Sequence[FileChange]:
        return changes

    return give
