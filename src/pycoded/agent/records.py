"""All that can happen to a conversation. Playing its records in order rebuilds it."""

from typing import Protocol

from msgspec import Struct

from pycoded.messages import AssistantMessage, Message, ToolResult, Usage
from pycoded.models.model import Model


class Said(Struct, frozen=True, tag="said"):
    """A message, or a reply with its results: one record, so that no damage can part them."""

    message: Message
    results: tuple[ToolResult, ...] = ()

    def __post_init__(self) -> None:
        calls = self.message.calls if isinstance(self.message, AssistantMessage) else ()
        is_answered = [call.id for call in calls] == [result.call_id for result in self.results]
        if isinstance(self.message, ToolResult) or not is_answered:
            raise ValueError("every call needs exactly one result, in order")


class Running(Struct, frozen=True, tag="running"):
    """A reply's calls have begun."""


class Spent(Struct, frozen=True, tag="spent"):
    model: Model
    is_subscription: bool
    usage: Usage


class Compacted(Struct, frozen=True, tag="compacted"):
    summary: str
    kept: int  # how many of the latest messages follow the summary
    clip: int | None = None  # the bytes to which each of their texts is cut


class Rewound(Struct, frozen=True, tag="rewound"):
    turn: str


class Restored(Struct, frozen=True, tag="restored"):
    pass


Record = Said | Running | Spent | Compacted | Rewound | Restored


class Log(Protocol):
    def append(self, record: Record) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...
