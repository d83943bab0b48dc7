"""All that the agent tells a front end. A listener may be called from the agent's thread or a tool's."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from msgspec import structs

from pycoded.agent.mentions import Typed
from pycoded.agent.permissions.approval import Approval, Decision, RuntimeMode
from pycoded.agent.plans import Clarification
from pycoded.messages import AssistantMessage, CallDelta, Json, Message, ReasoningDelta, TextDelta, ToolResult, Usage
from pycoded.messages import CallOutcome as CallOutcome
from pycoded.models.model import Model
from pycoded.workspace.edit.changes import ChangeSet

Level = Literal["info", "warning", "error"]


class Outcome(StrEnum):
    DONE = "done"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    LIMIT = "limit"
    FAILED = "failed"


@dataclass(frozen=True)
class Status:
    """The agent's settings and running totals; sent whenever one changes."""

    model: Model
    login: str = ""  # "API", "ChatGPT" or "local"
    mode: RuntimeMode = RuntimeMode.AGENT
    approve_all: bool = False
    usage: Usage = Usage()
    context_percent: int | None = None
    cost: float | None = None
    effort: str | None = None
    background: tuple[str, ...] = ()  # the commands that are running; the listener fills it in from JobsChanged


@dataclass(frozen=True)
class JobsChanged:
    """A background command has started or ended."""

    running: tuple[str, ...]


@dataclass(frozen=True)
class TurnStarted:
    text: str


@dataclass(frozen=True)
class WorkStarted:
    """Something other than a turn keeps the agent busy; it too ends with TurnFinished."""

    activity: str


@dataclass(frozen=True)
class MessageQueued:
    text: str


@dataclass(frozen=True)
class QueuedMessageHeard:
    """The oldest one has joined the running turn."""

    text: str


@dataclass(frozen=True)
class QueueEmptied:
    unsent: Sequence[Typed] = ()  # for the prompt to take back


@dataclass(frozen=True)
class UserCommandStarted:
    """Its output and end are reported as a call's are."""

    call_id: str
    command: str


@dataclass(frozen=True)
class RequestStarted:
    pass


@dataclass(frozen=True)
class Retrying:
    """The reply streamed so far is void."""

    attempt: int
    attempts: int
    delay: float
    reason: str


@dataclass(frozen=True)
class ReplyFinished:
    message: AssistantMessage


@dataclass(frozen=True)
class CallStarted:
    call_id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class CallOutput:
    call_id: str
    text: str


@dataclass(frozen=True)
class StepFinished:
    """A call that a program made. Its arguments and result are JSON, or text where the result was."""

    call_id: str
    name: str
    arguments: str
    result: str


@dataclass(frozen=True)
class CallFinished:
    call_id: str
    outcome: CallOutcome
    result: str
    changes: ChangeSet = ChangeSet()  # what reached the disk


@dataclass(frozen=True)
class ApprovalRequested:
    approval: Approval


@dataclass(frozen=True)
class ApprovalClosed:
    approval: Approval
    decision: Decision | None  # None after a cancel


@dataclass(frozen=True)
class Notice:
    text: str
    level: Level = "info"


@dataclass(frozen=True)
class TurnFinished:
    outcome: Outcome


@dataclass(frozen=True)
class HistoryReplaced:
    """After a clear, a resume or a rewind."""

    transcript: Sequence[Message]


Event = (
    Status
    | JobsChanged
    | TurnStarted
    | WorkStarted
    | MessageQueued
    | QueuedMessageHeard
    | QueueEmptied
    | UserCommandStarted
    | RequestStarted
    | TextDelta
    | ReasoningDelta
    | CallDelta
    | Retrying
    | ReplyFinished
    | CallStarted
    | CallOutput
    | StepFinished
    | CallFinished
    | ApprovalRequested
    | ApprovalClosed
    | Clarification
    | Notice
    | TurnFinished
    | HistoryReplaced
)
Listener = Callable[[Event], None]


class CallTally:
    """Passes on the events of one reply's calls, and keeps what the transcript needs to draw those calls again."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._started: set[str] = set()
        self._steps: Counter[str] = Counter()
        self._finished: dict[str, CallFinished] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case CallStarted(call_id):
                self._started.add(call_id)
            case StepFinished(call_id):
                self._steps[call_id] += 1
            case CallFinished(call_id):
                self._finished[call_id] = event
        self._emit(event)

    def added_to(self, result: ToolResult, approved: Container[str], *, counts_lines: bool) -> ToolResult:
        """Counting lines takes a diff, which is free only where one was made for review."""
        finished = self._finished[result.call_id]
        return structs.replace(
            result,
            shown=None if finished.result == result.text else finished.result,
            was_started=result.call_id in self._started,
            was_approved=result.call_id in approved,
            steps=self._steps[result.call_id],
            changed_lines=finished.changes.line_counts() if counts_lines else None,
        )
