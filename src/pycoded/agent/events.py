"""All that the agent tells a front end. A listener may be called from the agent's thread or a tool's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from pycoded.agent.mentions import Typed
from pycoded.agent.permissions.approval import Approval, Decision, RuntimeMode
from pycoded.agent.plans import Clarification
from pycoded.masking import Gate
from pycoded.messages import AssistantMessage, CallDelta, Json, Message, ReasoningDelta, TextDelta, Usage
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


def through_gate(listener: Listener, gate: Gate) -> Listener:
    """Masks the events that quote outside text. A call's result is masked earlier, since it is then cut to size."""

    def emit(event: Event) -> None:
        match event:
            case Notice(text):
                event = replace(event, text=gate.mask(text))
            case Retrying(reason=reason):
                event = replace(event, reason=gate.mask(reason))
            case StepFinished(call_id, name, arguments, result):
                event = StepFinished(call_id, gate.mask(name), gate.mask(arguments), gate.mask(result))
            case UserCommandStarted(command=command):
                event = replace(event, command=gate.mask(command))
        listener(event)

    return emit
