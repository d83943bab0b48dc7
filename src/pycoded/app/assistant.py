"""The whole assistant but its screen. A front end draws its State, and acts through its Session and commands."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.agent import Agent
from pycoded.agent.events import Event, Level, Listener, ModelGone, Notice, Status, TurnFinished
from pycoded.agent.input.mentions import from_command_line
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.requests.budget import Budget
from pycoded.agent.requests.requester import ReplyProtocol
from pycoded.agent.session import Session, UserReviewer
from pycoded.app.build import SandboxFlags, build_agent, build_core
from pycoded.app.commands import CORE_COMMANDS
from pycoded.app.commands.context import CommandContext
from pycoded.app.listeners.into_state import StateListener
from pycoded.app.listeners.plan_choice import PlanChoice
from pycoded.app.listeners.waiting import WaitingAlerts
from pycoded.app.prompt_history import PromptHistory
from pycoded.app.questions import ask_consent, ask_value
from pycoded.app.settings import Settings
from pycoded.app.state import State
from pycoded.auth.manager import AuthManager
from pycoded.codemode.tool import brief_description
from pycoded.errors import PycodedError
from pycoded.extensions.agents.catalog import AgentCatalog
from pycoded.extensions.commands import CommandCatalog, CommandHandler, CommandSource
from pycoded.extensions.hook_loader import HookLoader
from pycoded.extensions.loader import Extensions
from pycoded.extensions.markdown_commands import MarkdownCommands
from pycoded.extensions.plugin import Ui, Wanted
from pycoded.extensions.plugin_host import PluginHost
from pycoded.extensions.skills import SkillCatalog
from pycoded.messages import Json
from pycoded.models.model import Model
from pycoded.plugins import REGISTERED
from pycoded.store.conversations import Conversations
from pycoded.store.prompts import SavedPrompts
from pycoded.text.masking import encodable
from pycoded.tools.assistant import ASSISTANT_TOOLS
from pycoded.tools.programs import program_tools

if TYPE_CHECKING:
    from pycoded.forms import Answer, Form
    from pycoded.workspace.edit.buffers import Editor


class Broadcast:
    """Passes each of the agent's events to every subscriber, on the thread that emits it."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def __call__(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


class ModelOffer:
    """Opens the list of models after a turn that failed because its model is gone."""

    def __init__(self, commands: CommandHandler) -> None:
        self._commands = commands
        self._is_due = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, ModelGone):
            self._is_due = True
        elif self._is_due and isinstance(event, TurnFinished):
            self._is_due = False
            self._commands.handle("/model")


class Unattended(NamedTuple):
    """For a front end with nobody to ask. What would be asked is refused, and the listener is told."""

    listener: Listener
    budget: Budget
    protocol: ReplyProtocol


class Assistant(Struct, frozen=True):
    """Nothing runs until `session.start()`."""

    state: State
    session: Session
    agent: Agent
    commands: CommandHandler
    plugins: PluginHost
    saved: Conversations
    events: Broadcast  # for a front end that needs more than State
    settings: Settings

    def start_in(self, mode: str | None) -> None:
        """Take this mode, or else the config's. After a plan, the go-ahead leads to the config's.

        Call it before `reopen`, as a conversation's plan awaits a choice only in plan mode.
        """
        for each in filter(None, (self.agent.auth.config.mode, mode)):
            self.agent.set_mode(RuntimeMode(each))
        rung = self.agent.workspace.project.sandbox.rung
        with self.state.edit():
            self.state.status = replace(self.state.status, mode=self.agent.mode, sandbox=rung)

    def tell_of_mode(self) -> None:
        """Say what auto mode means, if it starts in that. Call it after `reopen`, which clears the transcript."""
        if self.session.mode is RuntimeMode.AUTO:
            self.state.notify(self.state.status.about_auto)

    def reopen(self, wanted: str | None, *, latest: bool = False) -> None:
        """Open the conversation with this id, or let the user pick one if it is "", or else open the latest.

        Call it before the session starts, so that a wrong id is raised here and no typed message comes first.
        """
        if wanted:
            self.agent.open(self.saved.open(wanted))
        elif wanted is not None:
            self.commands.handle("/resume")
        elif latest and (conversation := self.saved.latest()):
            self.agent.open(conversation)
        elif latest:
            self.state.notify("No conversation is saved in this directory yet, so this is a new one.")

    def close(self) -> None:
        """End all that it started, and let go of its files, in a process that may go on. This waits."""
        self.state.history.close()
        self.session.close()
        self.agent.conversation.close()

    def begin_with(self, message: str) -> None:
        """Send it, or leave it in the prompt while a conversation is still to be picked.

        It may quote a file, so it counts as pasted: it attaches nothing from outside the project, and `!` runs nothing.
        """
        message = from_command_line(encodable(message))
        if (dialog := self.state.dialog) and not dialog.gives_way:
            with self.state.edit():
                self.state.unsent.append(message)
            return
        self.state.history.add(message, "")
        if not self.commands.handle(message):
            self.session.send_or_queue(message)

    def send_unattended(self, message: str) -> Future[Any]:
        """Of the slash commands, only Markdown ones and servers' prompts work: the others may need a screen."""
        catalog = self.commands.catalog
        command = catalog.find(message.split(maxsplit=1)[0])
        if command and any(command in catalog.by_name(each) for each in (CommandSource.CORE, CommandSource.PLUGIN)):
            raise PycodedError(f"{command.name} works only on the screen.")
        sent: Future[Any] | None = self.commands.handle(message) or self.session.send_async(message)
        assert sent, "nothing else has started a turn"
        return sent


