"""Collects exactly one result for each call of a reply, in the form that the model gets."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from typing import Any

from msgspec import Struct, field, structs

from pycoded.agent.calls.diff_start import diff_start
from pycoded.agent.calls.showing import Offered
from pycoded.agent.events import CallFinished, CallHeld, CallOutcome, Listener, TodosChanged
from pycoded.agent.permissions.approval import Decision
from pycoded.crash_log import explain
from pycoded.messages import Json, Recap, Step, SubagentRun, Todo, ToolCall, ToolResult, Wording
from pycoded.text.cutting import shorten, start_of
from pycoded.text.masking import Gate, each_text
from pycoded.tools.tool import Tool
from pycoded.wording import MAX_NAMED_PATHS, name_some, subject_from
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.diffs import Hunk
from pycoded.workspace.edit.selection import ChangeItem, ChangePart
from pycoded.workspace.history.steps import Settled
from pycoded.workspace.project import Project

MAX_RESULT_BYTES = 32 * 1024
_SLACK_BYTES = 1024  # tools page themselves to the limit; masking may then add a little
SLOW_SECONDS = 2  # from which any call's row has its duration
LAST_STEPS = 5
STEP_CHARACTERS = 200
TODO_CHARACTERS = 200
EXCERPT_LINES = 8
EXCERPT_LINE_BYTES = 120
EXCERPTS = 12  # in one review
LISTED_HUNKS = 40  # for one file
DETAILED_FILES = 20  # of those that were put back in part
LISTED_FILES = 60  # for each other fate


class OpenCall(Struct, eq=False):
    """A call, or a whole program, that has no recorded result yet."""

    id: str
    has_begun: bool = False
    was_approved: bool = False  # by the user; of a program's several answers, the last counts
    steps: int = 0  # the calls that a program has made
    result: str | None = None  # None while it runs
    staged: dict[str, Tool] = field(default_factory=dict)  # by path
    doings: dict[tuple[str, ...], tuple[Tool, Json]] = field(default_factory=dict)  # what staged each set of paths
    left: dict[str, Node | None] = field(default_factory=dict)  # what those paths held once it was done with them
    questions: list[str] = field(default_factory=list)  # why hooks want the user asked about its staged changes
    written: list[FileChange] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # from hooks, and from the review of its commands
    changed: dict[str, None] = field(default_factory=dict)  # the paths whose changes by its sandboxed commands stand
    is_held: bool = False  # its commands' changes await review
    is_rejected: bool = False  # some of those were
    ending: tuple[CallOutcome, str, Json | None] | None = None  # what is to be recorded once it is no longer held
    wording: Wording | None = None
    understood: Json = field(default_factory=dict)  # the arguments of its row that the model wrote otherwise
    recap: Recap = Recap()  # what its tool told; for a program, the last of its steps to tell anything
    media: Offered = field(default_factory=Offered)
    last_steps: tuple[Step, ...] = ()
    said: tuple[str, ...] = ()  # by the user, in its reviews
    seconds: float | None = None  # that it ran, less the waits for the user
    subagent: SubagentRun | None = None
    ends_turn: bool = False  # the user has rejected what its subagent asked for, and said no more

    def tell(self, recap: Recap) -> None:
        self.recap = recap

    def unstage(self) -> None:
        self.staged, self.doings, self.left, self.questions = {}, {}, {}, []

    def remark(self, text: str) -> None:
        """Once, however many of a program's calls give cause."""
        if text and text not in self.comments:
            self.comments.append(text)

    def hear(self, decision: Decision) -> None:
        self.comments += remarks_of(decision)
        self.said += decision.said

    def add_step(self, step: Step) -> None:
        self.steps, self.last_steps = self.steps + 1, (*self.last_steps, step)[-LAST_STEPS:]


