"""Collects exactly one result for each call of a reply, in the form that the model gets."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pycoded.agent.events import CallFinished, CallOutcome, Listener
from pycoded.crash_log import report_crash
from pycoded.errors import PycodedError
from pycoded.messages import Json, ToolCall, ToolResult
from pycoded.workspace.changes import ChangeSet

MAX_RESULT_BYTES = 32 * 1024
_SLACK_BYTES = 1024  # tools page themselves to the limit; masking may then add a little


class Results:
    def __init__(self, calls: Sequence[ToolCall], clean: Callable[[str], str], emit: Listener) -> None:
        self._calls = calls
        self._clean = clean
        self._emit = emit
        self._results: dict[str, ToolResult] = {}

    def record(
        self,
        call_id: str,
        outcome: CallOutcome,
        text: str,
        changes: ChangeSet = ChangeSet(),
        details: Json | None = None,
    ) -> None:
        text = _cut(self._clean(text))
        is_error = outcome != "done"
        further = {name: _cut(self._clean(value)) for name, value in (details or {}).items() if value}
        sent = as_text({"error": text, **further}) if is_error else text or "(no output)"
        self._results[call_id] = ToolResult(call_id, sent, is_error, outcome)
        self._emit(CallFinished(call_id, outcome, "\n".join([text, *further.values()]), changes))

    def explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"Filesystem error: {error}"
        return str(error) if isinstance(error, PycodedError) else report_crash(error, self._clean)

    def answer_the_rest(self, text: str) -> None:
        for call in self._calls:
            if call.id not in self._results:
                self.record(call.id, "cancelled", text)

    def in_order(self) -> list[ToolResult]:
        return [self._results[call.id] for call in self._calls]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str) -> str:
    data = text.encode()
    if len(data) <= MAX_RESULT_BYTES + _SLACK_BYTES:
        return text
    head = data[:MAX_RESULT_BYTES].decode(errors="ignore")
    return f"{head}\n[Cut at {MAX_RESULT_BYTES:,} of {len(data):,} bytes. Ask for a smaller part.]"
