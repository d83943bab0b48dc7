"""HTTP, its two kinds of stream, and WebSocket, with UTCP's three kinds of credentials."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from pycoded import __version__
from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES
from pycoded.external.utcp import replies
from pycoded.external.utcp.auth import AuthHeaders
from pycoded.external.utcp.templates import (
    ApiKey,
    Http,
    Sse,
    StreamableHttp,
    Web,
    WebSocket,
    as_text,
    fill,
    fill_message,
)
from pycoded.external.values import json_or_text, parse_json
from pycoded.http_client import proxy_for
from pycoded.messages import Json

ERROR_BYTES = 1000
_PATH_PARAMETER = re.compile(r"\{([^{}]+)\}")
_FORM = "application/x-www-form-urlencoded"


class WebReply(NamedTuple):
    text: str
    media_type: str


def origin(url: URL) -> tuple[bool, str | None, int | None]:
    """Whether it is encrypted, its host and its port: the same for a server's HTTP and WebSocket addresses."""
    return url.scheme in ("https", "wss"), url.host, url.port


class WebClient:
    """One source's connections and tokens."""

    def __init__(self, connector: aiohttp.BaseConnector) -> None:
        self._connector = connector
        self._credentials = AuthHeaders()

    async def call(self, template: Http, arguments: Json) -> Any:
        rest = dict(arguments)
        headers = take_headers(template, rest)
        body = rest.pop(template.body_field, None) if template.body_field else None
        url = URL(_PATH_PARAMETER.sub(lambda match: _take_segment(match[1], rest), template.url))
        url = url.extend_query(_pairs(rest))
        method: str = template.http_method
        if isinstance(template, Sse):
            headers["Accept"] = "text/event-stream"
            method = "GET" if body is None else "POST"
        data: Any = None
        if body is not None:
            stated = (value for name, value in (template.headers or {}).items() if name.lower() == "content-type")
            kind = headers["Content-Type"] = next(stated, template.content_type)
            is_form = kind.startswith(_FORM) and isinstance(body, dict)
            data = _pairs(body) if is_form else json.dumps(body) if "json" in kind else as_text(body)
        return _value(template, await self.request(template, method, url, headers, data))

    async def request(
        self, template: Web, method: str, url: URL, headers: dict[str, str], data: Any = None
    ) -> WebReply:
        async with (
            self._session(template, url, headers) as (session, signed),
            session.request(method, signed, data=data) as response,
        ):
            if not response.ok:
                said = (await response.content.read(ERROR_BYTES)).decode(errors="replace")
                raise ToolError(f"The server answered HTTP {response.status}. {said}".strip())
            body = await replies.read_all(response.content.iter_any())
            return WebReply(replies.decode(body, response.charset), response.content_type)

    async def call_websocket(self, template: WebSocket, arguments: Json) -> Any:
        rest = dict(arguments)
        headers = take_headers(template, rest)
        if isinstance(template.message, str):
            message = fill_message(template.message, arguments)
        else:
            message = json.dumps(rest if template.message is None else fill(template.message, arguments))
        text = await self.exchange(template, message, headers)
        if template.response_format == "json":
            return parse_json(text)
        return text if template.response_format else json_or_text(text)

    async def exchange(self, template: WebSocket, message: str, headers: dict[str, str]) -> str:
        """Replies carry no id, so each exchange has its own connection."""
        async with (
            self._session(template, URL(template.url), headers) as (session, signed),
            session.ws_connect(
                signed,
                protocols=[template.protocol] if template.protocol else [],
                max_msg_size=MAX_REPLY_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=0.1),
            ) as channel,
        ):
            await channel.send_str(message)
            reply = await channel.receive()
        if isinstance(reply.data, aiohttp.WebSocketError):
            too_large = reply.data.code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
            raise ToolError(replies.TOO_LARGE if too_large else f"The reply is not valid WebSocket: {reply.data}")
        if not isinstance(reply.data, str | bytes):
            raise ToolError("The server hung up before it replied.")
        return reply.data if isinstance(reply.data, str) else replies.decode(reply.data)

    @asynccontextmanager
    async def _session(
        self, template: Web, url: URL, headers: dict[str, str]
    ) -> AsyncIterator[tuple[aiohttp.ClientSession, URL]]:
        if url.scheme not in ("http", "https", "ws", "wss") or not url.host:
            raise ToolError("The url must start with http://, https://, ws:// or wss://, and name a host.")
        headers = {"User-Agent": f"pycoded/{__version__}", **headers, **(template.headers or {})}
        match template.auth:
            case ApiKey(key, name, "query"):
                url = url.update_query({name: key})
            case ApiKey(key, name, "cookie"):
                headers["Cookie"] = f"{name}={key}"
            case _:
                headers |= await self._credentials.headers(template.auth)

        async def stay(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            if origin(request.url) != origin(url):  # the credentials would follow
                raise ToolError(f"The server redirects to another one ({request.url.origin()}), which is not followed.")
            response = await send(request)
            if response.status == HTTPStatus.UNAUTHORIZED:
                self._credentials.forget_token(template.auth)
            return response

        async with aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            headers=headers,
            middlewares=[stay],
            proxy=proxy_for(url.scheme.replace("ws", "http"), url.host or ""),
            timeout=aiohttp.ClientTimeout(),
        ) as session:
            yield session, url


def take_headers(template: Web, arguments: Json) -> dict[str, str]:
    return {name: as_text(arguments.pop(name)) for name in template.header_fields or () if name in arguments}


def _take_segment(name: str, arguments: Json) -> str:
    segment = as_text(arguments.pop(name, ""))
    if segment in ("", ".", ".."):  # each would name another endpoint
        raise ToolError(f"The argument {name} is part of the address, and cannot be missing, empty, '.' or '..'.")
    return quote(segment, safe="")


def _pairs(arguments: Json) -> list[tuple[str, str]]:
    lists = {name: value if isinstance(value, list) else [value] for name, value in arguments.items()}
    return [(name, as_text(item)) for name, items in lists.items() for item in items if item is not None]


def _value(template: Http, reply: WebReply) -> Any:
    if reply.media_type == "text/event-stream":
        return replies.server_events(reply.text, template.event_type if isinstance(template, Sse) else None)
    if isinstance(template, Sse):
        raise ToolError(f"The reply is {reply.media_type}, not an event stream.")
    if reply.media_type.endswith(("ndjson", "jsonl")):
        return replies.json_lines(reply.text)
    value = parse_json(reply.text) if reply.text and reply.media_type.endswith("json") else reply.text
    return [value] if isinstance(template, StreamableHttp) else value
