"""What every transport provides: a connection to one server or manual, and its tools."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct, field

from pycoded.errors import SourceLostError, ToolError
from pycoded.forms import Answer, Form
from pycoded.messages import Json, Media
from pycoded.settings.config import private_folder

MAX_REPLY_BYTES = 8 * 2**20  # a transport stops reading past this

Hide = Callable[[set[str]], None]
Ask = Callable[[Form], Awaitable[Answer]]


async def decline(form: Form) -> Answer:
    return "decline"


class OlderProtocolNeededError(SourceLostError):
    """The server stopped at a question, which it can ask only over a connection in the older protocol."""


class SourceEntry(Struct, frozen=True):
    """One configured source."""

    name: str
    kind: str  # a UTCP call template type; "mcp" for an MCP server
    settings: Json  # the template, or the server's entry under `mcpServers`, with variables filled in
    folder: Path  # relative paths start here
    environment: Mapping[str, str]  # all that a program may inherit
    outside: Path | None = None  # where programs start instead, unless they are given a folder
    ask: Ask = decline
    hide: Hide = lambda secrets: None  # told each credential that a transport comes by
    takes_only_tools: bool = False
    speaks_older_protocol: bool = False

    def working_folder(self, given: str | None) -> Path:
        if given or not self.outside:
            return self.folder / (given or "")
        try:
            return private_folder(self.outside)
        except OSError as error:
            raise ToolError(f"Cannot make {self.outside} for the program to start in: {error.strerror}.") from error


class RemoteTool(Struct, frozen=True):
    name: str  # without the source's name
    description: str
    inputs: Json  # a JSON schema
    outputs: Json = field(default_factory=dict)
    tags: tuple[str, ...] = ()


class Argument(NamedTuple):
    name: str
    is_required: bool


class RemotePrompt(NamedTuple):
    name: str
    description: str
    arguments: tuple[Argument, ...]


class RemoteResource(NamedTuple):
    uri: str  # a template's has parts in braces, for the user to fill in
    title: str


class Offer(Struct, frozen=True):
    """All that a source lists."""

    tools: Sequence[RemoteTool] = ()
    prompts: Sequence[RemotePrompt] = ()
    resources: Sequence[RemoteResource] = ()
    has_resources: bool = False  # it need not list them
    instructions: str = ""
    problems: Mapping[str, str] = field(default_factory=dict)  # why a list could not be read, by its name


class Part(NamedTuple):
    """Of a prompt or a resource. The text stands for an image or a PDF, if there is one."""

    text: str
    media: Media | None = None


class WithMedia(Struct, frozen=True):
    """A tool's value, and the images and PDFs that it names."""

    value: Any
    media: tuple[Media, ...]


class ToolSource(Protocol):
    @property
    def tools(self) -> Sequence[RemoteTool]: ...

    async def call(self, name: str, arguments: Json) -> Any:
        """Return a JSON value, or the list of a stream's chunks, perhaps `WithMedia`.

        The caller sets the deadline, by cancelling. Raises ToolError, or SourceLostError if no further call can work.
        """


@runtime_checkable
class Server(ToolSource, Protocol):
    """A source that has more than tools, and whose lists can change. Its requests raise as `call` does."""

    is_stale: asyncio.Event

    @property
    def offer(self) -> Offer: ...

    async def refresh(self, seconds: float) -> None:
        """Read the stale lists again. One that fails, or takes longer than this, is among the offer's problems."""

    async def prompt(self, name: str, arguments: Mapping[str, str]) -> list[Part]: ...

    async def read(self, uri: str) -> list[Part]: ...


# Each transport module has such a `connect`. It is entered and left in one task, raises PycodedError if it
# cannot connect, and leaves no process or socket behind however it is left.
Connect = Callable[[SourceEntry], AbstractAsyncContextManager[ToolSource]]


def first_error(error: BaseException) -> BaseException:
    """Transports run task groups, which wrap what went wrong."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
