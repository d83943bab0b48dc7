"""What an MCP server lists: its tools, prompts and resources."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError
from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES, Argument, Offer, RemotePrompt, RemoteResource, RemoteTool

MAX_PAGES = 1000
MAX_PROMPTS = 2000
MAX_RESOURCES = 10_000
RELISTEN_SECONDS = 1  # doubles, up to LONGEST_PAUSE, while no news comes
LONGEST_PAUSE = 300
_NEWS: dict[type, str] = {
    types.ToolListChangedNotification: "tools",
    types.PromptListChangedNotification: "prompts",
    types.ResourceListChangedNotification: "resources",
}


class Lists:
    """A list that cannot be read stays as it was, and the others go on."""

    def __init__(self, explain: Callable[[Exception], str], *, takes_only_tools: bool) -> None:
        self.offer = Offer()
        self.is_stale = asyncio.Event()
        self._explain = explain
        self._wanted = {"tools"} if takes_only_tools else set(_NEWS.values())
        self._stale: set[str] = set()

    async def hear(self, message: object) -> None:
        if kind := _NEWS.get(type(message)):
            self._outdate({kind})

    async def begin(self, client: Client) -> None:
        """Read the tools. The other lists are left to `refresh`, since a slow one must not hold the tools back."""
        declared = {kind for kind in _NEWS.values() if getattr(client.server_capabilities, kind) is not None}
        self.offer = Offer(has_resources="resources" in declared, instructions=client.instructions or "")
        try:
            self.offer = replace(self.offer, tools=await _tools(client))
        except Exception as error:
            if not declared & self._wanted - {"tools"} and ("tools" in declared or not declared):
                raise
            if "tools" in declared:
                self.offer = replace(self.offer, problems={"tools": self._explain(error)})
        self._outdate(declared - {"tools"})

    async def refresh(self, client: Client, seconds: float) -> None:
        stale, self._stale = self._stale, set()
        self.is_stale.clear()
        await asyncio.gather(*(self._read(client, kind, seconds) for kind in sorted(stale)))

    async def listen(self, client: Client) -> None:
        """In the newer protocol, news comes only to a client that has asked for it. It too reaches `hear`."""
        offers = client.server_capabilities
        kinds = {kind for kind in self._wanted if (about := getattr(offers, kind)) and about.list_changed}
        wanted: dict[str, Any] = {f"{kind}_list_changed": True for kind in kinds}
        is_again, pause = False, RELISTEN_SECONDS
        while kinds:
            try:
                async with client.listen(**wanted) as news:
                    self._outdate(kinds if is_again else set())  # news may have been missed meanwhile
                    is_again = True
                    async for _ in news:
                        pause = RELISTEN_SECONDS
            except (ListenNotSupportedError, MCPError):
                return
            except Exception:
                is_again = True
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _outdate(self, kinds: set[str]) -> None:
        self._stale |= kinds & self._wanted
        if self._stale:
            self.is_stale.set()

    async def _read(self, client: Client, kind: str, seconds: float) -> None:
        found, problem = {}, {}
        try:
            found[kind] = await asyncio.wait_for(_READERS[kind](client), seconds)
        except TimeoutError:
            problem[kind] = f"It gave no answer in {seconds:g} s."
        except Exception as error:
            problem[kind] = self._explain(error)
        others = {each: text for each, text in self.offer.problems.items() if each != kind}
        self.offer = replace(self.offer, problems=others | problem, **found)


async def _tools(client: Client) -> list[RemoteTool]:
    return [
        RemoteTool(tool.name, tool.description or tool.title or "", tool.input_schema, tool.output_schema or {})
        for tool in await _pages(client.list_tools, "tools")
    ]


async def _prompts(client: Client) -> list[RemotePrompt]:
    return [
        RemotePrompt(
            prompt.name,
            prompt.description or prompt.title or "",
            tuple(Argument(each.name, bool(each.required)) for each in prompt.arguments or ()),
        )
        for prompt in await _pages(client.list_prompts, "prompts", MAX_PROMPTS)
    ]


async def _resources(client: Client) -> list[RemoteResource]:
    listed = await _pages(client.list_resources, "resources", MAX_RESOURCES)
    resources = [RemoteResource(str(each.uri), each.title or each.name) for each in listed]
    with suppress(MCPError):  # many servers do not know of templates
        templates = await _pages(client.list_resource_templates, "resource_templates", MAX_RESOURCES)
        resources += [RemoteResource(each.uri_template, each.title or each.name) for each in templates]
    return resources


async def _pages(fetch: Callable[..., Awaitable[Any]], key: str, enough: int | None = None) -> list[Any]:
    items: list[Any] = []
    cursor, size, what = None, 0, key.replace("_", " ")
    for _ in range(MAX_PAGES):
        page = await fetch(cursor=cursor)
        size += len(page.model_dump_json(exclude_none=True))
        if size > MAX_REPLY_BYTES:
            raise ToolError(f"The list of {what} is over {MAX_REPLY_BYTES >> 20} MiB.")
        items += getattr(page, key)
        if not (cursor := page.next_cursor) or (enough and len(items) >= enough):
            return items[:enough]
    raise ToolError(f"The list of {what} has over {MAX_PAGES:,} pages.")


_READERS: dict[str, Callable[[Client], Awaitable[Any]]] = {
    "tools": _tools,
    "prompts": _prompts,
    "resources": _resources,
}
