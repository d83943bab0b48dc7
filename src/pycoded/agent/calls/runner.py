"""The one path that every tool call takes, from a model, a program, a shell or Python: check, ask, run, mask."""

import asyncio
import inspect
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from pycoded.agent.calls.after import CommandReview
from pycoded.agent.calls.committing import Proposed, with_commit
from pycoded.agent.calls.failed_edits import FailedEdits
from pycoded.agent.calls.path import OUT_OF_CALLS, CallPath, Delegate
from pycoded.agent.calls.results import OpenCall, Results, as_text
from pycoded.agent.calls.review import ChangeReview, StopCalls, known
from pycoded.agent.calls.showing import Takes
from pycoded.agent.calls.side_by_side import MAX_SIDE_BY_SIDE, Beside, only_looks
from pycoded.agent.calls.toolbox import ProgramToolbox
from pycoded.agent.events import CallOutput, CallStarted, Notice, Outcome
from pycoded.agent.lifecycle import Comment, ToolUse
from pycoded.agent.permissions.approval import Approval
from pycoded.agent.permissions.policy import MAX_CALLS
from pycoded.agent.permissions.verdict import Verdict, judge_stop
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import NotRunError, ProgramError, ToolError, UnapprovedError
from pycoded.messages import NOT_RUN, TEXT_ARGUMENT, Json, Recap, ToolCall, parse_arguments
from pycoded.text.live_output import LiveOutput
from pycoded.text.masking import MASK, each_text
from pycoded.tools.assistant.patch import APPLY_PATCH, patch_meant_by
from pycoded.tools.habits import understand
from pycoded.tools.tool import Effect, Reach, Risk, Tool, ToolContext
from pycoded.wording import ARGUMENT, name_some
from pycoded.workspace.edit.changes import FileChange
from pycoded.workspace.paths.outside import Answer


class _Admitted(NamedTuple):
    """A call that may now run."""

    call: OpenCall
    tool: Tool
    keywords: Json
    context: ToolContext
    approval: Approval
    verdict: Verdict
    looks_beside: bool = False  # it can bring no question and stages nothing, so it needs no turn at the one worker


