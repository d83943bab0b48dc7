"""The one builder. Every front end starts from a Core, and those with a model add an Agent to it."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from pycoded.agent.calls.path import CallPath, Delegate
from pycoded.agent.events import JobsChanged, Listener, Notice, through_gate
from pycoded.agent.hooking import Hooks
from pycoded.agent.lifecycle import Hook
from pycoded.agent.permissions.approval import Reviewer
from pycoded.agent.permissions.grants import rules_of_flags
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.rules import Rules
from pycoded.agent.permissions.unreviewed import Unreviewed
from pycoded.auth.manager import AuthManager
from pycoded.codemode.interpreter import Interpreter
from pycoded.codemode.tool import execute_code_tool
from pycoded.errors import PycodedError
from pycoded.models.model import Model
from pycoded.tools.registry import Registry
from pycoded.tools.tool import Tool
from pycoded.workspace.import_guard import keep_out_of_imports
from pycoded.workspace.paths.bounds import added_folders
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.sandbox import SandboxSettings, sandbox_choice
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:  # loaded on use, since `pycoded tools` and the client need no model
    from pycoded.agent.agent import Agent
    from pycoded.agent.conversation import Conversation
    from pycoded.agent.requests.budget import Budget
    from pycoded.agent.requests.instructions.guide import AskLater
    from pycoded.agent.requests.prompts import Skills
    from pycoded.agent.requests.requester import ReplyProtocol
    from pycoded.bridges.factory import BridgeFactory
    from pycoded.extensions.agents.catalog import AgentCatalog
    from pycoded.external.declarations import Declarations
    from pycoded.store.conversations import Conversations
    from pycoded.workspace.diagnostics.source import Source
    from pycoded.workspace.edit.buffers import Buffers, Editor


class SandboxFlags(NamedTuple):
    """What the command line says of the sandbox. The fields have the names of its options."""

    no_sandbox: bool = False
    allow_host: Sequence[str] = ()
    allow_secrets: bool = False
    pass_env: Sequence[str] = ()

    @classmethod
    def of(cls, options: object) -> "SandboxFlags":
        return cls(**{name: value for name, value in vars(options).items() if name in cls._fields})


class Core(Struct, frozen=True, dict=True):
    """A project, and the tools that work on it. It belongs to one event loop."""

    auth: AuthManager
    project: Project
    registry: Registry
    interpreter: Interpreter
    calls: CallPath
    _sources: AsyncExitStack = field(default_factory=AsyncExitStack)

    @cached_property
    def bridges(self) -> "BridgeFactory":
        from pycoded.bridges.factory import BridgeFactory

        return BridgeFactory(self.auth)

    @cached_property
    def conversations(self) -> "Conversations":
        from pycoded.store.conversations import Conversations

        return Conversations(self.project.root, self.auth.gate, lambda text: self.calls.emit(Notice(text, "warning")))

    async def connect(self, declared: "Declarations", report: Callable[[list[str]], None]) -> list[Tool]:
        """Add the tools of sources that need no consent. If `report` returns, the sound sources go on."""
        from pycoded.external.unattended import connected

        def warn(text: str) -> None:
            self.calls.emit(Notice(text, "warning"))

        publish = partial(self.registry.replace, "sources")
        return await self._sources.enter_async_context(connected(declared, self.auth.gate, report, warn, publish))

    async def close_tools(self) -> None:
        """End the sources and the interpreter's workers. Commands end with `project.close`."""
        await asyncio.gather(self._sources.aclose(), self.interpreter.close())


