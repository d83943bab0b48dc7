"""A question that no stray key can answer with yes: the user must have seen all of it, and type a word."""

import asyncio
from functools import partial

from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import State
from pycoded.errors import PycodedError
from pycoded.workspace.edit.changes import ChangeSet

WORD = "allow"


async def ask_consent(state: State, title: str, text: str) -> bool | None:
    """None means "not now"."""
    loop = asyncio.get_running_loop()
    answers: asyncio.Queue[bool | None] = asyncio.Queue()

    def answer(value: bool | None) -> None:
        state.withdraw(dialog)
        loop.call_soon_threadsafe(answers.put_nowait, value)

    def submit(typed: str) -> None:
        if typed.lower() != WORD:
            raise PycodedError(f"Type {WORD} to agree, or press Esc.")
        answer(True)

    dialog = Dialog(
        title,
        text,
        [Choice("Not now", partial(answer, None)), Choice("No, and stop asking", partial(answer, False))],
        field="text",
        invitation=f"Or type {WORD} and press Enter",
        submit=submit,
        dismiss=partial(answer, None),
        is_unasked=True,
        changes=ChangeSet(),  # so that a long text scrolls
        must_be_read=True,
    )
    state.ask_in_turn(dialog)
    try:
        return await answers.get()
    finally:
        state.withdraw(dialog)
