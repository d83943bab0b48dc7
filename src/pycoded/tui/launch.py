"""Wires the assistant together and runs it."""

import os
import sys
from functools import partial
from typing import NamedTuple

from pycoded.agent.active_model import ActiveModel
from pycoded.agent.agent import Agent
from pycoded.agent.events import Status
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.rules import Rules
from pycoded.agent.prompts import PromptBuilder
from pycoded.agent.session import Session, UserReviewer
from pycoded.app.commands import CORE_COMMANDS
from pycoded.app.commands.context import CommandContext
from pycoded.app.commands.conversations import resume, saved_conversations
from pycoded.app.consent import ask_consent
from pycoded.app.listener import StateListener
from pycoded.app.state import State
from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory
from pycoded.codemode.interpreter import Interpreter
from pycoded.codemode.tool import brief_description, execute_code_tool
from pycoded.crash_log import report_crash
from pycoded.errors import PycodedError
from pycoded.extensions.commands import CommandCatalog, CommandHandler, CommandSource
from pycoded.extensions.loader import Extensions
from pycoded.extensions.markdown_commands import MarkdownCommands
from pycoded.extensions.plugin import Ui
from pycoded.extensions.plugin_host import PluginHost
from pycoded.extensions.skills import SkillCatalog
from pycoded.models.model import Model
from pycoded.plugins import REGISTERED
from pycoded.terminal_text import printable
from pycoded.tools.assistant import ASSISTANT_TOOLS
from pycoded.tools.programs import program_tools
from pycoded.tools.registry import Registry
from pycoded.tui.app import PycodedApp
from pycoded.workspace.workspace import Workspace


class Assistant(NamedTuple):
    app: PycodedApp
    state: State
    session: Session
    commands: CommandHandler


def assemble(workspace: Workspace, auth: AuthManager, model: Model, *, installed_plugins: bool = False) -> Assistant:
    state = State(Status(model, auth.label(model.provider)))
    emit = StateListener(state, lambda answer: session.send_async(answer))
    reviewer = UserReviewer(emit)
    interpreter, in_programs = Interpreter(), program_tools(allow_shell=True)
    execute_code = execute_code_tool(interpreter, brief_description(in_programs))
    registry = Registry((*ASSISTANT_TOOLS, execute_code, *in_programs))
    policy = ExecutionPolicy(registry, reviewer, emit, Rules.guarding(auth.config, workspace))
    factory, skills = BridgeFactory(auth), SkillCatalog(workspace.root)
    saved = saved_conversations(state, workspace.root, auth)
    prompts = PromptBuilder(workspace.root, auth.clean, skills)
    agent = Agent(ActiveModel(factory, model), auth, workspace, policy, prompts, emit, saved.new)
    session: Session = Session(agent, reviewer, emit, interpreter.close)
    catalog = CommandCatalog()
    plugins = PluginHost(
        workspace.root, registry, lambda text, level: state.notify(auth.clean(text), level), session.spawn
    )
    markdown = MarkdownCommands(workspace.root, catalog, state.notify, session.send_async)
    extensions = Extensions(markdown, skills, state.notify, lambda: plugins.load(REGISTERED, installed_plugins))
    commands = CommandHandler(catalog, state.notify, extensions.load)
    app = PycodedApp(state, session, commands, plugins, workspace.root)

    def redraw() -> None:
        with state.edit():
            pass

    async def load_extensions() -> None:
        """First on the agent's loop, which starts once the prompt is up, so that every turn comes after it."""
        for notice in workspace.notices:  # only now, as reopening a conversation clears the transcript
            state.notify(notice, "warning")
        extensions.load()
        redraw()

    plugins.ui = Ui(session, catalog, lambda: app.chat.prompt.editor.draft, redraw, partial(ask_consent, state))
    session.spawn(load_extensions())
    context = CommandContext(state, session, catalog, auth, factory, extensions, app.exit)
    catalog.replace(CommandSource.CORE, (declare(context) for declare in CORE_COMMANDS))
    return Assistant(app, state, session, commands)


class Opening(NamedTuple):
    """How the screen starts."""

    notice: str | None
    draft: str
    continues: bool
    resume: str | None  # an id, or "" to pick one


def run_assistant(workspace: Workspace, auth: AuthManager, model: Model, opening: Opening) -> int:
    app, state, session, _ = assemble(
        workspace, auth, model, installed_plugins=not os.environ.get("PYCODED_NO_PLUGINS")
    )
    app.chat.prompt.editor.draft.set(opening.draft)
    try:
        _reopen(state, session, opening)
    except PycodedError:
        session.close()
        raise
    if opening.notice:
        state.notify(opening.notice, "warning")
    sys.setswitchinterval(0.001)  # a key crosses three threads, and waits this long behind a busy one at each
    try:
        app.run()
    except Exception as error:
        app.crash = app.crash or error
    finally:
        session.close()
    if app.crash:
        raise PycodedError(printable(report_crash(app.crash, auth.clean)).replace("\n", " "))
    return app.return_code or 0


def _reopen(state: State, session: Session, opening: Opening) -> None:
    """Before the screen is up, so that a wrong id is an error in the shell and no typed message comes first."""
    agent = session.agent
    saved = saved_conversations(state, agent.workspace.root, agent.auth)
    if opening.resume:
        agent.open(saved.open(opening.resume))
    elif opening.resume is not None:
        resume(state, session, "")
    elif opening.continues:
        if latest := saved.latest():
            agent.open(latest)
        else:
            state.notify("No conversation is saved in this directory yet, so this is a new one.")
