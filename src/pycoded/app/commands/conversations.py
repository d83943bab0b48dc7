"""Starting, resuming, compacting and exporting conversations, and reporting on one."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Event

from pycoded.agent.accounting import Spend
from pycoded.agent.session import Session
from pycoded.agent.workers import in_worker
from pycoded.app.cells import one_line
from pycoded.app.commands.context import CommandContext, command
from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import CallEntry, Entry, ReplyEntry, State, UserEntry
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.store.conversations import Conversations
from pycoded.store.export import export

SHORT_ID = 8
LABEL_CHARACTERS = 48
PREVIEW_WIDTH = 60
_COUNTERS = {
    "input_tokens": "Input",
    "output_tokens": "Output",
    "thinking_tokens": "Thinking",
    "cached_tokens": "Cached",
    "cache_creation_tokens": "Cache write",
}
_ALWAYS_SHOWN = ("input_tokens", "output_tokens")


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


@command("/tokens", "Show tokens and cost for each model", during_turn=True)
def tokens(context: CommandContext, arguments: str) -> None:
    accounting = context.session.agent.accounting
    if not (spends := accounting.spends()):
        context.state.notify("No token usage is recorded yet.")
        return
    total, cost = accounting.total, accounting.cost(context.state.status.model)
    thinking = f" 💭{total.thinking_tokens:,}" if total.thinking_tokens else ""
    lines = [
        "Token usage",
        *(line for spend in spends for line in _table(spend)),
        f"Total: {total.total:,} tokens (↑{total.prompt_tokens:,} ↓{total.output_tokens:,}{thinking})"
        f" | Cost: {'N/A' if cost is None else _dollars(cost)}",
    ]
    context.state.notify("\n".join(lines))


def _table(spend: Spend) -> Iterator[str]:
    usage, prices = spend.usage, spend.prices
    remark = " (ChatGPT plan: no price per token)" if spend.is_subscription else "" if prices else " (no price known)"
    yield f"{spend.model}{remark}"
    for counter, label in _COUNTERS.items():
        if (count := getattr(usage, counter)) or counter in _ALWAYS_SHOWN:
            row = _row(label, count)
            if prices:
                price = prices.by_counter()[counter]
                row += f"{_dollars(count * price):>11}  at ${price * 1e6:,.6g} per 1M"
            yield row
    yield _row("Subtotal", usage.total) + (f"{_dollars(prices.cost(usage)):>11}" if prices else "")
    yield ""


def _row(label: str, count: int) -> str:
    return f"  {label:<12}{count:>11,}"


def _dollars(cost: float) -> str:
    return f"${cost:,.4f}"


@command("/history", "List the messages so far", during_turn=True)
def history(context: CommandContext, arguments: str) -> None:
    with context.state.lock:
        messages = [message for entry in context.state.entries if (message := _message(entry))]
    lines = [f"{number}. [{role}] {_preview(text)}" for number, (role, text) in enumerate(messages, 1)]
    heading = f"{len(lines):,} message{'s' * (len(lines) != 1)}" if lines else "There are no messages yet."
    context.state.notify("\n".join([heading, *lines]))


def _message(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case UserEntry():
            return "User", entry.text
        case ReplyEntry() if text := "".join(entry.parts).strip():
            return "Assistant", text
        case CallEntry():
            return "Tool", " ".join([entry.name, *map(str, list(entry.arguments.values())[:1])])
    return None


def _preview(text: str) -> str:
    return one_line(text.lstrip().partition("\n")[0].rstrip(), PREVIEW_WIDTH)