def assemble(
    root: Path,
    auth: AuthManager,
    model: Model,
    flags: SandboxFlags = SandboxFlags(),
    notices: Sequence[str] = (),
    *,
    added: Sequence[Path] = (),
    unattended: Unattended | None = None,
    editor: "Editor | None" = None,
    has_screen: bool = True,
    servers: Sequence[tuple[str, Json]] = (),
) -> Assistant:
    """`servers` are the MCP servers that an editor names, each with an entry as in a tools file."""
    emit = Broadcast()
    if unattended:
        emit.subscribe(unattended.listener)
    reviewer, in_programs = UserReviewer(emit), program_tools(allow_shell=True, allow_web=True)

    def ask_later(title: str, text: str, settle: Callable[[bool | None], None]) -> None:
        async def ask() -> None:
            settle(await ask_consent(state, title, text))

        session.spawn(ask())

    asking = None if unattended else ask_later
    core = build_core(
        root,
        auth,
        auth.command_environment(model.provider, flags.pass_env),
        (*ASSISTANT_TOOLS, *in_programs),
        added=added,
        flags=flags,
        listener=emit,
        reviewer=None if unattended else reviewer,
        about_programs=brief_description(in_programs),
        ask_later=asking,
        editor=editor,
    )
    project, workspace, saved = core.project, core.calls.workspace, core.conversations
    skills = SkillCatalog(workspace.root, project, core.calls.policy.rules)
    agents = AgentCatalog(workspace.root, project, core.calls.policy.rules)
    budget, protocol = (unattended.budget, unattended.protocol) if unattended else (None, None)
    agent = build_agent(
        core,
        model,
        protocol=protocol,
        budget=budget,
        skills=skills,
        agents=agents,
        ask_later=asking,
        changing_hooks=lambda: (*hooks.in_use(), *plugins.hooks()),
    )
    session = Session(agent, reviewer, core.calls.emit, core.close_tools)

    def notify(text: str, level: Level) -> None:
        core.calls.emit(Notice(text, level))

    prompts = SavedPrompts(project.root, auth.gate, project.credentials.nearby, lambda text: notify(text, "warning"))
    state = State(Status(model, auth.label(model.provider)), PromptHistory(prompts))

    async def withhold_consent(title: str, text: str) -> None:
        notify(f"Refused, as nobody is here to answer: {title} Start pycoded without -p to be asked.", "warning")

    async def withhold_value(wanted: Wanted) -> None:
        await withhold_consent(wanted.title, wanted.text)

    async def ask_form(form: "Form") -> "Answer":
        if unattended:
            notify(form.unanswered, "warning")
            return "decline"
        from pycoded.app.form_dialog import FormDialog

        agent.hooks.tell_waiting("question", auth.gate.mask(form.message))
        return await FormDialog(state, auth.gate.mask, form).answer()

    catalog = CommandCatalog(has_screen=has_screen)
    value = withhold_value if unattended else partial(ask_value, state)
    consent = withhold_consent if unattended else partial(ask_consent, state)
    ui = Ui(session, catalog, lambda: state.draft, state.redraw, consent, project, auth, value, ask_form, servers)
    plugins: PluginHost = PluginHost(workspace.root, core.registry, notify, session.spawn, ui)
    markdown = MarkdownCommands(workspace.root, catalog, state.notify, session.send_async, skills)
    extensions = Extensions(markdown, skills, agents, notify, lambda: plugins.load(REGISTERED))
    # Shielded, since Esc ends only the wait.
    wait_for_servers = partial(session.perform, "waiting for MCP servers", lambda: asyncio.shield(plugins.ready()))
    commands = CommandHandler(catalog, notify, extensions.load, session.spawn, wait_for_servers)
    hooks: HookLoader = HookLoader(project, auth, notify, None if unattended else consent)
    settings = Settings(session, auth, core.bridges)
    context = CommandContext(state, session, agent, workspace, saved, catalog, auth, extensions, hooks, settings)
    catalog.replace(CommandSource.CORE, (each.bound_to(context) for each in CORE_COMMANDS))

    if not unattended:
        emit.subscribe(PlanChoice(state, session))  # first, so that it is open by the time that the prompt is free
        emit.subscribe(StateListener(state, session.send_or_queue, agent.policy.wording_of))
        emit.subscribe(ModelOffer(commands))
        emit.subscribe(WaitingAlerts(agent.hooks, auth.gate))

    async def load_extensions() -> None:
        if agent.awaiting.is_closed:  # it never started, so the folder may not be trusted
            return
        for notice in (*notices, *project.notices):  # only now, as reopening a conversation clears the transcript
            notify(notice, "warning")
        hooks.load()
        extensions.load_for_requests()
        if not unattended:  # or else only a task that is a command loads them
            extensions.load()
        agent.prompts.guide.reload()  # so that a problem is named, and consent is asked, before the first message
        if plugins.may_take_any_key:
            with state.edit(0):
                state.may_lose_keys = True
        state.redraw()

    session.spawn(load_extensions())  # the first work on the agent's loop, so every turn comes after it
    return Assistant(state, session, agent, commands, plugins, saved, emit, settings)
