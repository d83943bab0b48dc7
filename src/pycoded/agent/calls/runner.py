"""Runs the tool calls of one reply, those made by its programs included: check, ask, run."""

import inspect
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from pycoded.agent.calls.results import Results, as_text
from pycoded.agent.calls.review import ChangeReview, OpenCall, StopCalls
from pycoded.agent.events import CallOutput, CallStarted, Listener, Notice, Outcome, StepFinished
from pycoded.agent.permissions.approval import Approval
from pycoded.agent.permissions.policy import MAX_CALLS, ExecutionPolicy, JudgedApproval
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.auth.manager import AuthManager
from pycoded.errors import ProgramError, SecretFileError, ToolError
from pycoded.masking import MASK, MaskedStream, each_text
from pycoded.messages import Json, ToolCall
from pycoded.tools.tool import Reach, Risk, Tool, ToolContext
from pycoded.workspace.workspace import Workspace

_COMMAND_TOOLS = ("run_command", "workspace.run_command", "job")


class CallRunner:
    def __init__(
        self,
        calls: Sequence[ToolCall],
        policy: ExecutionPolicy,
        workspace: Workspace,
        auth: AuthManager,
        emit: Listener,
    ) -> None:
        auth.learn(workspace.project.credentials.nearby())
        self.results = Results(calls, auth.clean, emit)
        self.policy = policy
        self.cancelled = threading.Event()
        self._calls = calls
        self._workspace = workspace
        self._auth = auth
        self._emit = emit
        self._review = ChangeReview(policy, workspace, self.results, emit, self.cancelled)

    async def run(self, refusal: str | None = None) -> Outcome | None:
        """Return an outcome if the turn must end. However this ends, each call has its result.

        With a `refusal`, the calls are counted and answered with it instead of run.
        """
        why = "the user cancelled the turn"
        self._workspace.ledger.begin_reply()
        try:
            for call in self._calls:
                await self._run_call(call, refusal)
                stop_if_cancelled(self.cancelled)
            await self._review.close()
        except StopCalls as stop:
            why = stop.why
            return stop.outcome
        finally:
            self._review.discard(why)
            self.results.answer_the_rest(f"Not run: {why}.")
            self._workspace.ledger.end_reply((result.text for result in self.results.in_order()), self._auth.clean)
        return None

    async def invoke(self, call: OpenCall, tool: Tool, arguments: Json) -> Any:
        keywords = tool.validate(arguments)
        if not tool.is_staged and tool.risk is not Risk.SAFE:
            _refuse_masked(arguments)
        output = MaskedStream(self._auth.known, lambda text: self._emit(CallOutput(call.id, text)))
        context = ToolContext(self._workspace, self.cancelled, output.write, _GuardedToolbox(self, call))
        if not tool.is_staged:
            await self._review.close()  # first, since what a command would destroy depends on the disk
        verdict = await self.policy.judge(tool, keywords, self._workspace, self.cancelled)
        if not tool.is_staged:
            if tool.preview and self.policy.is_attended and not (self.policy.approve_all or verdict.is_allowed):
                arguments = arguments | await in_worker(partial(tool.preview, context, keywords), self.cancelled)
                stop_if_cancelled(self.cancelled)
            await self._review.ask(
                JudgedApproval((call.id,), tool.name, tool.risk, arguments, warning=verdict.warning, verdict=verdict)
            )
            self.policy.check_mode(tool)  # the mode may have changed during the wait
        call.has_begun = True
        if inspect.iscoroutinefunction(tool.function):
            return await tool.function(context, **keywords)
        allowed = self._workspace.approved_secrets
        try:
            while True:
                try:
                    result = await in_worker(partial(tool.function, context, **keywords), self.cancelled)
                except SecretFileError as secret:
                    if not self.policy.is_attended:
                        raise
                    stop_if_cancelled(self.cancelled)
                    warning = f"{secret.path} may hold secrets, which the model's provider would see."
                    await self._review.ask(Approval((call.id,), tool.name, Risk.DANGEROUS, arguments, warning=warning))
                    allowed.add(secret.path)
                    self._auth.learn(self._workspace.project.credentials.in_file(secret.path))
                else:
                    if tool.name in _COMMAND_TOOLS:
                        result = each_text(result, self._auth.known().mask_output)
                    await self._review.claim(call, tool)
                    return result
        finally:
            allowed.clear()

    def report_step(self, call: OpenCall, name: str, arguments: Json, result: Any) -> None:
        clean = self._auth.clean
        self._emit(StepFinished(call.id, clean(name), clean(as_text(arguments)), clean(as_text(result))))

    async def _run_call(self, call: ToolCall, refusal: str | None) -> None:
        if not self.policy.count_call(call.name):
            await self._review.close()
            self._emit(Notice(f"Stopped after {MAX_CALLS} tool calls. Send a message to continue.", "warning"))
            raise StopCalls(f"the turn used its {MAX_CALLS} calls", Outcome.LIMIT)
        arguments, problem = _parse_arguments(call.arguments)
        self._emit(CallStarted(call.id, call.name, arguments))
        open_call = self._review.start(call.id)
        try:
            if refusal or problem:
                raise ToolError(refusal or problem)
            result = await self.invoke(open_call, self.policy.find_tool(call.name, Reach.REQUEST), arguments)
            self._review.finish(open_call, as_text(result))
        except Exception as error:
            self._review.fail(
                open_call, self.results.explain(error), error.details if isinstance(error, ProgramError) else {}
            )


class _GuardedToolbox:
    """What a program is handed: its calls take the same path as the model's own."""

    def __init__(self, runner: CallRunner, call: OpenCall) -> None:
        self._runner = runner
        self._call = call
        self.untimed_seconds = 0.0

    def tools(self) -> Sequence[Tool]:
        return self._runner.policy.allowed_tools(Reach.PROGRAM)

    async def call(self, name: str, arguments: Json) -> Any:
        runner, started, is_timed = self._runner, time.monotonic(), True
        waited = runner.policy.seconds_waited
        try:
            tool = runner.policy.find_tool(name, Reach.PROGRAM)
            is_timed = tool.is_staged
            result = await runner.invoke(self._call, tool, arguments)
        except Exception as error:
            result = {"error": runner.results.explain(error)}
        self.untimed_seconds += runner.policy.seconds_waited - waited if is_timed else time.monotonic() - started
        self.trace(name, arguments, result)
        stop_if_cancelled(runner.cancelled)
        return result

    def trace(self, name: str, arguments: Json, result: Any) -> None:
        self._runner.report_step(self._call, name, arguments, result)


def _refuse_masked(arguments: Json) -> None:
    """The mask is sought without its brackets, which a command for sed would escape."""
    if MASK.strip("[]") in as_text(arguments):
        raise ToolError(
            f"Not run: the call holds {MASK}, which only stands for a credential that is hidden from you, and could "
            "be written over the real one. Change only the lines that you need to, or refer to the value by its name."
        )


def _parse_arguments(text: str) -> tuple[Json, str | None]:
    """Return the arguments, and what is wrong with them. Models send "" for a tool that takes none."""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=Json), None
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        return {}, f"The arguments are not a valid JSON object ({error}). Send the call again."
