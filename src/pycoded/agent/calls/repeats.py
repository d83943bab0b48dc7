"""Notices a model that goes round in circles: the same calls with the same results, and nothing new between them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from pycoded.errors import PycodedError
from pycoded.messages import AssistantMessage, ToolCall, ToolResult
from pycoded.tools.tool import Tool
from pycoded.workspace.process.jobs import Jobs
from pycoded.workspace.process.output_store import without_copy_names

TOLD_AT = 3
STOPPED_AT = 6


class Repeats:
    """Of one turn, since the user last spoke."""

    def __init__(self, tool_named: Callable[[str], Tool | None], jobs: Jobs) -> None:
        self._tool_named = tool_named
        self._jobs = jobs
        self._seen: set[int] = set()  # calls with their results, since files last changed
        self._counts: Counter[int] = Counter()  # since anything new was seen

    def forget(self) -> None:
        self._seen.clear()

    def examine(self, reply: AssistantMessage, results: Sequence[ToolResult]) -> str | None:
        """Return a note for the model if it is repeating itself, and raise once it has not heeded that."""
        pairs = list(zip(reply.calls, results, strict=True))
        names = {_key(call, result): call.name for call, result in pairs}
        if reply.changed:
            self.forget()
        if not self._seen.issuperset(names) or any(self._polls(*pair) for pair in pairs):
            self._counts.clear()
        self._seen.update(names)
        self._counts.update(names.keys())
        most = max(names, key=self._counts.__getitem__)
        name, count = names[most], self._counts[most]
        name = tool.name if (tool := self._tool_named(name)) else name
        if count >= STOPPED_AT:
            raise PycodedError(
                f"Stopped: the model made the same {name} call {count} times, with the same result each time."
            )
        if count < TOLD_AT:
            return None
        return (
            f"[pycoded: you have made the same {name} call {count} times, with the same result. Do something else, "
            f"or tell the user what is in the way. If you are waiting for something, sleep between tries. "
            f"The turn is stopped at {STOPPED_AT}.]"
        )

    def _polls(self, call: ToolCall, result: ToolResult) -> bool:
        """It waits for something outside, which may well answer the same many times."""
        from pycoded.tools.assistant.commands import job

        if result.is_error or not (tool := self._tool_named(call.name)):
            return False
        if tool is job:
            return bool(self._jobs.running)
        return bool((tool.shell_argument or tool.runs_program) and re.search(r"(\b|\\n)sleep\b", call.arguments))


def _key(call: ToolCall, result: ToolResult) -> int:
    return hash((call.name, call.arguments, without_copy_names(result.text), result.media))