def build_core(
    root: Path,
    auth: AuthManager,
    command_env: Mapping[str, str],
    tools: Iterable[Tool],
    *,
    added: Sequence[str | Path] = (),
    flags: SandboxFlags = SandboxFlags(),
    listener: Listener = lambda event: None,
    reviewer: Reviewer | None = None,
    approves_all: bool = False,
    hooks: Sequence[Hook] = (),
    about_programs: str = "Run a Python program.",
    requires_reads: bool = True,
    trusts_caller: bool = False,
    is_worked_on: bool = True,
    ask_later: "AskLater | None" = None,
    editor: "Editor | None" = None,
) -> Core:
    """With no `reviewer`, what would be asked is refused, unless the caller `approves_all`.

    `about_programs` is what the model reads of `execute_code`.
    """
    added = added_folders(root.resolve(), added)
    gate, rules = auth.gate, Rules(auth.config, root.resolve(), added)
    emit = through_gate(listener, gate)
    rules.add_for_now(rules_of_flags(flags.allow_host, allows_secrets=flags.allow_secrets))
    choice = sandbox_choice(is_wanted=auth.config.wants_sandbox and not flags.no_sandbox)
    interpreter = Interpreter()
    registry = Registry([*tools, execute_code_tool(interpreter, about_programs)])
    unreviewed = Unreviewed(root.resolve())
    policy = ExecutionPolicy(
        registry, rules, unreviewed, reviewer, emit, wants_sandbox=choice != "off", approves_all=approves_all
    )
    without = "so commands " + ("run with your rights" if approves_all else "ask first" if reviewer else "need a rule")
    sandbox = SandboxSettings(
        choice,
        flags.pass_env,
        is_attended=policy.has_reviewer,
        may_reach=policy.grants.may_reach,
        rule_against=policy.grants.rule_against,
        tell=lambda text: emit(Notice(text)),
        on_missing=lambda problem: emit(Notice(f"There is no sandbox, {without}. {problem}", "warning")),
    )

    def buffers_of(project: Project) -> "Buffers | None":
        if editor is None:
            return None
        from pycoded.workspace.edit.buffers import Buffers

        return Buffers(project, editor, lambda text: emit(Notice(text)))

    def finding_sources(project: Project) -> "list[Source]":
        from pycoded.workspace.diagnostics.servers.roster import LanguageServers
        from pycoded.workspace.diagnostics.syntax.check import SyntaxCheck

        def warn(text: str) -> None:
            emit(Notice(text, "warning"))

        return [SyntaxCheck(warn), LanguageServers(project, auth.config, warn, ask_later)]

    keep_out_of_imports([root.resolve(), *added])
    project = Project(
        root,
        command_env,
        added=added,
        is_worked_on=is_worked_on,
        sandbox=sandbox,
        denials=rules.denials,
        own_checks=lambda: auth.config.checks,
        diagnostics=lambda project: [] if trusts_caller else finding_sources(project),
        buffers=buffers_of,
        known_credentials=gate.known,
        on_credentials=gate.learn,
        on_jobs_change=lambda running: emit(JobsChanged(running)),
    )
    auth.config.refresh()  # opening a project that has moved brings its rules along
    workspace = Workspace(project, requires_reads=requires_reads)
    calls = CallPath(policy, workspace, gate, emit, Hooks(hooks, workspace, policy, emit), trusts_caller)
    return Core(auth, project, registry, interpreter, calls)


def build_agent(
    core: Core,
    model: Model,
    *,
    protocol: "ReplyProtocol | None" = None,
    budget: "Budget | None" = None,
    skills: "Skills | None" = None,
    agents: "AgentCatalog | None" = None,
    system_prompt: str | None = None,
    ask_later: "AskLater | None" = None,
    changing_hooks: Callable[[], Iterable[Hook]] = tuple,
) -> "Agent":
    """`system_prompt` takes the place of the modes' own."""
    from pycoded.agent.agent import Agent
    from pycoded.agent.requests.active_model import ActiveModel
    from pycoded.agent.requests.budget import Budget
    from pycoded.agent.requests.instructions.guide import Guide
    from pycoded.agent.requests.prompts import PromptBuilder
    from pycoded.agent.requests.requester import ReplyProtocol
    from pycoded.agent.requests.situation import Situation

    project, gate, config, policy = core.project, core.auth.gate, core.auth.config, core.calls.policy
    replies, budget = protocol or ReplyProtocol(), budget or Budget()

    def prompts(base: str | None, guide: Guide, listed: Callable[[], str] = str) -> PromptBuilder:
        is_attended, denied = policy.has_reviewer, policy.rules.denied
        situation = Situation(project, gate, budget.statement, is_attended=is_attended, denied=denied)
        return PromptBuilder(project.root, gate, situation, guide, skills, base, project.bounds.added_names, listed)

    def build_subagent(
        calls: CallPath, active: ActiveModel, allowance: Budget, base: str, new: "Callable[[], Conversation]"
    ) -> Agent:
        guide = Guide(project, config, lambda event: None)  # its parent's has named the problems
        return Agent(calls, active, core.auth, prompts(base, guide), replies, allowance, new)

    told: set[str] = set()

    async def subagent_for(parent: Agent, name: str) -> Delegate:
        from pycoded.agent.subagents import running
        from pycoded.codemode.tool import described
        from pycoded.extensions.agents.catalog import AgentCatalog

        catalog = agents or AgentCatalog(project.root)
        return await running.subagent_for(parent, name, catalog.find, build_subagent, described, told)

    def withhold_login(chosen: Model) -> None:
        project.sandbox.withhold(core.auth.secret_variables(chosen.provider))

    active, own = (
        ActiveModel(core.bridges, model, config, withhold_login),
        prompts(system_prompt, Guide(project, config, core.calls.emit, ask_later), agents.section if agents else str),
    )
    return Agent(
        core.calls, active, core.auth, own, replies, budget, core.conversations.new, changing_hooks, subagent_for
    )


def project_root(directory: str | Path) -> Path:
    """The folder that a user names as the workspace."""
    try:
        root = Path(os.path.realpath(os.path.expanduser(directory), strict=True))
        os.scandir(root).close()
    except OSError as error:
        raise PycodedError(f"cannot open the workspace {str(directory)!r}: {error.strerror}.") from None
    return root
