"""Decides, for every call from any source, whether it may run and whether the user is asked."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.events import InSubagent, Listener, Notice
from pycoded.agent.permissions.approval import Approval, Asker, Decision, Reviewer, RuntimeMode
from pycoded.agent.permissions.grants import Grants
from pycoded.agent.permissions.rules import Rules
from pycoded.agent.permissions.unreviewed import Unreviewed
from pycoded.agent.permissions.verdict import Verdict, judge_call, judge_changes, possible_command
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import ConfigError, ModeError, ToolError
from pycoded.messages import Json, Wording
from pycoded.models.model import Model
from pycoded.tools.registry import Registry, unoffered
from pycoded.tools.tool import Effect, Reach, Risk, Tool
from pycoded.wording import name_some
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.network.addresses import Destination

MAX_CALLS = 200
WARNING_CALL = 160
WRITES_PER_NOTICE = 50
LISTED_TOOLS = 40
_TO_ALLOW_CHANGES = "Pass --mode auto to allow changes."


class _Stance(Struct):
    """What the user changes for an agent and its subagents at once."""

    mode: RuntimeMode = RuntimeMode.AGENT
    approve_all: bool = False


class ExecutionPolicy:
    def __init__(
        self,
        registry: Registry,
        rules: Rules,
        unreviewed: Unreviewed,
        reviewer: Reviewer | None,
        emit: Listener,
        *,
        wants_sandbox: bool,
        approves_all: bool = False,
    ) -> None:
        """With no reviewer, what would be asked is refused. `approves_all` leaves only what needs a warning."""
        self._registry = registry
        self._reviewer = reviewer
        self._emit = emit
        self._wants_sandbox = wants_sandbox
        self._always_approves_all = approves_all
        self.rules = rules
        self.grants = Grants(rules, None if approves_all else self._review_grant)
        self.has_reviewer = reviewer is not None
        self.unreviewed = unreviewed
        self.seconds_waited = 0.0
        self._stance = _Stance()
        self._asker = Asker()
        self._is_subagents = self._only_reads = False
        self._check_command: Callable[[str], None] = lambda line: None  # a subagent's may refuse it
        self.may_search = True  # unless a subagent's definition leaves out the provider's web search
        self._named_problems: set[str] = set()
        self._unoffered: set[str] = set()
        self._one_start = asyncio.Lock()  # one yes answers for the calls that run side by side
        self.reset_counters()

    @property
    def mode(self) -> RuntimeMode:
        """A subagent is never asked for a plan."""
        mode = self._stance.mode
        is_narrowed = (self._only_reads and mode.may_change_files) or (self._is_subagents and mode.only_reads)
        return RuntimeMode.READ_ONLY if is_narrowed else mode

    @property
    def approve_all(self) -> bool:
        return self._stance.approve_all

    @approve_all.setter
    def approve_all(self, approve_all: bool) -> None:
        self._stance.approve_all = approve_all

    @property
    def tools(self) -> Iterable[Tool]:
        return self._registry

    def set_mode(self, mode: RuntimeMode) -> None:
        self.approve_all &= mode in (self.mode, RuntimeMode.AUTO)  # any other switch is made to be asked more
        self._stance.mode = mode

    def narrowed(
        self,
        tools: Iterable[Tool],
        asker: Asker,
        check_command: Callable[[str], None],
        *,
        only_reads: bool,
        may_search: bool,
    ) -> "ExecutionPolicy":
        """For a subagent. It has these tools and its own count of calls, and shares all that the user decides."""
        policy = copy(self)
        policy._registry, policy._asker, policy._only_reads = Registry(tools), asker, only_reads
        policy._is_subagents, policy.seconds_waited = True, 0
        policy._check_command, policy.may_search = check_command, may_search
        policy.reset_counters()
        return policy

    @contextmanager
    def asking_for(self, subagents: "ExecutionPolicy") -> Iterator[None]:
        """While a subagent runs alone, the questions on what its commands may have name it too."""
        self._asker = subagents._asker
        try:
            yield
        finally:
            self._asker = Asker()

    def reset_counters(self) -> None:
        self._calls = self._writes = 0
        self._is_warned = False

    def offer_to(self, model: Model) -> list[Tool]:
        """The tools that this model is told of, from now on. The others work too, should it call one.

        Whatever the mode: a request lists them all, so that a change of mode keeps the provider's cache.
        """
        self._unoffered = unoffered(self._registry, model)
        return [tool for tool in self._registry if tool.name not in self._unoffered]

    def all_tools(self, reach: Reach) -> list[Tool]:
        return [tool for tool in self._registry if reach in tool.reach]

    def allowed_tools(self, reach: Reach) -> list[Tool]:
        return list(filter(self._mode_allows, self.all_tools(reach)))

    def find_tool(self, name: str, reach: Reach) -> Tool:
        if (tool := self.tool_named(name, reach)) is None:
            allowed = [each for each in self.allowed_tools(reach) if each.name not in self._unoffered]
            names = name_some([each.name for each in allowed], LISTED_TOOLS) or "none"
            raise ToolError(f"There is no tool named {name!r}. Available: {names}.")
        self.check_mode(tool)
        return tool

    def tool_named(self, name: str, reach: Reach = Reach.REQUEST) -> Tool | None:
        """Whether or not the mode allows it."""
        return self._registry.find(name, reach)

    def wording_of(self, name: str, reach: Reach = Reach.REQUEST) -> Wording | None:
        tool = self.tool_named(name, reach)
        return tool.wording if tool else None

    def check_mode(self, tool: Tool) -> None:
        if not self._mode_allows(tool):
            self._name_refusal(f"{tool.name}, in {self.mode} mode. {_TO_ALLOW_CHANGES}")
            why = "which only reads" if self.mode.only_reads else "which has no tools"
            raise ToolError(f"{tool.name} is not available in {self.mode} mode, {why}. Only the user can change that.")

    def check_access(self, tool: Tool, access: Access) -> None:
        """Call this just before a command starts, since the mode may have changed after it was judged."""
        self.check_mode(tool)
        if not (self.mode.may_change_files or access.only_reads):
            raise ToolError(f"The user has switched to {self.mode} mode, so this did not run.")

    def may_run_commands(self, workspace: Workspace) -> bool:
        """Whether an ordinary command has a chance: there is a tool for it, and a sandbox or someone to approve it."""
        can_be_approved = self.has_reviewer or self._waives_all or self.rules.of("allow", "command", "exactly")
        if can_be_approved or workspace.project.sandbox.rung != "":
            for tool in (tool for tool in self._registry if tool.shell_argument):
                with suppress(ToolError):  # a rule denies it
                    judge_call(self.rules, tool, {}, workspace)
                    return True
        return False

    def count_call(self, name: str) -> bool:
        """Return whether the turn's budget has room for this call."""
        if not self.has_reviewer:
            return True  # a headless run cannot be asked to continue, so its requests are limited instead
        self._calls += 1
        tool = self.tool_named(name)
        if tool is None or tool.risk is not Risk.SAFE:
            self._writes += 1
            if self._writes % WRITES_PER_NOTICE == 0:
                self._emit(Notice(f"{self._writes} changing calls so far in this turn. Esc stops it."))
        return self._calls <= MAX_CALLS

    def take_budget_warning(self) -> str | None:
        if self._is_warned or self._calls < WARNING_CALL:
            return None
        self._is_warned = True
        return f"{max(0, MAX_CALLS - self._calls)} tool calls remain in this turn. Do the most important work first."

    async def judge(self, tool: Tool, arguments: Json, workspace: Workspace, cancelled: Event) -> Verdict:
        """What the rules say of a call. One that they forbid raises a ToolError."""
        self._name_broken_rules()
        verdict = await self._judge(tool, arguments, workspace, cancelled)
        if not self.rules.claude_asks:
            return verdict
        from pycoded.agent.permissions.command_lines import question_on

        question = await in_worker(partial(question_on, self.rules, tool, arguments, workspace, cancelled), cancelled)
        stop_if_cancelled(cancelled)
        return replace(verdict, question=question)

    async def _judge(self, tool: Tool, arguments: Json, workspace: Workspace, cancelled: Event) -> Verdict:
        verdict = judge_call(self.rules, tool, arguments, workspace)
        command = possible_command(tool, arguments)
        if command is None and not tool.is_confined:
            return verdict
        self.grants.attend()
        judging = partial(self._judge_commands, tool, command, arguments, verdict, workspace, cancelled)
        try:
            verdict = await in_worker(judging, cancelled)
        except ModeError as error:
            self._name_refusal(f"`{command}`. {error}")
            raise
        stop_if_cancelled(cancelled)
        return verdict

    async def access_of(self, verdict: Verdict, workspace: Workspace, cancelled: Event) -> Access:
        """Call this once a command is approved. The first that does more than read brings the question on secrets."""
        access = verdict.access
        self.rules.add_for_now(verdict.hosts)
        if not access.is_outside:
            is_due = self.grants.may_ask_about_secrets and not (access.only_reads or access.writes_git)
            paths = await in_worker(workspace.project.sandbox.secret_files, cancelled) if is_due else ()
            stop_if_cancelled(cancelled)
            if paths and await self.grants.ask_about_secrets(paths):
                return access._replace(sees_secrets=True)
        elif verdict.outside_action is not None:
            self.unreviewed.accept(verdict.outside_action)
        return access

    async def admit(self, destination: "Destination", url: str, sender: str) -> None:
        await self.grants.admit(destination, url, sender, self._review_grant)

    async def may_run_unreviewed(self, name: str) -> bool:
        """Before a tool source's program starts in the project. It runs outside, so it asks if code has changed."""
        async with self._one_start:
            if self._wants_sandbox and (warning := self.unreviewed.warning_for(name)):
                question = f"{name} runs outside the sandbox. {warning}"
                approval = Approval((), name, Risk.DANGEROUS, {}, warning=question, occasion="grant")
                if not (await self._review_grant(approval, Verdict())).approved:
                    return False
                self.unreviewed.accept(name)
        return True

    def judge_staged(self, changes: ChangeSet, workspace: Workspace) -> Verdict:
        """A file tool may not change even what Claude Code's rules leave to commands, such as a lock file."""
        if self.rules.claude:
            self.rules.claude.check_paths((change.path for change in changes), changes=True)
        return self.judge_changes(changes, workspace)

    def judge_changes(self, changes: ChangeSet, workspace: Workspace) -> Verdict:
        verdict, inventory = judge_changes(self.rules, changes), workspace.project.inventory
        paths = [change.path for change in changes]
        if self._always_approves_all:  # it may write what starts programs, but not free the next run of a deny rule
            with_rules = self.rules.claude.files if self.rules.claude else ()
            held = [path for path in paths if with_rules and os.path.realpath(workspace.root / path) in with_rules]
            return Verdict(warning=f"{name_some(held)} holds deny rules.") if held else verdict
        linked = inventory.linked_to_programs(paths) if paths else ()
        powerful = [path for path in paths if inventory.starts_programs(path) or path in linked]
        return Verdict(warning=f"{name_some(powerful)} can start programs.") if powerful else verdict

    def will_ask(self, approval: Approval, verdict: Verdict) -> bool:
        return self.has_reviewer and self._needs_approval(approval, verdict)

    def _needs_approval(self, approval: Approval, verdict: Verdict) -> bool:
        """The only place where a confirmation is waived."""
        is_waived = approval.risk is Risk.SAFE or self._waives_all or verdict.is_allowed
        is_waived |= (
            self.mode is RuntimeMode.AUTO if approval.changes or approval.occasion == "after" else verdict.is_sandboxed
        )
        return bool(approval.warning) or not is_waived

    async def review(self, approval: Approval, verdict: Verdict) -> Decision:
        if not self._needs_approval(approval, verdict):
            return Decision(approved=True)
        if self._reviewer is None:
            self.refuse_unasked(approval, verdict)
            flag = f" The user can pass {verdict.flag}." if verdict.flag and self._always_approves_all else ""
            raise ToolError(f"{approval.warning} It needs the user's approval, so it did not run.{flag}".lstrip())
        if verdict.offer and approval.warning == verdict.warning:
            approval = replace(approval, always=verdict.offer_text)
        asked = time.monotonic()
        decision = await self._reviewer(replace(approval, subagent=self._asker.subagent, task_id=self._asker.task_id))
        self.seconds_waited += time.monotonic() - asked
        self.approve_all |= decision.approve_all and self.mode.may_change_files
        if decision.approved and decision.always and approval.always:
            await self._remember(verdict)
        return decision

    def refuse_unasked(self, approval: Approval, verdict: Verdict) -> None:
        """Tell the user what they would have been asked, and which rule would have answered it."""
        command = approval.arguments.get(approval.shell_argument)
        paths = name_some([change.path for change in approval.changes])
        subject = f"`{command}`" if command else f"{approval.name} on {paths}" if paths else approval.name
        rules = " and ".join(f"`allow {rule}`" for rule in verdict.offer)
        parts = [f"{subject}, as nobody is here to approve it.", approval.warning, rules and f"{rules} would allow it."]
        self._name_refusal(" ".join(filter(None, parts)))

    def _name_refusal(self, text: str) -> None:
        """A user who is there sees the call fail, and `pycoded run` has its trace."""
        if not (self.has_reviewer or self._always_approves_all):
            notice, (subagent, task_id) = Notice(f"Refused {text}", "warning"), self._asker
            self._emit(InSubagent(task_id, subagent, notice) if task_id else notice)

    async def _review_grant(self, approval: Approval, verdict: Verdict) -> Decision:
        """The work goes on whatever the answer, so having nobody to ask is a no, and not an error."""
        if self.has_reviewer:
            return await self.review(approval, verdict)
        self.refuse_unasked(approval, verdict)
        return Decision(approved=False)

    @property
    def _waives_all(self) -> bool:
        return self.approve_all or self._always_approves_all

    def _judge_commands(
        self, tool: Tool, command: str | None, arguments: Json, verdict: Verdict, workspace: Workspace, cancelled: Event
    ) -> Verdict:
        from pycoded.agent.permissions.access import CommandJudge
        from pycoded.agent.permissions.command_lines import judge_command

        if command is not None and tool.shell_argument:
            self._check_command(command)
        may_change = self.mode.may_change_files
        if tool.is_confined and workspace.project.sandbox.open():
            judge = CommandJudge(self.rules, workspace, cancelled, may_change=may_change, unreviewed=self.unreviewed)
            if command is None:
                return judge.judge_git_tool(verdict, commits="message" in arguments)
            needs, is_job = arguments.get("needs", ""), arguments.get("background", False)
            return judge.judge(command, needs, is_job=is_job, waives_all=self._waives_all)
        if command is None:
            return verdict
        if not (is_shell := Effect.SHELL in tool.effects) or may_change:
            as_command = judge_command(
                self.rules, command, workspace, cancelled, asks=is_shell and not self._waives_all
            )
            # What any other tool does with a command is unknown, so the shell's rules can only hold it back.
            return as_command if is_shell else Verdict(warning=as_command.warning) if as_command.warning else verdict
        raise ModeError(f"There is no sandbox to keep the project read-only, so no command runs in {self.mode} mode.")

    async def _remember(self, verdict: Verdict) -> None:
        try:
            for rule in verdict.offer:
                await asyncio.to_thread(self.rules.add, rule)
            self._emit(Notice(f"Always allowed in this project: {verdict.offer_text} (see /permissions)"))
        except ConfigError as error:
            self._emit(Notice(f"Allowed this once only. {error}", "warning"))

    def _name_broken_rules(self) -> None:
        for problem in self.rules.problems:
            if problem not in self._named_problems:
                self._named_problems.add(problem)
                self._emit(Notice(problem, "warning"))

    def _mode_allows(self, tool: Tool) -> bool:
        can_be_held = tool.is_confined and bool(tool.shell_argument) and self._wants_sandbox
        return self.mode.may_change_files or (self.mode.only_reads and (tool.is_read_only or can_be_held))
