"""Runs one subagent: an Agent with a fresh conversation and a Workspace of its own, inside its parent's turn."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from pycoded.agent.agent import Agent
from pycoded.agent.calls.awaiting import Awaiting
from pycoded.agent.calls.path import CallPath
from pycoded.agent.calls.results import OpenCall, describe_failure
from pycoded.agent.conversation import Conversation, ConversationRecord, Delegated, Said, Spent, transcript_in
from pycoded.agent.events import Event, InSubagent, Notice, Outcome, SubagentStarted, through_gate
from pycoded.agent.permissions.approval import Asker
from pycoded.agent.permissions.policy import MAX_CALLS
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.budget import Budget
from pycoded.agent.subagents.allowance import Allowance
from pycoded.agent.subagents.definition import Definition, FindDefinition
from pycoded.agent.subagents.model_names import is_meant, model_for
from pycoded.agent.subagents.narrowing import about_commands, check_command, for_reading, may_search, tools_of
from pycoded.agent.subagents.report import masked, recap_of, report_for_parent
from pycoded.agent.workers import cancellably
from pycoded.errors import ToolError
from pycoded.messages import AssistantMessage, SubagentRun, ToolResult
from pycoded.models.model import Model
from pycoded.text.masking import encodable
from pycoded.tools.tool import Tool
from pycoded.workspace.history.report import report_of
from pycoded.workspace.workspace import Workspace

_PROMPT = """\
You are a subagent of pycoded, a coding agent. Project root: {root}
Another agent gives you one task, and gets nothing but your last reply. Nobody can answer a question.
- Batch independent calls in one reply, and stop as soon as the task is done.
- End with a short report that stands alone: what you found or did, with paths and line numbers, and what is unsure."""

# From its call path, model, budget, system prompt and conversation.
Build = Callable[[CallPath, ActiveModel, Budget, str, Callable[[], Conversation]], Agent]
Describe = Callable[[Sequence[Tool]], list[Tool]]  # so that their descriptions name only one another


async def subagent_for(
    parent: Agent, name: str, find: FindDefinition, build: Build, describe: Describe, told: set[str]
) -> "Subagent":
    """Raises a ToolError if there is none of this name, or if it may not run. `told` keeps the notices given."""
    definition = await cancellably(lambda _: find(name))
    if claude := parent.policy.rules.claude:
        claude.check_subagent(definition.name)
    model = await model_for(definition.model, parent.connection.model, parent.connection.listed)
    notice = f"{definition.name} asks for {definition.model}, which was not found at your provider. It runs on {model}."
    if not is_meant(definition.model, model) and notice not in told:
        told.add(notice)
        parent.calls.emit(Notice(notice))
    return Subagent(parent, definition, model, build, describe)


class Subagent:
    def __init__(self, parent: Agent, definition: Definition, model: Model, build: Build, describe: Describe) -> None:
        self._parent = parent
        self._definition = definition
        self._model = model
        self._build = build
        self._describe = describe
        self._working: asyncio.Task[str] | None = None
        self._is_stopped = False
        policy = parent.policy
        self._tools = tools_of(definition, policy.tools)
        may_write = policy.mode.may_change_files and not all(tool.is_read_only for tool in self._tools)
        self.only_reads = definition.only_reads or not may_write  # for good, whatever the mode becomes
        if self.only_reads:
            self._tools = for_reading(self._tools, has_sandbox=parent.workspace.project.sandbox.rung != "")

    async def run(self, call: OpenCall, cancelled: threading.Event, prompt: str) -> str:
        """Return its report. However it ends, the call gets its transcript. A cancel sets `cancelled`."""
        parent, name = self._parent, self._definition.name
        parent.calls.emit(SubagentStarted(call.id, name, self._model))
        agent, first_step = self._agent_for(call.id), len(parent.workspace.record.steps)
        self._working = working = asyncio.create_task(self._work(agent, call, encodable(prompt)))
        if self._is_stopped:
            working.cancel()
        try:
            stopped = await working
        except asyncio.CancelledError:
            if not self._is_stopped:
                cancelled.set()
            stopped = "Another call ended the turn." if self._is_stopped else "The user cancelled the turn."
        except Exception as error:
            stopped = describe_failure(error, parent.auth.gate)
        if agent.hooks.ending is not None:
            parent.hooks.ending = agent.hooks.ending
        transcript = transcript_in(parent.conversation.delegated.get(call.id, ()))
        # The conversation adds the transcript to the result, from the steps that it has saved.
        call.subagent = SubagentRun(name, str(agent.connection.model), (), agent.accounting.total, stopped)
        call.tell(recap_of(call.subagent))
        steps = () if self.only_reads else parent.workspace.record.steps[first_step:]
        report = report_for_parent(transcript, [change.path for change in report_of(steps).changes], stopped)
        if stopped and not cancelled.is_set():
            raise ToolError(report)
        return report

    def stop(self) -> None:
        if self._working and not self._is_stopped:  # a second cancel would cut its clearing up short
            self._working.cancel()
        self._is_stopped = True

    async def _work(self, agent: Agent, call: OpenCall, prompt: str) -> str:
        """Return why it stopped early, if it did."""
        parent = self._parent
        try:
            with ExitStack() as alone:
                if not self.only_reads:
                    alone.enter_context(parent.workspace.record.lent_to(agent.workspace.ledger))
                    alone.enter_context(parent.policy.asking_for(agent.policy))
                if self._model not in agent.connection.infos and self._model != parent.connection.model:
                    await agent.connection.look_up(lambda unlisted: None)
                outcome = await agent.run_task(prompt)
        finally:
            if not self.only_reads:  # so that its row's duration leaves out the reviews
                parent.policy.seconds_waited += agent.policy.seconds_waited
            if parent.calls.errors and agent.calls.errors:
                parent.calls.errors.take_over(agent.calls.errors)
            await agent.connection.close()
        if outcome is Outcome.REJECTED:
            call.is_rejected = call.ends_turn = True
            return "The user rejected what it asked for."
        if outcome is Outcome.LIMIT:
            return f"It has used its {MAX_CALLS} calls."
        last = agent.conversation.transcript[-1]
        if outcome is Outcome.DONE and isinstance(last, AssistantMessage):
            return ""
        return "Its reply was cut short." if outcome is Outcome.FAILED else "It gave no report."

    def _agent_for(self, call_id: str) -> Agent:
        parent, definition = self._parent, self._definition

        def tell(event: Event) -> None:
            parent.calls.emit(InSubagent(call_id, definition.name, event))

        emit = through_gate(tell, parent.auth.gate)
        workspace = Workspace(parent.workspace.project, record=parent.workspace.record)
        asker = Asker(definition.name, call_id)
        policy = parent.policy.narrowed(
            self._describe(self._tools),
            asker,
            partial(check_command, definition),
            only_reads=self.only_reads,
            may_search=may_search(definition),
        )
        awaiting = Awaiting() if self.only_reads else parent.awaiting
        calls = replace(
            parent.calls,
            policy=policy,
            workspace=workspace,
            emit=emit,
            hooks=parent.hooks.of_subagent(definition.name, workspace, policy, emit),
            one_worker=asyncio.Lock(),
            awaiting=awaiting,
            subagent_for=None,
        )
        base = f"{_PROMPT.format(root=workspace.root)}\n{about_commands(definition)}"
        return self._build(
            calls,
            parent.connection.another(self._model),
            Allowance(parent.budget, definition.max_turns),
            parent.auth.gate.mask(encodable(f"{definition.prompt}\n\n{base}".strip())),
            partial(Conversation, gate=parent.auth.gate, on_added=partial(self._pass_on, call_id)),
        )

    def _pass_on(self, call_id: str, record: ConversationRecord) -> None:
        """At once, so that the cost limit holds among several, and a kill loses neither cost nor work."""
        parent = self._parent
        if isinstance(record, Spent):
            with parent.budget.aside():
                parent.conversation.add(parent.accounting.record(record.model, record.usage))
            parent.calls.emit(parent.status)
        elif isinstance(record, Said) and (kept := masked([record.message, *record.results], parent.auth.gate.mask)):
            said = Said(kept[0], tuple(each for each in kept if isinstance(each, ToolResult)))
            parent.conversation.add(Delegated(call_id, self._definition.name, str(self._model), said))