class CallRunner:
    """Runs the calls of one reply, those made by its programs included."""

    def __init__(self, path: CallPath, calls: Sequence[ToolCall] = (), takes: Takes | None = None) -> None:
        path.gate.learn(path.workspace.project.credentials.nearby())
        self.path, project = path, path.workspace.project
        self.results = Results(calls, path.gate, path.emit, project, has_reviewer=path.policy.has_reviewer)
        self.cancelled = threading.Event()
        self._calls = calls
        self._takes = takes
        self._policy = path.policy
        self._workspace = path.workspace
        self.commands = CommandReview(
            path.policy, path.workspace, path.awaiting, self.results, path.emit, self.cancelled
        )
        self._review = ChangeReview(
            path.policy,
            path.workspace,
            path.hooks,
            self.results,
            path.emit,
            self.cancelled,
            self.commands.review,
            path.errors,
        )
        self._beside = Beside(self.cancelled)
        self._failed_edits = FailedEdits(path.workspace.pipeline)
        self._approved_ahead: dict[str, str] = {}  # calls that an earlier question covered, each with its warning
        self._delegating: list[tuple[OpenCall, Delegate]] = []

    async def run(self, refusal: str | None = None) -> Outcome | None:
        """Return an outcome if the turn must end. However this ends, each call has its result.

        With a `refusal`, the calls are counted and answered with it instead of run.
        """
        why = "the user cancelled the turn"
        self._workspace.ledger.begin_reply()
        try:
            await self._run_all(refusal)
        except StopCalls as stop:
            why = stop.why
            return stop.outcome
        finally:
            self.commands.release()
            self._review.discard(why)
            self.results.answer_the_rest(f"Not run: {why}.")
            self._workspace.ledger.end_reply((result.text for result in self.results.in_order()), self.path.gate.mask)
        return None

    async def invoke(self, call: OpenCall, tool: Tool, arguments: Json) -> Any:
        """`call` is the model's own call, which for a program's call is the whole program."""
        with self._failed_edits.watching(call, tool, arguments):
            result = await self._perform(await self._admit(call, tool, arguments))
        self._failed_edits.note_success(call, tool, arguments)
        return result

    def understand(self, call: OpenCall, tool: Tool, written: Json) -> Json:
        """A model's arguments in the tool's own terms. The user's own code is held to those."""
        if self.path.trusts_caller:
            return written
        with self._failed_edits.watching(call, tool, written):
            arguments, ignored = understand(tool, written, self._workspace.root)
        if ignored:
            taken = ", ".join(tool.schema.parameters["properties"]) or "none"
            call.remark(f"[Ignored: {name_some(ignored)}. The parameters of {tool.name}: {taken}.]")
        return arguments

    async def _run_all(self, refusal: str | None) -> None:
        try:
            for call in self._calls:
                await self._run_call(call, refusal)
                stop_if_cancelled(self.cancelled)
                self._stop_if_rejected()
            await self._wait_for_others()
            await self._review.close()
            await self.commands.glance_at_jobs()
        except asyncio.CancelledError:
            self.cancelled.set()
            self._policy.grants.withdraw()
            raise
        finally:
            await self._beside.wait()
            await self.commands.review()

    async def _admit(self, call: OpenCall, tool: Tool, arguments: Json) -> _Admitted:
        path, workspace, keywords = self.path, self._workspace, tool.validate(arguments)
        output = LiveOutput(path.gate.known, lambda *piece: path.emit(CallOutput(call.id, *piece)))
        is_trusted = path.trusts_caller and bool(tool.source)
        await self.commands.review_if_urgent()
        if not tool.is_staged and not is_trusted:
            _refuse_masked(tool, arguments)
            await self._review.close()  # first, since what a command would destroy depends on the disk
        await self._stop_if_ended(call)
        verdict = await self._policy.judge(tool, keywords, workspace, self.cancelled)
        self._failed_edits.check(call, tool, keywords, verdict)
        said = await self._before_call(call, tool, keywords)
        if said.arguments is not None:
            arguments, keywords = said.arguments, tool.validate(said.arguments)
            verdict = await self._policy.judge(tool, keywords, workspace, self.cancelled)
            self._failed_edits.check(call, tool, keywords, verdict)
        if await self.commands.review_before(tool, verdict):  # which settles what counts as unreviewed
            verdict = await self._policy.judge(tool, keywords, workspace, self.cancelled)
        if is_trusted:
            verdict = Verdict()
        question = " ".join(filter(None, [verdict.question, said.question]))
        if question and _stages_changes(tool):  # one question, with the diff in it
            call.questions.append(question)
        elif question:
            verdict = replace(verdict, warning=f"{verdict.warning} {question}".lstrip(), offer=())
        path.on_touch(touched := tool.paths_in(keywords))
        if _stages_changes(tool) and (unread := [*filter(path.has_new_instructions, touched)]):
            raise NotRunError(
                f"Not run: there are instructions for {name_some(unread)} that you had not seen. They follow. "
                "Send the change again, in keeping with them."
            )
        toolbox = ProgramToolbox(self, call)
        context = ToolContext(
            workspace,
            self.cancelled,
            output.write,
            toolbox,
            verdict.access,
            call.tell,
            call.media.add,
            admit=self._policy.admit,
        )
        if Effect.DELEGATE in tool.effects:
            subagent = await self._subagent_for(call, keywords["agent"])
            context = replace(context, delegate=partial(subagent.run, call, self.cancelled))
            verdict = replace(verdict, is_independent=subagent.only_reads)
        approval = Approval(
            (call.id,),
            tool.name,
            verdict.risk or tool.risk,
            arguments,
            warning=verdict.warning,
            words=tool.wording.verb,
        )
        if not tool.is_staged or verdict.warning:  # else the review of its changes approves it
            await self._confirm(approval, verdict, tool, context, keywords)
        if verdict.is_sandboxed and verdict.warning:  # the yes was to its needs, so its changes still get their review
            approval, verdict = replace(approval, warning=""), replace(verdict, warning="", offer=())
        if tool.is_confined:
            context = replace(context, access=await self._policy.access_of(verdict, workspace, self.cancelled))
        return _Admitted(call, tool, keywords, context, approval, verdict)

    async def _subagent_for(self, call: OpenCall, name: str) -> Delegate:
        """Its work may rest on what this reply's commands have changed, so that is reviewed first."""
        if not self.path.subagent_for:
            raise ToolError("No subagent can run here.")
        subagent = await self.path.subagent_for(name)
        await self.commands.review()
        self._delegating.append((call, subagent))
        return subagent

    async def _before_call(self, call: OpenCall, tool: Tool, keywords: Json) -> Comment:
        """Return only if the hooks let it run."""

        def use_with(arguments: Json | None) -> ToolUse:
            given = keywords if arguments is None else tool.validate(arguments)
            return ToolUse(call.id, tool, given, partial(self._try_out, tool, given))

        said = await self.path.hooks.before_call(use_with)
        await self._stop_if_ended(call)
        if said.is_veto:
            raise ToolError(said.text or "A hook blocked this call.")
        call.remark(said.text)
        if said.arguments is None or tool.validate(said.arguments) == keywords:
            return said._replace(arguments=None)
        self._approved_ahead.pop(call.id, None)
        step = self.results.describe_step(tool.name, tool.wording, said.arguments, "").text
        self.path.emit(Notice(f"A hook changed this call to: {step}"))
        call.remark(f"[A hook changed this call's arguments. It is now: {step}]")
        return said

    async def _try_out(self, tool: Tool, keywords: Json) -> Sequence[FileChange]:
        if not _stages_changes(tool) or inspect.iscoroutinefunction(tool.function):
            return ()
        workspace = self._workspace
        work = partial(tool.function, ToolContext(workspace, self.cancelled), **keywords)
        async with self.path.one_worker:
            try:
                return await in_worker(partial(workspace.files.try_out, work), self.cancelled)
            except Exception:  # the call itself will meet it again, and report it
                return ()
            finally:
                workspace.end_call()
                stop_if_cancelled(self.cancelled)

    async def _stop_if_ended(self, call: OpenCall) -> None:
        """The calls before this one keep their changes. A program's may be half made, so they are discarded."""
        if self.path.hooks.ending is not None:
            await self._wait_for_others()
            if not call.staged:
                await self._review.close()
            raise StopCalls("a hook ended the turn")

    async def _perform(self, admitted: _Admitted) -> Any:
        path, (call, tool, keywords, context, approval, verdict, _), has_staged = self.path, admitted, False
        if tool.is_confined:
            self._policy.check_access(tool, context.access)
        call.has_begun = True
        if inspect.iscoroutinefunction(tool.function):
            result = await tool.function(context, **keywords)
        elif verdict.is_independent or admitted.looks_beside:
            result = await in_worker(partial(tool.function, context, **keywords), self.cancelled)
        else:
            async with path.one_worker, self.commands.watching(call, tool, approval, verdict):
                result = await self._run_in_worker(approval, tool, context, keywords)
                has_staged = await self._review.claim(call, tool, keywords, result)
        if tool.shows_command_output:
            result = each_text(result, path.gate.known().mask_output)
        if not (has_staged or self.cancelled.is_set()) and path.hooks.want("after_call"):
            try:
                call.remark(await path.hooks.after_call(ToolUse(call.id, tool, keywords, known()), result))
            except asyncio.CancelledError:  # the call has run, so its result is still given
                self.cancelled.set()
        return result

    async def _confirm(
        self, approval: Approval, verdict: Verdict, tool: Tool, context: ToolContext, keywords: Json
    ) -> None:
        (call_id,), approval = approval.call_ids, replace(approval, shell_argument=tool.shell_argument)
        if self._approved_ahead.pop(call_id, None) == verdict.warning:
            return self._policy.check_mode(tool)
        ahead: dict[str, str] = {}
        if self._policy.will_ask(approval, verdict):
            if tool.preview:
                facts = await in_worker(partial(tool.preview, context, keywords), self.cancelled)
                approval = replace(approval, arguments=approval.arguments | facts)
            if tool.is_confined and tool.reach is Reach.REQUEST:
                proposed = chain([Proposed(call_id, tool, keywords)], self._proposed_after(call_id))
                approval, verdict, ahead = await with_commit(approval, verdict, proposed, self._policy, context)
            stop_if_cancelled(self.cancelled)
        await self._review.ask(approval, [tool], verdict)
        self._approved_ahead |= ahead
        return None

    def _proposed_after(self, call_id: str) -> Iterator[Proposed]:
        """The reply's later calls, up to the first that is not valid."""
        with suppress(ToolError):
            for call in islice(dropwhile(lambda call: call.id != call_id, self._calls), 1, None):
                tool = self._policy.find_tool(call.name, Reach.REQUEST)
                arguments, _ = understand(tool, parse_arguments(call.arguments)[0], self._workspace.root)
                yield Proposed(call.id, tool, tool.validate(arguments))

    async def _run_in_worker(self, approval: Approval, tool: Tool, context: ToolContext, keywords: Json) -> Any:
        """A tool stops at each secret file or outside path that it reaches, and starts again once that is settled."""
        try:
            while True:
                try:
                    return await in_worker(partial(tool.function, context, **keywords), self.cancelled)
                except UnapprovedError as stop:
                    stop_if_cancelled(self.cancelled)
                    self._workspace.settle(stop, await self._answer_to(stop, approval, tool))
        finally:
            self._workspace.end_call()

    async def _answer_to(self, stop: UnapprovedError, approval: Approval, tool: Tool) -> Answer:
        verdict = judge_stop(self._policy.rules, stop)
        if not verdict.is_allowed:
            risk = Risk.DANGEROUS if stop.is_secret else Risk.CONFIRM
            question = replace(approval, risk=risk, warning=stop.warning, always=verdict.offer_text)
            if not self._policy.will_ask(question, verdict):
                self._policy.refuse_unasked(question, verdict)
                return "refused"
            await self._review.ask(question, [tool], verdict)
        self.path.gate.learn(self._workspace.project.credentials.in_file(stop.path))
        return "allowed" if verdict.is_allowed else "approved"

    async def _run_call(self, call: ToolCall, refusal: str | None) -> None:
        if not self._policy.count_call(call.name):
            await self._review.close()
            self.path.emit(OUT_OF_CALLS)
            raise StopCalls(f"the turn used its {MAX_CALLS} calls", Outcome.LIMIT)
        open_call = self._review.start(call.id)
        with self._failing(open_call):
            tool, arguments = self._begin(call, open_call, refusal)
            has_company = bool(self._beside) or call is not self._calls[-1]
            looks = has_company and only_looks(tool, arguments, self._workspace)
            may_be_independent = tool.shell_argument or Effect.DELEGATE in tool.effects
            if not (looks or may_be_independent) or self._may_change_disk_first(tool):
                await self._wait_for_others()
            with self._failed_edits.watching(open_call, tool, arguments):
                admitted = await self._admit(open_call, tool, arguments)
            if looks and admitted.approval.arguments is not arguments:  # a hook has replaced them
                looks = only_looks(tool, admitted.keywords, self._workspace)
            admitted = admitted._replace(looks_beside=looks)
            if looks or (has_company and admitted.verdict.is_independent):
                await self._wait_for_others(leaving=MAX_SIDE_BY_SIDE - 1)
                self._beside.start(self._complete(admitted), is_on_loop=inspect.iscoroutinefunction(tool.function))
            else:
                await self._wait_for_others()
                await self._complete(admitted)

    def _begin(self, call: ToolCall, open_call: OpenCall, refusal: str | None) -> tuple[Tool, Json]:
        """Work out what the call means, and give it its row even if it means nothing."""
        (written, problem), tool = parse_arguments(call.arguments), self._policy.tool_named(call.name)
        arguments, name = written, call.name
        try:
            if tool:
                open_call.wording = tool.wording
                arguments = written if problem else self.understand(open_call, tool, written)
                patch = patch_meant_by(tool, call.arguments, arguments)
                if patch and self._policy.tool_named(APPLY_PATCH.name) is APPLY_PATCH:  # and not a plugin's
                    tool, name, arguments, problem = APPLY_PATCH, APPLY_PATCH.name, {TEXT_ARGUMENT: patch}, None
                    open_call.wording = tool.wording
                shown = {place.partition(".")[0] for place in ARGUMENT.findall(tool.wording.subject)}
                open_call.understood = {
                    key: it for key, it in arguments.items() if key in shown and it != written.get(key)
                }
        finally:
            self.path.emit(CallStarted(call.id, tool.name if tool else call.name, arguments, open_call.wording))
        if not tool:
            self._failed_edits.note_unknown(open_call, name)
        elif refusal or problem:
            self._failed_edits.note_failure(open_call, tool, arguments)
        if refusal or problem:
            raise ToolError(refusal or problem)
        return self._policy.find_tool(name, Reach.REQUEST), arguments

    def _may_change_disk_first(self, tool: Tool) -> bool:
        """Whether its admission may write what is staged, or put back a command's changes, under a running read."""
        awaiting = self.path.awaiting
        is_reviewed = awaiting.commands if Effect.DELEGATE in tool.effects else tool.source and awaiting.watched
        return not tool.is_staged and (self._review.has_staged or bool(is_reviewed))

    async def _complete(self, admitted: _Admitted) -> None:
        call, started = admitted.call, time.monotonic() - self._policy.seconds_waited
        with self._failing(call), self._failed_edits.watching(call, admitted.tool, admitted.keywords):
            try:
                result = await self._perform(admitted)
            except ProgramError:  # its last screenshot may show why
                await call.media.settle(self._takes)
                await self._review.announce_written()
                raise
            finally:
                call.seconds = max(time.monotonic() - self._policy.seconds_waited - started, 0)
                self._stop_subagents_if_over()
            await call.media.settle(self._takes)
            self._review.finish(call, as_text(result))

    async def _wait_for_others(self, leaving: int = 0) -> None:
        self._stop_subagents_if_over()
        await self._beside.wait(leaving)
        stop_if_cancelled(self.cancelled)
        self._stop_if_rejected()

    @property
    def _is_subagent_rejected(self) -> bool:
        return any(call.ends_turn for call, _ in self._delegating)

    def _stop_subagents_if_over(self) -> None:
        if self._is_subagent_rejected or self.path.hooks.ending is not None:
            for _, subagent in self._delegating:
                subagent.stop()

    def _stop_if_rejected(self) -> None:
        if self._is_subagent_rejected:
            self.path.emit(Notice("Rejected the subagent's work. Say what to do instead."))
            raise StopCalls("the user rejected a subagent's work", Outcome.REJECTED)

    @contextmanager
    def _failing(self, call: OpenCall) -> Iterator[None]:
        """Makes an error the call's result."""
        try:
            yield
        except Exception as error:
            self._approved_ahead.clear()  # they were approved as following this one
            self._failed_edits.note_discarded(call)
            if is_held_back := isinstance(error, NotRunError):
                call.tell(Recap(detail=NOT_RUN))
            details = error.details if isinstance(error, ProgramError) else {}
            self._review.fail(call, self.results.describe_failure(error), details, has_run=not is_held_back)


def _stages_changes(tool: Tool) -> bool:
    return tool.is_staged and tool.edits_files


def _refuse_masked(tool: Tool, arguments: Json) -> None:
    """The mask is sought without its brackets, which a command for sed would escape."""
    if tool.risk is not Risk.SAFE and MASK.strip("[]") in as_text(arguments):
        raise ToolError(
            f"Not run: the call holds {MASK}, which only stands for a credential that is hidden from you, and could "
            "be written over the real one. Change only the lines that you need to, or refer to the value by its name."
        )
