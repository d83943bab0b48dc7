"""A message that a template made, and the shell commands whose output is still to go into it."""

import json
from collections.abc import Iterable, Sequence

from msgspec import Struct

from pycoded.agent.calls.path import CallPath
from pycoded.agent.input.mentions import Typed
from pycoded.errors import PycodedError
from pycoded.messages import ToolCall, ToolResult


class Inline(Struct, frozen=True):
    """A shell command that stands for its output."""

    command: str

    def __str__(self) -> str:
        return f"```!\n{self.command}\n```" if "\n" in self.command else f"!`{self.command}`"


class Composed(Typed):
    """As text it holds the commands and not their output, so that an `@path` in that output attaches nothing."""

    invocation: str  # what the user typed
    pieces: Sequence[str | Inline]

    def __new__(cls, invocation: str, pieces: Sequence[str | Inline], own_paths: Iterable[str] = ()) -> "Composed":
        message = str.__new__(cls, "".join(map(str, pieces)))
        message.invocation, message.pieces, message.own_paths = invocation, pieces, frozenset(own_paths)
        return message

    async def filled(self, calls: CallPath, notes: list[str]) -> str:
        """Each command runs as the model's would. `notes` gets what their reviews have to tell the model."""
        texts = []
        for number, piece in enumerate(self.pieces):
            if isinstance(piece, str):
                texts.append(piece)
                continue
            call = ToolCall(f"inline-{number}", "run_command", json.dumps({"command": piece.command}))
            runner = calls.runner([call])
            try:
                await runner.run()
            finally:
                notes += runner.commands.notes
            texts.append(self._output(piece, *runner.results.in_order()))
        return "".join(texts)

    def _output(self, inline: Inline, result: ToolResult) -> str:
        """A command that ran and failed is a result, and keeps the line that says so."""
        if result.is_error:
            name = self.invocation.split()[0]
            if result.outcome == "rejected":
                raise PycodedError(f"{name} was not sent, as you rejected `{inline.command}`.")
            raise PycodedError(f"{name} was not sent, as it needs `{inline.command}`. {result.shown or result.text}")
        is_plain = result.recap.footer == 1 and not result.recap.failure
        return result.text.rpartition("\n")[0] if is_plain else result.text


def as_typed(message: str) -> Typed:
    """What goes back to the prompt: of a template, its name and arguments."""
    if isinstance(message, Composed):
        return Typed(message.invocation, message.own_paths)
    return message if isinstance(message, Typed) else Typed(message)
