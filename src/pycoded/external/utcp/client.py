"""UTCP manuals over http, sse, streamable_http, websocket, graphql, tcp, udp and text.

The protocol's own client is not used: it reads replies of any size, cannot cancel a socket call, and fills a
server's manual with values from the environment.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from pycoded.errors import PycodedError, ToolError
from pycoded.external.source import RemoteTool, SourceEntry, ToolSource
from pycoded.external.utcp import sockets
from pycoded.external.utcp.manual import ManualTool, read_manual
from pycoded.external.utcp.templates import CallTemplate, GraphQl, Http, Tcp, Text, Udp, WebSocket, read_template
from pycoded.external.utcp.web import WebClient
from pycoded.external.values import MAX_ERROR_CHARACTERS, json_or_text
from pycoded.messages import Json

_FAILURES = (PycodedError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError, RecursionError)
_DISCOVERY = json.dumps({"type": "utcp"})


@asynccontextmanager
async def connect(entry: SourceEntry) -> AsyncIterator[ToolSource]:
    home = read_template({**entry.settings, "call_template_type": entry.kind})
    async with aiohttp.TCPConnector() as connector:
        web = WebClient(connector)
        async with _bounded(home):
            document = await _discover(web, home)
            tools = await asyncio.to_thread(read_manual, document, home)
        yield _Manual(entry, web, tools)


class _Manual:
    """Each call connects afresh if it must, so a restarted server works and the source is never lost."""

    def __init__(self, entry: SourceEntry, web: WebClient, tools: dict[str, ManualTool]) -> None:
        self._entry = entry
        self._web = web
        self._tools = tools
        self.tools: Sequence[RemoteTool] = [item.tool for item in tools.values()]

    async def call(self, name: str, arguments: Json) -> Any:
        if name not in self._tools:
            raise ToolError(f"{self._entry.name} has no tool named {name}.")
        template = self._tools[name].template
        if not isinstance(template, CallTemplate):
            from pycoded.external.utcp.cli import call_template

            return await call_template(template, arguments, self._entry)
        async with _bounded(template):
            match template:
                case Http():
                    return await self._web.call(template, arguments)
                case WebSocket():
                    return await self._web.call_websocket(template, arguments)
                case GraphQl():
                    from pycoded.external.utcp import graphql as utcp_graphql

                    return await utcp_graphql.call(self._web, template, name, arguments)
                case Tcp() | Udp():
                    message = sockets.message_for(template, arguments)
                    return json_or_text(await sockets.exchange(template, message))
                case Text():
                    return template.content


async def _discover(web: WebClient, home: CallTemplate) -> Any:
    match home:
        case Http():
            return (await web.request(home, home.http_method, URL(home.url), {})).text
        case WebSocket():
            return await web.exchange(home, _DISCOVERY, {})
        case GraphQl():
            from pycoded.external.utcp import graphql as utcp_graphql

            return await asyncio.to_thread(utcp_graphql.manual_from, await utcp_graphql.introspect(web, home), home)
        case Tcp() | Udp():
            return await sockets.exchange(home, _DISCOVERY)
        case Text():
            return home.content


@asynccontextmanager
async def _bounded(template: CallTemplate) -> AsyncIterator[None]:
    """Applies the template's deadline, and makes each failure a short ToolError."""
    deadline = asyncio.timeout(template.seconds)
    try:
        async with deadline:
            yield
    except _FAILURES as error:
        cause = f"The server did not answer within {template.seconds:g} s." if deadline.expired() else _cause(error)
        raise ToolError(cause[:MAX_ERROR_CHARACTERS]) from None


def _cause(error: Exception) -> str:
    match error:
        case PycodedError():
            return str(error)
        case aiohttp.TooManyRedirects():
            return "The server redirects without end."
        case aiohttp.ClientResponseError():  # its own text quotes the address, which may hold a key
            return f"The server's reply cannot be used: {error.message}"
        case aiohttp.ClientPayloadError() | aiohttp.ServerDisconnectedError():
            return "The server hung up before its reply was complete."
        case RecursionError():
            return "The manual is nested too deeply."
        case ValueError():
            return f"The request cannot be made: {error}"
    return f"The connection failed: {error}"
