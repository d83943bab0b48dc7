"""The life of one source: connecting, requests with a deadline, loss and reconnection."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pycoded.codemode.values import BadValueError, as_json
from pycoded.errors import PycodedError, SourceLostError, ToolError
from pycoded.external.declarations import Declaration, load_transport
from pycoded.external.following import Follower
from pycoded.external.source import (
    Ask,
    Hide,
    Offer,
    OlderProtocolNeededError,
    Part,
    Server,
    ToolSource,
    WithMedia,
    decline,
    first_error,
)
from pycoded.external.tools import declare_tools
from pycoded.external.variables import filled_entry
from pycoded.external.waiting import Requests
from pycoded.messages import Json
from pycoded.text.cutting import shorten
from pycoded.tools.tool import Tool

MAX_ERROR_LENGTH = 4000

T = TypeVar("T")


class Audience(Struct, frozen=True):
    """Who is there for a source."""

    ask: Ask = decline
    takes_only_tools: bool = True


class SourceConnection:
    """Belongs to one event loop. A lost source keeps its tools, since calling one is what reconnects it."""

    def __init__(
        self,
        declaration: Declaration,
        on_settled: Callable[["SourceConnection"], object],
        may_run_again: Callable[[], Awaitable[bool]] | None = None,
        audience: Audience = Audience(),
        *,
        hide: Hide,
    ) -> None:
        """`may_run_again` is awaited before each call that would start the source's program.

        `on_settled` is also told when what the source offers has changed.
        """
        self._may_run_again = may_run_again
        self._hide = hide
        self.declaration = declaration
        self.state: Literal["connecting", "ready", "failed", "lost", "closed"] = "connecting"
        self.error = ""
        self.tools: list[Tool] = []
        self.offer = Offer()
        self._audience = audience
        self._requests = Requests(audience.ask)
        self._follower: Follower | None = None
        self._speaks_older_protocol = False
        self._on_settled = on_settled
        self._source: ToolSource | None = None
        self._life: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._ending = asyncio.Event()

    @property
    def problem(self) -> str:
        return f"{self.declaration.origin.label}: {self.declaration.name}: {self.error}"

    @property
    def list_problems(self) -> list[str]:
        return [f"Its {kind} could not be listed: {cause}" for kind, cause in sorted(self.offer.problems.items())]

    def start(self) -> None:
        self.state, self._settled, self._ending = "connecting", asyncio.Event(), asyncio.Event()
        self._life = asyncio.create_task(self._live())

    async def settled(self) -> None:
        await self._settled.wait()

    async def close(self) -> None:
        was_connecting, self.state, self._source = self.state == "connecting", "closed", None
        self._ending.set()
        self._settled.set()
        if self._life:
            if was_connecting and not self._life.cancelling():  # a second cancel would cut its cleanup short
                self._life.cancel()
            await asyncio.wait([self._life])

    async def call(self, name: str, arguments: Json) -> Any:
        label = f"{self.declaration.name}.{name}"
        result = await self._request(label, lambda source: source.call(name, arguments))
        if self._follower:
            await self._follower.catch_up()
        try:
            return WithMedia(as_json(result.value), result.media) if isinstance(result, WithMedia) else as_json(result)
        except BadValueError as error:
            raise ToolError(f"{label} ran, but its result {error}. Ask for a smaller part.") from None

    async def prompt(self, name: str, arguments: Mapping[str, str]) -> list[Part]:
        return await self._request(self.declaration.name, lambda source: _server(source).prompt(name, arguments))

    async def read(self, uri: str) -> list[Part]:
        return await self._request(self.declaration.name, lambda source: _server(source).read(uri))

    async def _request(self, label: str, send: Callable[[ToolSource], Awaitable[T]]) -> T:
        source = await self._connected()
        deadline = asyncio.timeout(seconds := self.declaration.call_seconds)
        try:
            async with self._requests.within(deadline):
                return await send(source)
        except SourceLostError as error:
            if source is self._source:
                self._give_up("lost", _cause(error))
            if isinstance(error, OlderProtocolNeededError):
                self._speaks_older_protocol = True
                raise ToolError(
                    f"{label} stopped partway: it can ask the user its question only in MCP's older protocol. "
                    "What it did before the question stays done. The next call reconnects in that protocol, "
                    "starts from the beginning, and can ask."
                ) from None
            raise ToolError(f"{label} failed: {_cause(error)} The next call reconnects.") from None
        except Exception as error:
            if deadline.expired():
                raise ToolError(f"{label} gave no answer in {seconds:g} s. It may still have run.") from None
            raise ToolError(_cause(error)) from None

    async def _connected(self) -> ToolSource:
        starts_program = self.declaration.kind == "cli" or self.state in ("lost", "failed")
        if starts_program and self._may_run_again and not await self._may_run_again():
            raise ToolError(f"The user did not let {self.declaration.name} run with the changes made so far.")
        if self.state in ("lost", "failed") and (life := self._life):
            await asyncio.wait([life])
            if self._life is life and self.state in ("lost", "failed"):
                self.start()
        await self.settled()
        if not self._source:
            raise ToolError(f"{self.declaration.name} is not connected. {self.error}".strip())
        return self._source

    async def _live(self) -> None:
        """A transport is entered and left in this one task."""
        declaration, deadline = self.declaration, asyncio.timeout(None)
        try:
            entry = replace(
                filled_entry(declaration),
                ask=self._requests.ask,
                hide=self._hide,
                takes_only_tools=self._audience.takes_only_tools,
                speaks_older_protocol=self._speaks_older_protocol,
            )
            connect = await asyncio.to_thread(load_transport, declaration.kind)
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(declaration.connect_seconds) as deadline:
                    source = await stack.enter_async_context(connect(entry))
                await self._take(source.offer if isinstance(source, Server) else Offer(source.tools))
                if isinstance(source, Server):
                    self._follower = Follower(source.is_stale, partial(self._refresh, source))
                    stack.callback(asyncio.create_task(self._follower.follow()).cancel)
                    await self._follower.catch_up()
                self.state, self.error, self._source = "ready", "", source
                self._settled.set()
                self._on_settled(self)
                await self._ending.wait()
        except Exception as error:
            late = f"It did not connect in {declaration.connect_seconds:g} s (see connect_timeout)."
            if self.state in ("connecting", "ready"):
                self._give_up("lost" if self._source else "failed", late if deadline.expired() else _cause(error))
        finally:
            self._source = None
            self._settled.set()

    async def _take(self, offer: Offer) -> None:
        if (offer.tools, offer.instructions) != (self.offer.tools, self.offer.instructions):
            self.tools = await asyncio.to_thread(
                declare_tools, self.declaration, offer.tools, self.call, offer.instructions
            )
        self.offer = offer

    async def _refresh(self, server: Server) -> None:
        await server.refresh(self.declaration.connect_seconds)
        before = self.offer
        try:
            await self._take(offer := server.offer)
        except PycodedError as error:
            self.offer = replace(offer, tools=before.tools, problems={**offer.problems, "tools": str(error)})
        if self.offer != before and self.state == "ready":
            self._on_settled(self)

    def _give_up(self, state: Literal["failed", "lost"], error: str) -> None:
        self.state, self.error, self._source = state, error, None
        self._ending.set()
        self._on_settled(self)


def _server(source: ToolSource) -> Server:
    assert isinstance(source, Server), "only an MCP server lists prompts and resources"
    return source


def _cause(error: BaseException) -> str:
    error = first_error(error)
    text = str(error) if isinstance(error, PycodedError) else f"{type(error).__name__}: {error}"
    return shorten(text, MAX_ERROR_LENGTH)
