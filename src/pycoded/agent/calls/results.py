"""Collects exactly one result for each call of a reply, in the form that the model gets."""

import json
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from pycoded.agent.events import CallFinished, CallOutcome, Listener
from pycoded.crash_log import explain
from pycoded.cutting import start_of
from pycoded.masking import Gate
from pycoded.messages import Json, ToolCall, ToolResult
from pycoded.tools.tool import Tool
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Hunk
from pycoded.workspace.edit.selection import ChangeItem, ChangePart, items_of

MAX_RESULT_BYTES = 32 * 1024
_SLACK_BYTES = 1024  # tools page themselves to the limit; masking may then add a little
EXCERPT_LINES = 8
EXCERPT_LINE_BYTES = 120
EXCERPTS = 12  # in one review
LISTED_HUNKS = 40  # for one file


@dataclass(eq=False)
class OpenCall:
    """A call, or a whole program, that has no recorded result yet."""

    id: str
    has_begun: bool = False
    was_approved: bool = False  # by the user; of a program's several answers, the last counts
    steps: int = 0  # the calls that a program has made
    result: str | None = None  # None while it runs
    staged: dict[str, Tool] = field(default_factory=dict)  # by path
    written: list[FileChange] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # from hooks


class Results:
    def __init__(self, calls: Sequence[ToolCall], gate: Gate, emit: Listener, *, counts_lines: bool) -> None:
        """Counting changed lines takes a diff, which is free only where one was made for review."""
        self._calls = calls
        self._gate = gate
        self._emit = emit
        self._counts_lines = counts_lines
        self._results: dict[str, ToolResult] = {}

    def record(self, call: OpenCall, outcome: CallOutcome, text: str, details: Json | None = None) -> None:
        mask, changes, is_error = self._gate.mask, ChangeSet.net(call.written), outcome != "done"
        text = "\n".join(_cut(mask(part)) for part in (text, *call.comments))
        further = {name: _cut(mask(value)) for name, value in (details or {}).items() if value}
        sent = as_text({"error": text, **further}) if is_error else text or "(no output)"
        shown = "\n".join([text, *further.values()])
        self._results[call.id] = ToolResult(
            call.id,
            sent,
            is_error,
            outcome,
            shown=None if shown == sent else shown,
            was_approved=call.was_approved,
            steps=call.steps,
            changed_lines=changes.line_counts() if self._counts_lines else None,
        )
        self._emit(CallFinished(call.id, outcome, shown, changes))

    def describe_failure(self, error: Exception) -> str:
        return describe_failure(error, self._gate)

    def answer_the_rest(self, text: str) -> None:
        for call in self._calls:
            if call.id not in self._results:
                self.record(OpenCall(call.id), "cancelled", text)
                self._results[call.id] = structs.replace(self._results[call.id], was_started=False)

    def in_order(self) -> list[ToolResult]:
        return [self._results[call.id] for call in self._calls]


def describe_failure(error: Exception, gate: Gate) -> str:
    return gate.mask(f"Filesystem error: {error}") if isinstance(error, OSError) else explain(error, gate)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str) -> str:
    data = text.encode()
    if len(data) <= MAX_RESULT_BYTES + _SLACK_BYTES:
        return text
    head = start_of(data, MAX_RESULT_BYTES)
    return f"{head}\n[Cut at {MAX_RESULT_BYTES:,} of {len(data):,} bytes. Ask for a smaller part.]"


class ReviewReport:
    def __init__(self, proposed: ChangeSet, applied: ChangeSet, rejected: Set[ChangePart]) -> None:
        self._items = {change.path: item for item in items_of(proposed) for change in item.changes}
        self._applied = {change.path: change for change in applied}
        self._rejected = rejected
        self._told: set[ChangeItem] = set()
        self._excerpts = 0
        self.unmet = {change.path for change in proposed if self._applied.get(change.path) != change}
        self.partial = self.unmet & self._applied.keys()

    def describe(self, paths: Iterable[str]) -> str:
        """The fate of one call's paths. A file that several calls changed is detailed for the first."""
        items = dict.fromkeys(self._items[path] for path in paths if path in self._items)
        applied = ", ".join(_name(item) for item in items if item.path not in self.unmet)
        lines = [line for item in items if item.path in self.unmet for line in self._lines(item)]
        if not (applied or lines):
            return "Not applied: the new folders, as everything in them was rejected."
        return "\n".join([*lines, f"Applied: {applied}."] if applied else lines)

    def _lines(self, item: ChangeItem) -> Iterator[str]:
        if item.path not in self.partial:
            yield f"Not applied: {_name(item)}."
            return
        hunks = item.changes[0].hunks
        left_out = {part.hunk for part in item.parts if part in self._rejected}
        yield (
            f"Partly applied: {item.path}, {len(hunks) - len(left_out)} of {len(hunks)} hunks. "
            "Read it again before changing it."
        )
        if item in self._told:
            yield "An earlier result lists the hunks."
            return
        self._told.add(item)
        shift = 0
        for index, hunk in enumerate(hunks[:LISTED_HUNKS]):
            size = len(hunk.old if index in left_out else hunk.new)
            place = f"lines {hunk.old.start + shift + 1}-{hunk.old.start + shift + size} of the file as it is now"
            shift += size - len(hunk.old)
            yield f"Hunk {index + 1} {'rejected' if index in left_out else 'applied'}: {place}"
            if index in left_out and self._excerpts < EXCERPTS:
                self._excerpts += 1
                yield from _excerpt(hunk)
        if len(hunks) > LISTED_HUNKS:
            later = sum(index >= LISTED_HUNKS for index in left_out)
            yield f"Of the other {len(hunks) - LISTED_HUNKS} hunks, {later} were rejected."


def _name(item: ChangeItem) -> str:
    if item.is_rename:
        return f"move {item.path} to {item.changes[1].path}"
    verbs = {"created": "create", "modified": "change", "deleted": "delete"}
    return ", ".join(f"{verbs[change.status]} {change.path}" for change in item.changes)


def _excerpt(hunk: Hunk) -> Iterator[str]:
    """A long line is left out whole, since a credential that is cut in two would escape masking."""
    changed = [line for line in hunk.lines if line.sign != " "]
    for line in changed[:EXCERPT_LINES]:
        text = line.content.rstrip(b"\r\n")
        yield line.sign + (text.decode(errors="replace") if len(text) <= EXCERPT_LINE_BYTES else "[a long line]")
    if len(changed) > EXCERPT_LINES:
        yield f"[{len(changed) - EXCERPT_LINES} more changed lines]"
