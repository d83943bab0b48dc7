"""What the transcript is made of. Entries are read and changed only under State's lock."""

from dataclasses import dataclass, field
from typing import Literal

from pycoded.agent.events import CallOutcome, Level
from pycoded.messages import Json
from pycoded.workspace.changes import ChangeSet


@dataclass(eq=False)
class UserEntry:
    text: str


@dataclass(eq=False)
class ReplyEntry:
    """Markdown. `parts` only grows, so a reader can take just what is new."""

    parts: list[str] = field(default_factory=list)


@dataclass(eq=False)
class ReasoningEntry:
    parts: list[str] = field(default_factory=list)


@dataclass(eq=False)
class NoticeEntry:
    text: str
    level: Level = "info"


@dataclass(eq=False)
class CallEntry:
    name: str
    arguments: Json
    status: Literal["running", "pending"] | CallOutcome = "running"
    steps: int = 0  # the calls that a program has made
    was_approved: bool = False
    output: str = ""  # the tail of live output while it runs, then the result
    changes: ChangeSet = ChangeSet()
    is_users: bool = False  # a command run from the prompt, whose output stays in view


Entry = UserEntry | ReplyEntry | ReasoningEntry | NoticeEntry | CallEntry
