"""Help, clearing and leaving."""

from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.entries import NoticeEntry
from pycoded.tui.text import two_columns

UNSAVED_PLAN = "The plan is not saved. /plan save keeps it; quit again to leave without it."
KEYS = (
    ("Enter", "Send; Ctrl+J or Shift+Enter adds a line"),
    ("Esc", "Reject, else stop, else clear the draft"),
    ("Ctrl+C", "Copy a selection, else as Esc, else quit"),
    ("Up, Down", "Move the cursor, then recall history"),
    ("PgUp, PgDn", "Scroll"),
    ("Ctrl+Z, Ctrl+R", "Undo or redo in the prompt"),
    ("@path", "Attach a file; names complete as you type"),
    ("!command", "Run a command and share its output"),
    ("Ctrl+G", "Write the draft in $EDITOR"),
    ("Shift+Tab", "Cycle the agent, plan and chat modes"),
    ("Ctrl+O", "Expand or collapse tool calls"),
    ("y, n, a", "Approve (or Enter), reject, approve all"),
    ("r, +", "Reject with a reason, always allow"),
    ("Arrows", "In a review: move over hunks and files"),
    ("Space, f", "Reject or accept the hunk, the file"),
    ("Tab", "Reach an approval when you have a draft"),
    ("Up, Down, Tab", "In a question: choose, or type an answer"),
)


@command("/help", "List commands and keys", during_turn=True)
def show_help(context: CommandContext, arguments: str) -> None:
    commands = [(each.synopsis, each.description) for each in context.catalog.by_name()]
    context.state.notify(f"Commands\n{two_columns(commands)}\n\nKeys\n{two_columns(list(KEYS))}")


@command("/clear", "Forget the conversation and its counters")
def clear(context: CommandContext, arguments: str) -> None:
    context.session.reset_chat()


def _leave(context: CommandContext, arguments: str) -> None:
    with context.state.lock:
        last = context.state.entries[-1:]
    is_warned = any(isinstance(entry, NoticeEntry) and entry.text == UNSAVED_PLAN for entry in last)
    if context.session.has_unsaved_plan and not is_warned:
        context.state.notify(UNSAVED_PLAN, "warning")
    else:
        context.quit()


exit_ = command("/exit", "Quit", during_turn=True)(_leave)
quit_ = command("/quit", "Quit", during_turn=True)(_leave)