class Results:
    def __init__(
        self, calls: Sequence[ToolCall], gate: Gate, emit: Listener, project: Project, *, has_reviewer: bool
    ) -> None:
        """Only with a reviewer are changes described for their rows: that takes a diff, and a review has made one."""
        self._calls = calls
        self._gate = gate
        self._emit = emit
        self._secrets = project.secrets
        self._outputs = project.outputs
        self._has_reviewer = has_reviewer
        self._results: dict[str, ToolResult] = {}

    def record(self, call: OpenCall, outcome: CallOutcome, text: str, details: Json | None = None) -> None:
        mask = self._gate.mask
        if call.is_held:
            call.ending = outcome, text, details
            self._emit(CallHeld(call.id, outcome, _cut(mask(text)), self._recap(call)))
            return
        outcome = "rejected" if call.is_rejected else outcome
        changes, is_error = ChangeSet.net(call.written), outcome != "done"
        count = LISTED_FILES if call.is_rejected else MAX_NAMED_PATHS
        changed = [f"Changed: {name_some(list(call.changed), count)}."] if call.changed else []
        parts = [_cut(mask(part), self._outputs.keep) for part in (text, *call.media.notes, *call.comments, *changed)]
        text, recap = "\n".join(parts), self._recap(call, parts[1:])
        if changes and self._has_reviewer and not call.was_approved and outcome == "done":
            recap = structs.replace(recap, diff=diff_start(changes, self._gate, self._secrets))
        further = {name: _cut(mask(value)) for name, value in (details or {}).items() if value}
        sent = as_text({"error": text, **further}) if is_error else text or "(no output)"
        shown = "\n".join([text, *further.values()])
        self._results[call.id] = ToolResult(
            call.id,
            sent,
            is_error,
            call.media.shown,
            outcome=outcome,
            shown=None if shown == sent else shown,
            was_approved=call.was_approved,
            steps=call.steps,
            changed_lines=changes.line_counts() if self._has_reviewer else None,
            wording=call.wording,
            understood=each_text(call.understood, mask) or None,
            recap=recap,
            subagent=call.subagent,
        )
        self._emit(CallFinished(call.id, outcome, shown, changes, recap))
        if recap.todos is not None:
            self._emit(TodosChanged(recap.todos))

    def release(self, call: OpenCall) -> None:
        ending, call.ending, call.is_held = call.ending, None, False
        if ending:
            self.record(call, *ending)

    def add_errors(self, call_id: str, errors: str) -> None:
        """Add to a recorded result for the model. Its row stays as it is."""
        result, errors = self._results[call_id], self._gate.mask(errors)
        text = (
            as_text(json.loads(result.text) | {"new_errors": errors}) if result.is_error else f"{result.text}\n{errors}"
        )
        self._results[call_id] = structs.replace(result, text=text, shown=result.as_shown)

    def describe_failure(self, error: Exception) -> str:
        return describe_failure(error, self._gate)

    def describe_step(self, name: str, wording: Wording, arguments: Json, failure: str) -> Step:
        """Not in the past tense, since a program's edit is only staged, and may yet be rejected."""

        def fit(text: str) -> str:
            return shorten(self._gate.mask(text), STEP_CHARACTERS)

        text = f"{wording.verb or fit(name)} {subject_from(wording, arguments, fit)}".rstrip()
        return Step(shorten(text, STEP_CHARACTERS), fit(failure).partition("\n")[0])

    def answer_the_rest(self, text: str) -> None:
        for call in self._calls:
            if call.id not in self._results:
                self.record(OpenCall(call.id), "cancelled", text)
                self._results[call.id] = structs.replace(self._results[call.id], was_started=False)

    def in_order(self) -> list[ToolResult]:
        return [self._results[call.id] for call in self._calls]

    def _recap(self, call: OpenCall, appended: Sequence[str] = ()) -> Recap:
        """`appended` is what follows the tool's own text in the result."""
        told, mask = call.recap, self._gate.mask
        footer = None if told.footer is None else told.footer + sum(part.count("\n") + 1 for part in appended)
        runs_things = call.wording is not None and call.wording.kind in ("command", "program")
        is_timed = call.seconds is not None and (runs_things or call.seconds >= SLOW_SECONDS)
        part, detail, failure = (
            text and mask(text) for text in (told.part, told.detail, told.failure or call.media.failure)
        )
        seconds = round(call.seconds or 0, 1) if is_timed else None
        todos = told.todos and tuple(Todo(shorten(mask(it.content), TODO_CHARACTERS), it.status) for it in told.todos)
        return Recap(
            part,
            detail,
            failure,
            footer,
            seconds,
            last_steps=call.last_steps,
            said=tuple(map(mask, call.said)),
            todos=todos,
        )


def describe_failure(error: Exception, gate: Gate) -> str:
    return gate.mask(f"Filesystem error: {error}") if isinstance(error, OSError) else explain(error, gate)


