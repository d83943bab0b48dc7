"""What the model may do, the questions that the agent puts to a reviewer, and the answers."""

from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from msgspec import Struct

from pycoded.messages import Json
from pycoded.tools.tool import Risk
from pycoded.workspace.edit.changes import ChangeSet

if TYPE_CHECKING:
    from pycoded.workspace.diagnostics.examination import LiveFindings
    from pycoded.workspace.edit.selection import ChangePart


class RuntimeMode(StrEnum):
    AGENT = "agent"
    PLAN = "plan"
    CHAT = "chat"
    AUTO = "auto"
    READ_ONLY = "read-only"  # of `pycoded -p`: plan mode's limits, with no plan asked for

    @property
    def following(self) -> "RuntimeMode":
        modes = list(RuntimeMode)
        modes.remove(RuntimeMode.READ_ONLY)
        return modes[(modes.index(self) + 1) % len(modes)]

    @property
    def may_change_files(self) -> bool:
        return self in (RuntimeMode.AGENT, RuntimeMode.AUTO)

    @property
    def only_reads(self) -> bool:
        return self in (RuntimeMode.PLAN, RuntimeMode.READ_ONLY)

    @property
    def for_model(self) -> "RuntimeMode":
        """The mode whose prompt and skills the model gets. Auto differs from agent only in what the user is asked."""
        return RuntimeMode.AGENT if self.may_change_files else self


# before: of a call or of staged changes, which a rejection stops.
# after: of what commands have changed on disk, which a rejection puts back.
# grant: of something that commands may have, such as a host. The work goes on whatever the answer.
# later: a review that the user opened between turns. Only what is marked is taken back; a "no" just closes it.
Occasion = Literal["before", "after", "grant", "later"]


class Approval(Struct, frozen=True, eq=False):
    """Either one call (`changes` is empty), or all the file changes of some calls."""

    call_ids: tuple[str, ...]
    name: str  # of the tool, or the tools
    risk: Risk
    arguments: Json
    changes: ChangeSet = ChangeSet()
    warning: str = ""  # why it is asked even under approve-all
    always: str = ""  # what "always allow" would allow from now on; empty if it is not offered
    shell_argument: str = ""  # the argument that a shell would run
    occasion: Occasion = "before"
    words: str = ""  # what its rows call it, as in "Edit a.py"
    errors: "LiveFindings | None" = None  # those that the changes would bring
    subagent: str = ""  # the name of the one that asks; `call_ids` are then of its own calls
    task_id: str = ""  # the call that runs that subagent

    @property
    def title(self) -> str:
        """For the user. A command needs none, since it is shown."""
        return "" if self.shell_argument else self.words or self.name


class Asker(NamedTuple):
    """As in an Approval. Both are empty for the main agent."""

    subagent: str = ""
    task_id: str = ""


class Remark(NamedTuple):
    """The user's comment on a hunk. The lines count from 1, in the file as the change leaves it."""

    path: str
    first_line: int  # both 0 if it is about the whole file: a deleted or a binary one, say
    last_line: int
    text: str

    @property
    def place(self) -> str:
        lines = f":{self.first_line}-{self.last_line}" if self.last_line > self.first_line else f":{self.first_line}"
        return self.path + lines if self.first_line else self.path

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


class Decision(Struct, frozen=True):
    approved: bool
    approve_all: bool = False
    reason: str = ""  # a rejection with a reason continues the turn
    always: bool = False
    starts_auto: bool = False  # the mode becomes auto
    rejected: "frozenset[ChangePart]" = frozenset()  # left out of the approved changes; `reason` says why
    remarks: tuple[Remark, ...] = ()  # in the order of the diff

    @property
    def said(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.reason, *map(str, self.remarks)]))

    @property
    def is_explained(self) -> bool:
        """The user has told the model something, so the turn goes on even after a rejection."""
        return bool(self.said)


class Reviewer(Protocol):
    async def __call__(self, approval: Approval) -> Decision: ...
