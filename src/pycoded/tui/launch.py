"""Wires the assistant together and runs it."""

from typing import NamedTuple

from pycoded.agent.agent import Agent
from pycoded.agent.connection import Connection
from pycoded.agent.events import Status
from pycoded.agent.policy import ExecutionPolicy
from pycoded.agent.prompts import PromptBuilder
from pycoded.agent.session import Session, UserReviewer
from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory
from pycoded.crash_log import report_crash
from pycoded.errors import PycodedError
from pycoded.extensions.commands import CommandCatalog, CommandHandler
from pycoded.extensions.skills import SkillCatalog
from pycoded.models.model import Model
from pycoded.tools.assistant import ASSISTANT_TOOLS
from pycoded.tools.registry import Registry
from pycoded.tui.app import PycodedApp
from pycoded.tui.commands import CORE_COMMANDS
from pycoded.tui.commands.context import CommandContext
from pycoded.tui.listener import StateListener
from pycoded.tui.state import State
from pycoded.tui.text import printable
from pycoded.workspace.workspace import Workspace


class Assistant(NamedTuple):
    app: PycodedApp
    state: State
    session: Session
    commands: CommandHandler


def assemble(workspace: Workspace, auth: AuthManager, model: Model) -> Assistant:
    state = State(Status(model, auth.label(model.provider)))
    emit = StateListener(state, lambda answer: session.send_async(answer))
    reviewer = UserReviewer(emit)
    policy = ExecutionPolicy(Registry(ASSISTANT_TOOLS), reviewer, emit)
    factory, skills = BridgeFactory(auth), SkillCatalog(workspace.root)
    agent = Agent(Connection(factory, model), auth, workspace, policy, PromptBuilder(workspace.root, skills), emit)
    session: Session = Session(agent, reviewer, emit)
    catalog = CommandCatalog()
    commands = CommandHandler(catalog, state.notify)
    app = PycodedApp(state, session, commands, workspace.root)
    context = CommandContext(state, session, catalog, auth, factory, skills.reload, app.exit)
    catalog.add(declare(context) for declare in CORE_COMMANDS)
    return Assistant(app, state, session, commands)


def run_assistant(workspace: Workspace, auth: AuthManager, model: Model, notice: str | None, draft: str) -> int:
    app, state, session, _ = assemble(workspace, auth, model)
    app.chat.prompt.editor.draft.set(draft)
    if notice:
        state.notify(notice, "warning")
    try:
        app.run()
    except Exception as error:
        app.crash = app.crash or error
    finally:
        session.close()
    if app.crash:
        raise PycodedError(printable(report_crash(app.crash, auth.clean)).replace("\n", " "))
    return app.return_code or 0
