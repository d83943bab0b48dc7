"""Help, clearing and leaving."""

from wcwidth import wcswidth

from pycoded.tui.commands.context import CommandContext, command

KEYS = (
    ("Enter", "Send; Ctrl+J or Shift+Enter adds a line"),
    ("Esc", "Reject, else stop the turn, else clear the draft"),
    ("Ctrl+C", "Copy a selection, else as Esc, else quit"),
    ("Up, Down", "Move the cursor, then recall history"),
    ("PgUp, PgDn", "Scroll"),
    ("Ctrl+Z, Ctrl+R", "Undo or redo in the prompt"),
    ("Ctrl+O", "Expand or collapse tool calls"),
    ("y, n, a", "Approve (or Enter), reject, approve all"),
    ("Tab", "Reach an approval when you have a draft"),
)


def two_columns(rows: list[tuple[str, str]]) -> str:
    width = max(wcswidth(left) for left, _ in rows) + 2
    return "\n".join(f"{left}{' ' * (width - wcswidth(left))}{right}" for left, right in rows)


@command("/help", "List commands and keys", during_turn=True)
def show_help(context: CommandContext, arguments: str) -> None:
    commands = [(each.synopsis, each.description) for each in context.catalog.by_name()]
    context.state.notify(f"Commands\n{two_columns(commands)}\n\nKeys\n{two_columns(list(KEYS))}")


@command("/clear", "Forget the conversation and its counters")
def clear(context: CommandContext, arguments: str) -> None:
    context.session.reset_chat()


def _leave(context: CommandContext, arguments: str) -> None:
    context.quit()


exit_ = command("/exit", "Quit", during_turn=True)(_leave)
quit_ = command("/quit", "Quit", during_turn=True)(_leave)
