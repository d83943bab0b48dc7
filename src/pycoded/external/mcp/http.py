"""Reaches an MCP server over streamable HTTP or the older SSE, with a bound on each reply."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Literal

import httpx2
import msgspec
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from pycoded.external.mcp.certificates import certificates
from pycoded.external.mcp.oauth import McpLogin
from pycoded.external.source import MAX_REPLY_BYTES, SourceEntry
from pycoded.external.values import Scalar, checked, variables
from pycoded.http_client import proxy_for

CONNECT_SECONDS = 30


class _HttpSettings(msgspec.Struct):
    url: str
    type: Literal["http", "streamable-http", "streamable_http", "streamableHttp", "sse"] = "http"
    headers: dict[str, Scalar] | None = None


class HttpTransport:
    def __init__(self, settings: _HttpSettings, login: McpLogin | None) -> None:
        self._settings = settings
        self._login = login
        self._refusal = ""
        self.mode = "legacy" if settings.type == "sse" else "auto"

    @classmethod
    @asynccontextmanager
    async def open(cls, entry: SourceEntry) -> AsyncIterator["HttpTransport"]:
        yield cls(checked(entry.settings, _HttpSettings, "The server's entry"), McpLogin.of(entry))

    def explain(self, reason: str) -> str:
        return reason + self._refusal

    def streams(self) -> AbstractAsyncContextManager[Any]:
        if self._settings.type == "sse":
            return sse_client(self._settings.url, httpx_client_factory=self._client, max_sse_event_size=MAX_REPLY_BYTES)
        return self._streamable()

    @asynccontextmanager
    async def _streamable(self) -> AsyncIterator[Any]:
        async with (
            self._client() as client,
            streamable_http_client(
                self._settings.url,
                http_client=client,
                max_sse_event_size=MAX_REPLY_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _client(self, *_defaults: Any, **_named_defaults: Any) -> httpx2.AsyncClient:
        url = httpx2.URL(self._settings.url)
        return httpx2.AsyncClient(
            headers={**variables(self._settings.headers), "Accept-Encoding": "identity"},
            auth=self._login,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"response": [self._inspect]},
            verify=certificates(),
            proxy=proxy_for(url.scheme, url.host),
            trust_env=False,
        )

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":  # the SDK leaves the status out of its errors
            self._refusal = f" (HTTP {response.status_code})" if response.is_error else ""
            if response.status_code == 401 and not self._login:
                self._refusal += ". Correct the credentials in its entry, or take them out to sign in instead."
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise httpx2.ReadError("The server compressed its reply unasked, so its size cannot be bounded.")
        is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        if not (is_events and response.status_code == 200):  # the SDK bounds each event
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise httpx2.ReadError(f"The server sent a message of over {MAX_REPLY_BYTES >> 20} MiB.")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