def reason_of(decision: Decision) -> str:
    return f" Their reason: {decision.reason}" if decision.reason else ""


def remarks_of(decision: Decision) -> list[str]:
    """One text for the model, or none."""
    heading = "The user's comments on these changes, with lines numbered as in the whole diff:"
    return ["\n".join([heading, *map(str, decision.remarks)])] if decision.remarks else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str, keep: Callable[[str], str] = lambda text: "") -> str:
    data = text.encode()
    if len(data) <= MAX_RESULT_BYTES + _SLACK_BYTES:
        return text
    head = start_of(data, MAX_RESULT_BYTES)
    return f"{head}\n[Cut at {MAX_RESULT_BYTES:,} of {len(data):,} bytes. {keep(text) or 'Ask for a smaller part.'}]"


class ReviewReport:
    _PARTLY, _KEPT, _DROPPED = "Partly applied", "applied", "rejected"

    def __init__(
        self, proposed: ChangeSet, applied: ChangeSet, rejected: Set[ChangePart], withheld: Container[str] = ()
    ) -> None:
        """No line of the `withheld` files is quoted."""
        self._withheld = withheld
        self._items = {change.path: item for item in proposed.items for change in item.changes}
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
            f"{self._PARTLY}: {item.path}, {len(hunks) - len(left_out)} of {len(hunks)} hunks. "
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
            yield f"Hunk {index + 1} {self._DROPPED if index in left_out else self._KEPT}: {place}"
            if index in left_out and self._excerpts < EXCERPTS and item.path not in self._withheld:
                self._excerpts += 1
                yield "The file does not have this change:"
                yield from _excerpt(hunk)
        if len(hunks) > LISTED_HUNKS:
            later = sum(index >= LISTED_HUNKS for index in left_out)
            yield f"Of the other {len(hunks) - LISTED_HUNKS} hunks, {later} were {self._DROPPED}."


class PutBackReport(ReviewReport):
    """For changes that were on disk already. It goes file by file, and leaves out what stands whole."""

    _PARTLY, _KEPT, _DROPPED = "Partly kept", "kept", "put back"

    def __init__(
        self, made: ChangeSet, kept: ChangeSet, rejected: Set[ChangePart], settled: Settled, withheld: Container[str]
    ) -> None:
        super().__init__(made, kept, rejected, withheld)
        self._new = {change.path for change in made if not change.before}
        self._settled = settled

    def describe(self, paths: Iterable[str]) -> str:
        paths = list(paths)
        undone = self._undone(paths)
        whole, partly = ([path for path in undone if (path in self.partial) is wanted] for wanted in (False, True))
        fates = {
            "Put back as it was": [path for path in whole if path not in self._new],
            "Removed again": [path for path in whole if path in self._new],
            "Also partly kept, so read it again": partly[DETAILED_FILES:],
            "Holds a later edit of the user's too, so read it again": [p for p in undone if p in self._settled.edited],
        }
        lines = [line for path in partly[:DETAILED_FILES] for line in self._lines(self._items[path])]
        lines += (f"{fate}: {name_some(names, LISTED_FILES)}." for fate, names in fates.items() if names)
        return "\n".join([*lines, *self._left(paths, LISTED_FILES)])

    def summarise(self, paths: Sequence[str], heading: str) -> str:
        """In a line."""
        names = [f"part of {path}" if path in self.partial else path for path in self._undone(paths)]
        sentences = [f"{heading}: {name_some(names)}."] if names else []
        return " ".join([*sentences, *self._left(paths, MAX_NAMED_PATHS)])

    def _undone(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self.unmet and path not in self._settled.left]

    def _left(self, paths: Iterable[str], count: int) -> Iterator[str]:
        by_fate: dict[tuple[str, str], list[str]] = {}
        for path in filter(self._settled.left.__contains__, paths):
            fate = "Not put back" if path in self.unmet else "Approved, but not brought back"
            by_fate.setdefault((fate, self._settled.left[path]), []).append(path)
        return (f"{fate}: {name_some(names, count)} ({reason})." for (fate, reason), names in by_fate.items())


def _name(item: ChangeItem) -> str:
    if item.is_rename:
        return f"move {item.path} to {item.changes[1].path}" + (" with its edits" if item.diffs[0].hunks else "")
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
