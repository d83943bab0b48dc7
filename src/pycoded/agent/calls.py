"""Runs the tool calls of one reply: check, ask, run, and review the staged changes together."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from pycoded.agent.approval import Approval
from pycoded.agent.events import CallOutput, CallStarted, Listener, Notice, Outcome
from pycoded.agent.policy import MAX_CALLS, ExecutionPolicy
from pycoded.agent.results import Results
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.auth.manager import AuthManager
from pycoded.crash_log import report_crash
from pycoded.errors import PycodedError, SecretFileError, ToolError
from pycoded.masking import MaskedStream
from pycoded.messages import Json, ToolCall
from pycoded.tools.tool import Risk, Tool, ToolContext
from pycoded.workspace.changes import ChangeSet
from pycoded.workspace.workspace import Workspace


class _Stop(Exception):
    """No further call of this reply runs. Without an outcome, the turn still goes on."""

    def __init__(self, why: str, outcome: Outcome | None = None) -> None:
        self.why = why
        self.outcome = outcome


@dataclass(frozen=True)
class _StagedCall:
    """Its result waits until we know what reached the disk."""

    id: str
    tool: Tool
    result: str
    paths: list[str]


class CallRunner:
    def __init__(
        self,
        calls: Sequence[ToolCall],
        policy: ExecutionPolicy,
        workspace: Workspace,
        auth: AuthManager,
        emit: Listener,
    ) -> None:
        self.results = Results(calls, auth.clean, emit)
        self._calls = calls
        self._policy = policy
        self._workspace = workspace
        self._auth = auth
        self._emit = emit
        self._staged: list[_StagedCall] = []
        self._cancelled = threading.Event()

    async def run(self, refusal: str | None = None) -> Outcome | None:
        """Return an outcome if the turn must end. However this ends, each call has its result.

        With a `refusal`, the calls are counted and answered with it instead of run.
        """
        why = "the user cancelled the turn"
        try:
            for call in self._calls:
                await self._run_call(call, refusal)
                stop_if_cancelled(self._cancelled)
            await self._close_changes()
        except _Stop as stop:
            why = stop.why
            return stop.outcome
        finally:
            self._workspace.staging.close()
            for staged in self._staged:
                self.results.record(staged.id, "cancelled", f"Discarded, nothing was written: {why}.")
            self.results.answer_the_rest(f"Not run: {why}.")
        return None

    async def _run_call(self, call: ToolCall, refusal: str | None) -> None:
        if not self._policy.count_call(call.name):
            await self._close_changes()
            self._emit(Notice(f"Stopped after {MAX_CALLS} tool calls. Send a message to continue.", "warning"))
            raise _Stop(f"the turn used its {MAX_CALLS} calls", Outcome.LIMIT)
        arguments, problem = _parse_arguments(call.arguments)
        self._emit(CallStarted(call.id, call.name, arguments))
        try:
            if refusal or problem:
                raise ToolError(refusal or problem)
            tool = self._policy.find_tool(call.name)
            result = await self._invoke(call.id, tool, arguments)
        except _Stop:
            raise
        except Exception as error:
            self.results.record(call.id, "cancelled" if self._cancelled.is_set() else "failed", self._explain(error))
        else:
            if paths := self._workspace.staging.touched():
                self._staged.append(_StagedCall(call.id, tool, result, paths))
            else:
                self.results.record(call.id, "cancelled" if self._cancelled.is_set() else "done", result)

    async def _invoke(self, call_id: str, tool: Tool, arguments: Json) -> Any:
        keywords = tool.validate(arguments)
        output = MaskedStream(self._auth.secrets(), lambda text: self._emit(CallOutput(call_id, text)))
        context = ToolContext(self._workspace, self._cancelled, output.write)
        if not tool.is_staged:
            await self._close_changes()
            if tool.preview and not self._policy.approve_all:
                arguments = arguments | await in_worker(partial(tool.preview, context, keywords), self._cancelled)
                stop_if_cancelled(self._cancelled)
            await self._ask(Approval((call_id,), tool.name, tool.risk, arguments))
            self._policy.check_mode(tool)  # the mode may have changed during the wait
        allowed = self._workspace.secrets.allowed
        try:
            while True:
                try:
                    return await in_worker(partial(tool.function, context, **keywords), self._cancelled)
                except SecretFileError as secret:
                    stop_if_cancelled(self._cancelled)
                    warning = f"{secret.path} may hold secrets, which the model's provider would see."
                    await self._ask(Approval((call_id,), tool.name, Risk.DANGEROUS, arguments, warning=warning))
                    allowed.add(secret.path)
        finally:
            allowed.clear()

    async def _close_changes(self) -> None:
        if not self._staged:
            return
        changes = self._workspace.staging.close()
        try:
            if changes:
                # Diffing is slow for a large change, and is cached: the screen must not be the one to do it.
                await in_worker(lambda: [change.hunks for change in changes], self._cancelled)
                stop_if_cancelled(self._cancelled)
                await self._ask(self._approval_of(changes))
                for staged in self._staged:
                    self._policy.check_mode(staged.tool)
                await in_worker(partial(self._workspace.apply, changes), self._cancelled)
        except (PycodedError, OSError) as error:
            for staged in self._take_staged():
                self.results.record(staged.id, "failed", self._explain(error))
            stop_if_cancelled(self._cancelled)
            raise _Stop("the file changes before it failed") from error
        unclaimed = {change.path: change for change in changes}
        for staged in self._take_staged():
            own = tuple(unclaimed.pop(path) for path in staged.paths if path in unclaimed)
            self.results.record(staged.id, "done", staged.result, ChangeSet(own))
        stop_if_cancelled(self._cancelled)

    def _approval_of(self, changes: ChangeSet) -> Approval:
        tools = [staged.tool for staged in self._staged]
        risk = Risk.DANGEROUS if any(tool.risk is Risk.DANGEROUS for tool in tools) else Risk.CONFIRM
        names = ", ".join(dict.fromkeys(tool.name for tool in tools))
        secrets = ", ".join(change.path for change in changes if self._workspace.secrets.is_secret(change.path))
        warning = secrets and f"{secrets} may hold secrets."
        return Approval(tuple(staged.id for staged in self._staged), names, risk, {}, changes, warning)

    async def _ask(self, approval: Approval) -> None:
        decision = await self._policy.review(approval)
        if decision.approved:
            return
        self._staged = [staged for staged in self._staged if staged.id not in approval.call_ids]
        reason = f" Their reason: {decision.reason}" if decision.reason else ""
        effect = "nothing was written" if approval.changes else "it did not run"
        for call_id in approval.call_ids:
            self.results.record(call_id, "rejected", f"The user rejected this, so {effect}.{reason}")
        if not decision.reason:
            self._emit(Notice(f"Rejected {approval.name}. Say what to do instead."))
        raise _Stop(f"the user rejected {approval.name}", None if decision.reason else Outcome.REJECTED)

    def _take_staged(self) -> list[_StagedCall]:
        staged, self._staged = self._staged, []
        return staged

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"Filesystem error: {error}"
        return str(error) if isinstance(error, PycodedError) else report_crash(error, self._auth.clean)


def _parse_arguments(text: str) -> tuple[Json, str | None]:
    """Return the arguments, and what is wrong with them. Models send "" for a tool that takes none."""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=Json), None
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        return {}, f"The arguments are not a valid JSON object ({error}). Send the call again."
