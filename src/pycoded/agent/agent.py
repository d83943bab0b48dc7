"""The one turn loop: ask the model, run its calls, repeat."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pycoded.agent.calls.new_errors import NewErrors
from pycoded.agent.calls.path import OUT_OF_CALLS, CallPath, Delegate, loading_for_calls
from pycoded.agent.calls.repeats import Repeats
from pycoded.agent.calls.written_out import WrittenCalls
from pycoded.agent.conversation import CUT_SHORT, Conversation, Interrupted, Running
from pycoded.agent.events import (
    HistoryReplaced,
    Level,
    Notice,
    Outcome,
    QueueEmptied,
    ReceiptIssued,
    ReplyFinished,
    Status,
    TodosChanged,
    TurnStopped,
)
from pycoded.agent.hooking import Hooks
from pycoded.agent.input.composed import Composed, as_typed
from pycoded.agent.input.inbox import Inbox
from pycoded.agent.input.mentions import own_links
from pycoded.agent.lifecycle import CompactCause, Hook, StartCause
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.grants import hosts_of
from pycoded.agent.plans import (
    Form,
    Plan,
    PlanReady,
    find_clarification,
    is_go_ahead,
    may_be_plan,
    open_question,
    plan_after,
    plan_in,
)
from pycoded.agent.receipts import Receipt
from pycoded.agent.reminder import CheckReminder
from pycoded.agent.requests.accounting import Accounting
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.budget import Budget
from pycoded.agent.requests.compaction import Compactor
from pycoded.agent.requests.prompts import PromptBuilder
from pycoded.agent.requests.requester import ReplyProtocol, Requester
from pycoded.agent.requests.web_search import WebSearch
from pycoded.agent.workers import cancellably, in_worker, stop_if_cancelled
from pycoded.auth.manager import AuthManager
from pycoded.errors import LoginError, LoginRejectedError, PycodedError, ToolError
from pycoded.messages import AssistantMessage, Completed, UserMessage
from pycoded.text.masking import encodable

if TYPE_CHECKING:
    from pycoded.agent.reckoning import Reckoner

CANCELLED = Notice("Cancelled.")
_CRASHED = Notice("An unexpected error ended this turn.", "error")
_THEN_REPORT = "Fix what should be fixed, then give your whole final report again: only your last reply is delivered."
_EARLY_STOPS = {
    "length": "The reply was cut off at the model's output limit.",
    "refusal": "The provider stopped the reply under its content policy.",
}


class Agent:
    def __init__(
        self,
        calls: CallPath,
        connection: ActiveModel,
        auth: AuthManager,
        prompts: PromptBuilder,
        protocol: ReplyProtocol,
        budget: Budget,
        new_conversation: Callable[[], Conversation],
        changing_hooks: Callable[[], Iterable[Hook]] = tuple,
        subagent_for: "Callable[[Agent, str], Awaitable[Delegate]] | None" = None,
    ) -> None:
        """One with no `subagent_for` is itself a subagent, and takes the hooks of its `calls` as they are."""
        self.budget = budget
        self._is_subagent = subagent_for is None
        self.connection = connection
        self.workspace = calls.workspace
        self.policy = policy = calls.policy
        self.awaiting = calls.awaiting
        self.prompts = prompts
        self.conversation = new_conversation()
        self.accounting = Accounting(connection.infos)
        self.inbox = Inbox(calls.workspace, connection, calls.emit, prompts.guide.touch)
        self.auth = auth
        self.plan: Plan | None = None
        if subagent_for:
            reminder = CheckReminder(policy, budget, lambda: self.conversation.transcript, calls.emit)
            hooks = Hooks(
                (*calls.hooks.fixed, reminder),
                self.workspace,
                policy,
                calls.emit,
                lambda: (*self.conversation.identity, self.conversation.transcript),
                changing_hooks,
                calls.awaiting.open_review,
            )
            calls = replace(calls, hooks=hooks, subagent_for=partial(subagent_for, self))
        self.hooks = calls.hooks
        self._errors = NewErrors(self.workspace, calls.gate, calls.emit)
        self.calls = replace(
            calls, errors=self._errors, on_touch=prompts.guide.touch, has_new_instructions=prompts.guide.has_news_for
        )
        self._protocol = protocol
        self._emit = emit = calls.emit
        self._new_conversation = new_conversation
        self.compactor = Compactor(connection, self.accounting, auth.config, emit)
        self.web_search = WebSearch(auth.config, connection, policy, emit)
        self._requester = Requester(
            connection,
            policy,
            prompts,
            self.accounting,
            self.compactor,
            self._make_room,
            self.workspace.ledger.void_whole_reads,
            protocol,
            budget,
            self.web_search,
            emit,
        )
        self.working_mode = RuntimeMode.AGENT  # where a plan's go-ahead leads
        self._is_auto_held = False
        self._repeats = Repeats(policy.tool_named, self.workspace.project.jobs)
        self._written_calls = WrittenCalls(policy.tool_named, emit)

    @property
    def mode(self) -> RuntimeMode:
        """What the user has chosen. While auto mode is held back, the policy is in agent mode."""
        return RuntimeMode.AUTO if self._is_auto_held else self.policy.mode

    @property
    def status(self) -> Status:
        model, policy, accounting = self.connection.model, self.policy, self.accounting
        return Status(
            model,
            self.auth.label(model.provider),
            self.mode,
            policy.approve_all,
            accounting.total,
            accounting.context_percent(self.connection.window),
            accounting.cost(model),
            self.connection.effort,
            sandbox=self.workspace.project.sandbox.rung,
            context_tokens=accounting.context_tokens,
            window=self.connection.window,
            is_cost_partial=accounting.is_cost_partial,
        )

    def look_ahead(self) -> None:
        """A message is on its way. Call this on the agent's loop, or before that starts."""
        self.prompts.look_ahead(self.conversation, self.policy.mode)

    async def run_turn(self, text: str) -> Outcome:
        """Cancelling the task stops whatever is running and leaves the conversation valid."""
        context = await self._screen(text, "error") if self.hooks.want("before_message") else ""
        if context is None:
            self.hooks.end_turn()
            return Outcome.FAILED
        try:
            return await self._run_turn(text, context)
        except (Exception, asyncio.CancelledError) as error:  # whoever awaits the turn tells the user
            self._keep(_CRASHED if isinstance(error, Exception) else CANCELLED)
            raise
        finally:
            self.hooks.end_turn()
            self.conversation.sync()

    async def _screen(self, text: str, level: Level) -> str | None:
        """What the hooks add to a message. Unless they let it pass, it goes back to the prompt, with all the queue."""
        context = None
        try:
            await self.hooks.wait_for_start()
            said = await self.hooks.before_message(text)
            if said.is_veto or said.ends_turn:
                self._emit(Notice(f"A hook blocked the message. {self.hooks.ending or said.text}".rstrip(), level))
            else:
                context = said.text
        finally:
            if context is None:
                queued = self.inbox.drain()
                own = [] if queued and queued[0] is text else [as_typed(text)]
                self._emit(QueueEmptied([*own, *queued]))
        return context

    def _keep(self, notice: Notice) -> Notice:
        """Save it, so that the turn does not look finished after a resume."""
        self.conversation.add(Interrupted(self.auth.gate.mask(notice.text), notice.level))
        return notice

    async def _run_turn(self, text: str, context: str) -> Outcome:
        self.policy.reset_counters()
        self.prompts.guide.begin_turn()
        self.auth.gate.learn(self.workspace.project.credentials.nearby())  # before any attachment is masked
        turn = self.workspace.record.begin_turn(self.auth.gate.mask(text))
        if self.plan and self.plan.awaits_go_ahead and is_go_ahead(text):
            self.set_mode(self.working_mode)
            self._emit(Notice(f"Switched to {self.mode} mode to carry out the plan."))
            self._emit(self.status)
        try:
            await self._hear_first(text, context, turn)
            while (outcome := await self._step()) is None or (outcome := await self.review_jobs(outcome)) is None:
                self._warn_of_last_calls()
                self.hooks.fail_if_ended()
                for queued in self.inbox.still_queued():
                    if (added := await self._screen(queued, "warning")) is None:
                        break
                    self._hear(queued, await self.inbox.attach(queued), added, links=own_links(queued))
        except PycodedError as error:
            if isinstance(error, LoginError | LoginRejectedError):
                self._emit(TurnStopped("login"))
            self._emit(self._keep(Notice(error.advising(self.auth.how_to_log_in), "error")))
            return await self.review_jobs(Outcome.FAILED) or Outcome.FAILED
        except (Exception, asyncio.CancelledError):
            await self.review_jobs(Outcome.FAILED)
            raise
        finally:
            await self._issue_receipt()
        if buffers := self.workspace.project.buffers:
            await cancellably(buffers.look_again)
        return outcome

    async def run_task(self, task: str) -> Outcome:
        """As a subagent. The turn is its parent's, and so are the receipt and the review of what jobs change."""
        self._hear(task, [], "")
        while (outcome := await self._step()) is None:
            self._warn_of_last_calls()
        return outcome

    def _warn_of_last_calls(self) -> None:
        if warning := self.policy.take_budget_warning():
            self.conversation.add_note(warning)
            self._emit(Notice(warning, "warning"))

    async def update_receipt(self, turns: Collection[str] = ()) -> None:
        """Call this between turns, after files were taken back or brought back, and after `history_changed`.

        The last receipt is worked out again, and so are those of `turns`. A cancel does not keep that from ending.
        """
        if saved := self.conversation.receipts():
            await self._reckon(lambda reckoner: reckoner.updates(saved, turns), threading.Event(), is_update=True)

    async def _issue_receipt(self) -> None:
        """For the turn that is ending. A cancel cuts short only the look at the disk."""
        record, cancelled, is_auto = self.workspace.record, threading.Event(), self.policy.mode is RuntimeMode.AUTO
        if record.checks or any(step.changes for step in record.steps):
            await self._reckon(lambda reckoner: reckoner.issue(is_unreviewed=is_auto), cancelled, is_update=False)
            stop_if_cancelled(cancelled)

    async def _reckon(
        self, work: "Callable[[Reckoner], list[Receipt]]", cancelled: threading.Event, *, is_update: bool
    ) -> None:
        def work_out() -> list[Receipt]:
            from pycoded.agent.reckoning import Reckoner  # loaded only once something has changed or been checked

            return work(Reckoner(self.workspace, self.auth.gate, cancelled))

        try:
            receipts = await in_worker(work_out, cancelled)
        except ToolError as error:
            self._emit(Notice(f"The receipt cannot be {'updated' if is_update else 'made'}. {error}", "warning"))
        else:
            for receipt in receipts:
                self.conversation.add(receipt)
                self._emit(ReceiptIssued(receipt, is_update))

    async def review_jobs(self, outcome: Outcome = Outcome.DONE) -> Outcome | None:
        """Review what changed outside any call. Return the turn's outcome, or None if the answer continues it."""
        if not self.awaiting.watched:
            return outcome
        from pycoded.agent.calls.review import StopCalls

        commands = self.calls.runner().commands
        try:
            await commands.review(with_jobs=True)
        except StopCalls as stop:
            if outcome is Outcome.DONE:
                return stop.outcome or (None if commands.has_reason else outcome)
        finally:
            if self.conversation.messages or commands.has_reason:  # a new one knows nothing of an earlier run's work
                self._add_notes(commands.notes)
        return None if outcome is Outcome.DONE and commands.has_reason else outcome

    def _add_notes(self, notes: Sequence[str]) -> None:
        for note in notes:
            self.conversation.add_note(note)

    async def _take_opening_note(self) -> None:
        if note := await self.hooks.opening_note():
            self.conversation.add_note(note)
        self.hooks.fail_if_ended()

    async def _note_undos_elsewhere(self) -> None:
        if self.conversation.receipts():  # or no turn has changed a file
            from pycoded.agent.undo import Undoing

            with suppress(ToolError):  # the next write will say what is wrong with the store
                for note in await cancellably(lambda _: Undoing(self.workspace, self.conversation).news()):
                    self.conversation.add_user(note)

    async def _step(self) -> Outcome | None:
        """One request and its calls. Return None to go on."""
        self.hooks.fail_if_ended()
        if self.policy.mode.may_change_files:
            self._errors.warm()
        await self._note_late_errors()
        with loading_for_calls():
            received = await self._next_reply()
        self._emit(self.status)
        if (completed := await self._protocol.accept(received)) is None:
            return None
        reply, early_stop = completed.message, _EARLY_STOPS.get(completed.stop)
        self._emit(ReplyFinished(reply))
        if self.plan and self.policy.mode.may_change_files:
            self.plan.mark_carried_out()
        warning = early_stop and Notice(f"{early_stop} {completed.explanation}".rstrip(), "warning")
        if not (warning or reply.calls or reply.text.strip()):
            warning = Notice("The model sent an empty reply.", "warning")
        if warning:
            self._emit(warning)

        refusal = early_stop and f"Not run. {early_stop} Send smaller calls."
        outcome = await self._run_calls(reply, refusal)
        if told := OUT_OF_CALLS if outcome is Outcome.LIMIT else warning:
            self._keep(told)  # only now is the reply in history
        if reply.calls and completed.stop != "refusal":
            self._written_calls.forget()
            return outcome
        if early_stop:
            self._emit(TurnStopped(completed.stop))
            return Outcome.FAILED
        if self.policy.mode is not RuntimeMode.CHAT and (hint := self._written_calls.examine(reply.text)):
            self.conversation.add_note(hint)
            return None
        is_question = self.policy.has_reviewer and find_clarification(reply.text) is not None
        may_mend = self.policy.mode.may_change_files and self.budget.has_room_to_check
        if may_mend and not is_question and await self._note_late_errors(has_stopped=True):
            return None
        comment = await self.hooks.before_stop(reply.text, is_question=is_question)
        if comment.text:
            self.conversation.add_note(comment.text)
        if comment.is_veto:
            return None
        self._hand_over(reply.text)
        return Outcome.DONE

    async def _next_reply(self) -> Completed:
        """No tool runs meanwhile, unless this is a subagent, so an editor's buffers can be watched."""
        if self._is_subagent or not (buffers := self.workspace.project.buffers):
            return await self._requester.next_reply(self.conversation)
        is_over = threading.Event()
        following = asyncio.create_task(asyncio.to_thread(buffers.follow, is_over))
        try:
            return await self._requester.next_reply(self.conversation)
        finally:
            is_over.set()
            await following

    async def _note_late_errors(self, *, has_stopped: bool = False) -> bool:
        if note := await self._errors.for_note():
            asks_again = has_stopped and (self._is_subagent or not self.policy.has_reviewer)
            self.conversation.add_note(f"{note}\n{_THEN_REPORT}" if asks_again else note)
        return bool(note)

    async def _run_calls(self, reply: AssistantMessage, refusal: str | None) -> Outcome | None:
        """Return an outcome if the turn must end. However this ends, the reply enters history with its results."""
        runner = self.calls.runner(reply.calls, self.connection.takes)
        record = self.workspace.record
        first_step = len(record.steps)
        if reply.calls:
            self.conversation.add(Running())
        try:
            outcome = await runner.run(refusal)
            if (writer := self._errors.end_reply()) and (errors := await self._errors.for_result()):
                runner.results.add_errors(writer, errors)
        finally:
            self._errors.end_reply()
            changed = tuple(change.path for step in record.steps[first_step:] for change in step.changes)
            reply, results = replace(reply, changed=changed), runner.results.in_order()
            self.conversation.add_reply(reply, results)
            self._add_notes(runner.commands.notes)
        if reply.calls and outcome is None and (note := self._repeats.examine(reply, results)):
            self.conversation.add_note(note)
        return outcome

    async def _hear_first(self, text: str, context: str, turn: str) -> None:
        """The message is on screen already, so it enters history even if its attachments never do.

        Of a template that is not filled, only its name enters, or the model would carry it out with the next message.
        """
        attached: list[UserMessage] = []
        notes: list[str] = []
        heard = text
        try:
            if isinstance(text, Composed):
                heard = f"{text.invocation}\n[Stopped before its text was sent.]"
                heard = await text.filled(self.calls, notes)
            attached = await self.inbox.attach(text)
            await self.prompts.look_around(self.conversation, self.policy.mode)
            await self._take_opening_note()
            await self._note_undos_elsewhere()
        finally:
            self._hear(heard, attached, context, turn, own_links(text))
            self._add_notes(notes)

    def _hear(
        self, text: str, attached: list[UserMessage], context: str, turn: str = "", links: Sequence[str] = ()
    ) -> None:
        self.policy.grants.typed_hosts.update(hosts := hosts_of(links))
        self.prompts.hear(text)
        self._repeats.forget()
        self._written_calls.forget()
        self.prompts.brief(self.conversation, self.policy.mode, self.policy.offer_to(self.connection.model))
        for each in (UserMessage(encodable(text), turn=turn, hosts=hosts), *attached):
            self.conversation.add_user(each)
        if context:
            self.conversation.add_note(context)

    def _hand_over(self, reply: str) -> None:
        """Put to the user the question or the plan that the turn ends with."""
        if self.policy.has_reviewer and (clarification := find_clarification(reply)):
            if unsent := self.inbox.drain():  # as the next turn, they would dismiss the question
                self._emit(QueueEmptied(unsent))
            self._emit(clarification)
        elif self.policy.mode is RuntimeMode.PLAN and may_be_plan(reply):
            self.plan = plan_after(self.plan, reply)
            self._offer_plan()

    def _offer_plan(self) -> None:
        if self.plan and self.plan.awaits_go_ahead and self.plan.form > Form.REMARK:
            self._emit(PlanReady(self.plan.title))

    def set_mode(self, mode: RuntimeMode) -> None:
        if working := [each for each in (mode, self.mode) if each.may_change_files]:
            self.working_mode = working[0]
        self._enter(mode)

    def cycle_mode(self, is_turn_running: bool) -> None:
        """The user may be only passing through, so a running turn gets nothing of auto mode until `settle_mode`."""
        mode = self.mode.following
        is_held = is_turn_running and mode is RuntimeMode.AUTO
        self._enter(RuntimeMode.AGENT if is_held else mode)
        self._is_auto_held = is_held

    def settle_mode(self) -> None:
        """The user has sent a message in this mode, so they mean it."""
        self.set_mode(self.mode)

    def _enter(self, mode: RuntimeMode) -> None:
        self.policy.set_mode(mode)
        self._is_auto_held = False
        if self.plan and mode is not RuntimeMode.PLAN:
            self.plan.awaits_go_ahead = False

    def drop_plan(self) -> None:
        self.plan = None

    def clear(self) -> None:
        self.open(self._new_conversation(), "clear")
        self._emit(Notice("Conversation cleared."))

    def open(self, conversation: Conversation, cause: StartCause = "resume") -> None:
        """Go on with this conversation instead."""
        self.hooks.leave(cause)
        self.conversation.close()
        self.conversation = conversation
        self.hooks.open(cause)
        self.accounting.restart(conversation.spent)
        self.workspace.ledger.clear()
        self.workspace.outside.forget()
        was_cut_short = conversation.has_calls_running
        if conversation.delegated:
            from pycoded.agent.subagents.recovery import recover

            recover(conversation)
        self.history_changed()
        if self.policy.has_reviewer and (question := open_question(conversation.transcript)):
            self._emit(question)
        else:
            self._offer_plan()
        if conversation.damage:
            self._emit(Notice(conversation.damage, "warning"))
        if was_cut_short:
            self._emit(Notice("The last reply was lost while its tools ran. Files may have changed.", "warning"))
        if conversation.has_calls_running:
            conversation.add_user(CUT_SHORT)

    def history_changed(self) -> None:
        """Call this after rewinding or restoring the conversation."""
        self.plan = plan_in(self.conversation.transcript, self.plan)
        if self.plan and self.mode is not RuntimeMode.PLAN:
            self.plan.awaits_go_ahead = False
        said = (each for each in self.conversation.transcript if isinstance(each, UserMessage))
        self.policy.grants.typed_hosts = {host for each in said for host in each.hosts}
        self.compactor.reset()
        self.prompts.guide.forget()
        self._errors.forget()
        self._emit(HistoryReplaced(self.conversation.with_asides()))
        self._emit(TodosChanged(self.conversation.todos))
        self._forget_what_left()

    async def _make_room(self, overflows: int) -> bool:
        has_shrunk = await self.compact("", overflows, "auto")
        await self._take_opening_note()
        return has_shrunk

    async def compact(self, focus: str = "", overflows: int = 0, cause: CompactCause = "manual") -> bool:
        """Return whether anything was compacted."""
        settle_focus = partial(self.hooks.before_compact, cause, focus)
        if not await self.compactor.compact(self.conversation, settle_focus, overflows, self._protocol):
            return False
        self.hooks.open("compact")
        self._forget_what_left()
        await self.prompts.look_around(self.conversation, self.policy.mode)
        return True

    def _forget_what_left(self) -> None:
        self.workspace.ledger.void_whole_reads()
        conversation = self.conversation
        if tokens := conversation.tokens:  # release 0.1.0 saved no prefix
            prefix = conversation.prefix or self.prompts.prefix(
                conversation, self.policy.mode, self.policy.offer_to(self.connection.model)
            )
            tokens += prefix.tokens
        self.accounting.context_tokens = tokens
        self._emit(self.status)
