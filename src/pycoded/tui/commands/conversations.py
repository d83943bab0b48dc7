"""Starting, resuming, compacting and exporting conversations."""

import time
from functools import partial
from pathlib import Path
from threading import Event

from pycoded.agent.session import Session
from pycoded.agent.workers import in_worker
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.store.conversations import Conversations
from pycoded.store.export import export
from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.dialog import Choice, Dialog
from pycoded.tui.state import State

SHORT_ID = 8
LABEL_CHARACTERS = 48


def saved_conversations(state: State, root: Path, auth: AuthManager) -> Conversations:
    return Conversations(root, auth.clean, lambda text: state.notify(text, "warning"))


def resume(state: State, session: Session, wanted: str) -> None:
    """Open the conversation with this id, or without one, ask which."""
    saved = saved_conversations(state, session.agent.workspace.root, session.agent.auth)

    async def open_it() -> None:
        session.agent.open(saved.open(wanted))

    if wanted:
        if not session.perform("resuming", open_it):
            raise PycodedError("A turn is running. Wait for it, or stop it first.")
    elif listing := saved.listing():
        choices = [
            Choice(
                each.title if len(each.title) <= LABEL_CHARACTERS else each.title[: LABEL_CHARACTERS - 1] + "…",
                partial(resume, state, session, each.id),
                f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(each.modified))}  {each.id[:SHORT_ID]}",
                (each.title, each.id[:SHORT_ID]),
            )
            for each in listing
        ]
        state.ask(Dialog("Resume a conversation ({count})", choices=choices, field="filter"))
    else:
        state.notify("No conversation is saved in this directory yet.")


@command("/resume [ID]", "Go back to a saved conversation")
def resume_command(context: CommandContext, arguments: str) -> None:
    resume(context.state, context.session, arguments.strip())


@command("/new", "Start a new conversation; this one stays saved")
def new(context: CommandContext, arguments: str) -> None:
    context.session.reset_chat()


@command("/compact [FOCUS]", "Summarize older messages to free the context window")
def compact(context: CommandContext, arguments: str) -> None:
    async def work() -> None:
        if not await context.session.agent.compact(context.auth.clean(arguments.strip())):
            context.state.notify("There is nothing to compact yet.")

    context.session.perform("compacting", work)


@command("/export [FILE]", "Write the conversation to a new Markdown file")
def export_command(context: CommandContext, arguments: str) -> None:
    agent = context.session.agent
    if not agent.conversation.turns():
        raise PycodedError("There is nothing to export yet.")
    name = arguments.strip() or time.strftime("conversation-%Y%m%d-%H%M%S.md")
    cancelled = Event()

    def write() -> None:
        path = export(agent.conversation.transcript, agent.workspace, name, context.auth.clean, cancelled)
        context.state.notify(f"Exported to {path}.")

    context.session.perform("exporting", lambda: in_worker(write, cancelled))
