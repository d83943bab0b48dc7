"""What every bridge is: a request goes in, typed deltas come out. Also JSON as providers exchange it."""

import hashlib
import json
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import msgspec
from msgspec import Struct

from pycoded.errors import ProviderError
from pycoded.messages import AssistantMessage, Delta, Json, Message, Replay, ToolSchema, Usage
from pycoded.models.model import Model, ModelInfo
from pycoded.searches import SEARCH_TOOL
from pycoded.text.masking import encodable

IDLE_TIMEOUT = 300.0  # seconds of silence after which a reply counts as lost
LONGEST_REPLY = 16_000_000  # characters of text, reasoning and arguments together
MOST_CALLS = 1000


class Request(Struct, frozen=True, dict=True):
    model: Model
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    conversation_id: str = ""  # stable for a conversation; providers route their caches by it
    effort: str | None = None
    max_tokens: int | None = None
    account: str = ""  # set by a bridge whose encrypted reasoning only that account can read
    info: ModelInfo | None = None  # None until the list of models has loaded
    web_search: bool = False  # offer the provider's own; only for a bridge that `SearchesWeb`
    # Gets what the provider has counted and no `Completed` will hold, as when the reply breaks off or is cancelled.
    on_extra_usage: Callable[[Usage], None] = lambda usage: None
    warn: Callable[[str], None] = lambda text: None  # the user

    @property
    def start(self) -> tuple[object, ...]:
        """What stays the same from one request to the next while the conversation only grows."""
        tools = (*self.tools, SEARCH_TOOL) if self.web_search else tuple(self.tools)
        return self.account, self.model, self.system, tools, tuple(self.messages[:1])

    @cached_property
    def prefix(self) -> str:
        """A hash of `start`. A provider accepts its signed thinking back only after the same start."""
        return hash_of(self.start)

    @contextmanager
    def counted_if_broken(self, so_far: Callable[[], Usage | None]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if (usage := so_far()) and usage.total:
                self.on_extra_usage(usage)
            raise

    def replay_of(self, message: AssistantMessage) -> Json:
        """The provider's own data for this message, or nothing if it was made under another prefix."""
        return message.replay.data if message.replay and message.replay.prefix == self.prefix else {}

    def new_replay(self, data: Json) -> Replay | None:
        """For the reply to this request. The round trip leaves plain, encodable data, which can be saved."""
        try:
            return Replay(self.prefix, msgspec.json.decode(to_json(data)))
        except (ValueError, RecursionError):
            return None


class ReplySize:
    """Counts what is kept of one reply, and stops a reply that has grown too large."""

    def __init__(self) -> None:
        self.characters = self.calls = 0

    def add(self, characters: int) -> None:
        self.characters += characters
        if self.characters > LONGEST_REPLY:
            raise ProviderError(f"The reply was stopped at the limit of {LONGEST_REPLY:,} characters.")

    def add_call(self) -> None:
        self.calls += 1
        if self.calls > MOST_CALLS:
            raise ProviderError(f"The reply was stopped at the limit of {MOST_CALLS:,} tool calls.")


class Bridge(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Try once. End with `Completed`, or raise a `ProviderError`."""

    async def warm(self) -> None:
        """Open the connection ahead of the first request, if that can be done for free. Never fails."""

    async def close(self) -> None: ...


@runtime_checkable
class LoadsModels(Protocol):
    """A bridge whose server may settle a model's window only as it loads the model."""

    async def loaded_window(self, model: Model) -> int | None: ...


@runtime_checkable
class SearchesWeb(Protocol):
    """A bridge that heeds `Request.web_search`."""

    searches_web: bool


def to_json(value: Any) -> bytes:
    """Unlike msgspec, this accepts text with half of a surrogate pair."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return encodable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))).encode()


def hash_of(value: Any) -> str:
    """Saved conversations hold these, so the same value must give the same one in every release."""
    return hashlib.sha256(to_json(value)).hexdigest()[:16]


def from_json(data: bytes | str) -> Any:
    """The value, or None if it is not JSON. Unlike msgspec, this accepts half of a surrogate pair."""
    try:
        return json.loads(data if isinstance(data, str) else data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
