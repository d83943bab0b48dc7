"""The transcript of a conversation that was saved."""

from collections.abc import Sequence

from pycoded.messages import Message
from pycoded.tui.entries import Entry


def entries_of(messages: Sequence[Message]) -> list[Entry]:
    return []
