"""The one turn loop: ask the model, run its calls, repeat."""

import asyncio
from dataclasses import replace

from msgspec import structs

from pycoded.agent.accounting import Accounting
from pycoded.agent.asking import Asking
from pycoded.agent.calls import CallRunner
from pycoded.agent.connection import Connection
from pycoded.agent.conversation import Conversation
from pycoded.agent.events import HistoryReplaced, Listener, Notice, Outcome, ReplyFinished, RequestStarted, Status
from pycoded.agent.inbox import Inbox
from pycoded.agent.mode import RuntimeMode
from pycoded.agent.plans import Plan, find_clarification, is_go_ahead
from pycoded.agent.policy import ExecutionPolicy
from pycoded.agent.prompts import PromptBuilder
from pycoded.agent.protocol import ReplyProtocol
from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ModelRefusedError, PycodedError
from pycoded.messages import AssistantMessage, Completed
from pycoded.tools.tool import Reach
from pycoded.workspace.workspace import Workspace

_EARLY_STOPS = {
    "length": "The reply was cut off at the model's output limit.",
    "refusal": "The provider stopped the reply under its content policy.",
}


class Agent:
    def __init__(
        self,
        connection: Connection,
        auth: AuthManager,
        workspace: Workspace,
        policy: ExecutionPolicy,
        prompts: PromptBuilder,
        emit: Listener,
    ) -> None:
        self.connection = connection
        self.workspace = workspace
        self.policy = policy
        self.prompts = prompts
        self.conversation = Conversation()
        self.accounting = Accounting(connection.infos)
        self.protocol = ReplyProtocol()
        self.inbox = Inbox(workspace, connection, auth, emit)
        self.auth = auth
        self.plan: Plan | None = None
        self._emit = emit

    @property
    def status(self) -> Status:
        model, policy, accounting = self.connection.model, self.policy, self.accounting
        return Status(
            model,
            self.auth.label(model.provider),
            policy.mode,
            policy.approve_all,
            accounting.total,
            accounting.context_percent(model),
            accounting.cost(model),
            self.connection.effort,
            self.workspace.background.running,
        )

    async def run_turn(self, text: str) -> Outcome:
        """Cancelling the task stops whatever is running and leaves the conversation valid."""
        self.policy.reset_counters()
        turn = self.workspace.record.begin_turn(self.auth.clean(text))
        if self.plan and self.plan.awaits_go_ahead and is_go_ahead(text):
            self.set_mode(RuntimeMode.AGENT)
            self._emit(Notice("Switched to agent mode to carry out the plan."))
            self._emit(self.status)
        try:
            await self._hear(text, turn)
            while (outcome := await self._step()) is None:
                if warning := self.policy.take_budget_warning():
                    self.conversation.add_note(warning)
                    self._emit(Notice(warning, "warning"))
                for queued in self.inbox.take_queued():
                    await self._hear(queued)
        except PycodedError as error:
            can_clear = isinstance(error, ContextOverflowError) and self.policy.is_attended
            advice = "\nUse /clear to start a new conversation." if can_clear else ""
            self._emit(Notice(self.auth.clean(str(error)) + advice, "error"))
            return Outcome.FAILED
        return outcome

    def set_mode(self, mode: RuntimeMode) -> None:
        self.policy.set_mode(mode)
        if self.plan and mode is not RuntimeMode.PLAN:
            self.plan.awaits_go_ahead = False

    def clear(self) -> None:
        if self.plan:
            self.plan.awaits_go_ahead = False
        self.prompts.reset()
        self.conversation = Conversation()
        self.accounting = Accounting(self.connection.infos)
        self.workspace.ledger.clear()
        self._emit(HistoryReplaced(()))
        self._emit(Notice("Conversation cleared."))

    async def _hear(self, text: str, turn: str = "") -> None:
        *attachments, message = await self.inbox.compose(text)
        if skills := self.prompts.start_turn(self.policy.mode, text):
            self.conversation.add_note(skills)
        for each in (structs.replace(message, turn=turn), *attachments):
            self.conversation.add_user(each)

    async def _step(self) -> Outcome | None:
        """One request and its calls. Return None to go on."""
        received = await self._ask_model()
        if received.message.usage:
            self.accounting.record(self.connection.model, received.message.usage)
        self._emit(self.status)
        if (completed := await self.protocol.accept(received)) is None:
            return None
        reply, early_stop = completed.message, _EARLY_STOPS.get(completed.stop)
        self._emit(ReplyFinished(reply))
        if early_stop:
            self._emit(Notice(early_stop, "warning"))
        elif not reply.calls and not reply.text.strip():
            self._emit(Notice("The model sent an empty reply.", "warning"))

        runner = CallRunner(reply.calls, self.policy, self.workspace, self.auth, self._emit)
        try:
            outcome = await runner.run(refusal=early_stop and f"Not run. {early_stop} Send smaller calls.")
        finally:
            self.conversation.add_reply(reply, runner.results.in_order())
        if reply.calls and completed.stop != "refusal":
            return outcome
        if early_stop:
            return Outcome.FAILED
        if objection := self.protocol.object_to(reply):
            self.conversation.add_note(objection)
            return None
        if self.policy.mode is RuntimeMode.PLAN:
            self._examine_for_plan(reply.text)
        return Outcome.DONE

    def _examine_for_plan(self, reply: str) -> None:
        if clarification := find_clarification(reply):
            self._emit(clarification)
        elif reply.strip() and "<clarification>" not in reply:
            self.plan = Plan(reply)

    async def _ask_model(self) -> Completed:
        request = Request(
            self.connection.model,
            self.prompts.system(self.policy.mode),
            self.conversation.messages,
            [tool.schema for tool in self.policy.allowed_tools(Reach.REQUEST)],
            self.conversation.id,
            self.connection.effort,
        )
        asking = Asking(self._emit, self.auth.clean, self.protocol.request_seconds)
        request = self.protocol.prepare(request)
        self._emit(RequestStarted())
        try:
            return await asking.ask(await self.connection.bridge(), request)
        except ModelRefusedError as refused:
            self._emit(Notice(f"{self.auth.clean(str(refused))}\nUsing {refused.fallback} instead.", "warning"))
            await self.connection.switch(refused.fallback)
            return await asking.ask(
                await self.connection.bridge(), replace(request, model=refused.fallback, effort=None)
            )
        except (PycodedError, asyncio.CancelledError):
            # The user has read this much, and may refer to it.
            self.conversation.add_reply(AssistantMessage(asking.partial_text))
            raise
