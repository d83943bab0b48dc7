"""Copying the last reply."""

from pycoded.errors import PycodedError
from pycoded.masking import encodable
from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.entries import ReplyEntry


@command("/copy", "Copy the last reply", during_turn=True)
def copy(context: CommandContext, arguments: str) -> None:
    state = context.state
    with state.edit():
        replies = ("".join(entry.parts) for entry in reversed(state.entries) if isinstance(entry, ReplyEntry))
        if not (reply := next(filter(str.strip, replies), None)):
            raise PycodedError("There is no reply to copy.")
        state.to_copy = encodable(reply)
        state.notify("Sent the last reply to the terminal's clipboard.")
