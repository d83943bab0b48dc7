"""One kept-alive HTTP connection to a provider, which fails only with our own errors."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol, cast
from urllib.parse import quote, urlencode

from msgspec import Struct

from pycoded.bridges.batches import Batched, joined
from pycoded.bridges.bridge import from_json
from pycoded.bridges.failures import Endpoint
from pycoded.errors import ProviderError
from pycoded.http_client import CONNECT_TIMEOUT, EventReader, httpx, new_client, parse_url, secrets_in
from pycoded.messages import Delta, Json
from pycoded.models.model import Model, ModelInfo
from pycoded.text.masking import mask, shown_url

LISTING_TIMEOUT = 20.0
MOST_PAGES = 20  # of a list of models
PAGE_SIZE = 1000
DRAIN_TIMEOUT = 0.5
FRESH_SECONDS = 30.0  # after its last use, for which a connection is taken to be still open
WARMING_WAIT = 0.5  # for a connection that is half open, before a request opens its own
LARGEST_BODY = 32 * 2**20

_parsed = lru_cache(16)(httpx.URL)  # each request of a conversation goes to the same address


class ModelPage(Struct, frozen=True):
    infos: Iterable[ModelInfo]
    following: dict[str, str]  # the parameter that asks for the next page; empty after the last


ReadPage = Callable[[Json], ModelPage | None]  # None for what is no list of models


class HttpConnection:
    def __init__(self, base_url: str, headers: Mapping[str, str], idle_timeout: float) -> None:
        url = parse_url(base_url.strip())
        self._base_url = str(url.copy_with(query=None, fragment=None)).rstrip("/")
        self._query = url.query.decode()
        self._secrets = secrets_in(url)
        self._headers = {"Content-Type": "application/json", **headers}
        self._idle_timeout = idle_timeout
        self._may_be_open = False
        self._fresh_until = 0.0
        self._warming = asyncio.Lock()
        self.port = url.port
        self.name = shown_url(self._base_url)
        self._client = new_client(url, {}, idle_timeout)

    async def warm(self) -> None:
        """Connect now, by a request with no key and no body. The first real request reports any failure."""
        if time.monotonic() < self._fresh_until or self._client.is_closed:
            return
        self._fresh_until = time.monotonic() + FRESH_SECONDS
        async with self._warming:
            with suppress(httpx.HTTPError, ssl.SSLError):
                await self._client.head(self.name, timeout=CONNECT_TIMEOUT)
                self._may_be_open = True

    @asynccontextmanager
    async def open(
        self, path: str, endpoint: Endpoint, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[httpx.Response]:
        """POST the body, or GET without one. The connection is kept only if the response is read to its end."""
        url = self._base_url + path + (("&" if "?" in path else "?") + self._query if self._query else "")
        method, headers = "GET" if body is None else "POST", {**self._headers, **(headers or {})}
        try:
            request = self._client.build_request(method, _parsed(url), content=body, headers=headers)
            async with aclosing(await self._send(request)) as response:
                if not response.is_success:
                    raise endpoint.failure(response.status_code, await read_body(response), response.headers)
                response.stream = Batched(cast(httpx.AsyncByteStream, response.stream))
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise endpoint.unreachable(str(error) or "timed out") from error
        except httpx.TimeoutException as error:
            raise endpoint.silent(self._idle_timeout) from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise endpoint.cut_off() from error
        except ProviderError as error:
            error.edit_text(lambda text: mask(text, self._secrets))  # a server may quote the address it was asked at
            raise

    async def read(
        self, path: str, endpoint: Endpoint, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Any:
        """The whole answer, as JSON or else as text."""
        async with self.open(path, endpoint, body, headers) as response:
            return await read_body(response)

    async def paged_models(
        self, path: str, endpoint: Endpoint, read_page: ReadPage, headers: Mapping[str, str] | None = None
    ) -> list[ModelInfo]:
        """`path` has a query. A gateway that ignores the request for the next page gives the same one again."""
        infos: dict[Model, ModelInfo] = {}
        query = ""
        async with listing_deadline(endpoint):
            for _ in range(MOST_PAGES):
                body = await self.read(path + query, endpoint, headers=headers)
                if not (isinstance(body, dict) and (page := read_page(body))):
                    raise ProviderError(f"{endpoint.name} did not list its models.")
                infos |= {info.model: info for info in page.infos}
                following = "&" + urlencode(page.following, quote_via=quote, errors="replace")
                if not page.following or following == query:
                    break
                query = following
        return list(infos.values())

    async def close(self) -> None:
        await self._client.aclose()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        """That a server or a router has dropped an idle connection may show only when it is used again."""
        if self._warming.locked():
            with suppress(TimeoutError):
                async with asyncio.timeout(WARMING_WAIT), self._warming:
                    pass
        self._fresh_until = time.monotonic() + FRESH_SECONDS
        was_open, self._may_be_open = self._may_be_open, False
        try:
            response = await self._client.send(request, stream=True)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError, ssl.SSLError):
            if not was_open:
                raise
            response = await self._client.send(request, stream=True)
        self._may_be_open = True
        return response


class EventSink(Protocol):
    """Puts one reply together from its events."""

    @property
    def is_finished(self) -> bool: ...

    def add(self, data: bytes) -> Iterable[Delta]: ...


def is_stream(response: httpx.Response) -> bool:
    return not response.headers.get("content-type", "").startswith(("application/json", "text/html"))


async def require_stream(response: httpx.Response, endpoint: Endpoint, api: str) -> None:
    """A wrong address, or a gateway with an error, may answer with a page and a status of success."""
    if not is_stream(response):
        body = await read_body(response)
        if isinstance(body, dict) and body.get("error"):
            raise endpoint.failure(None, body, response.headers)
        raise ProviderError(f"{endpoint.name} did not stream a reply. Is it the address of {api}?")


async def read_events(response: httpx.Response, reply: EventSink) -> AsyncIterator[Delta]:
    """Until the reply or the stream ends. The caller must check which it was."""
    events, pieces = EventReader(), response.aiter_bytes()
    async for piece in pieces:
        for delta in joined(chain.from_iterable(map(reply.add, map(itemgetter(1), events.feed(piece))))):
            yield delta
        if reply.is_finished:
            await drain(pieces)
            break


async def drain(pieces: AsyncIterator[bytes]) -> None:
    """After the last event, wait briefly for the end that lets the connection be reused."""
    with suppress(TimeoutError, httpx.RequestError, ssl.SSLError):
        async with asyncio.timeout(DRAIN_TIMEOUT):
            async for _ in pieces:
                pass


@asynccontextmanager
async def listing_deadline(endpoint: Endpoint) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(LISTING_TIMEOUT):
            yield
    except TimeoutError:
        raise endpoint.silent(LISTING_TIMEOUT) from None


async def read_body(response: httpx.Response) -> Any:
    """The whole body as JSON, or else as text."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > LARGEST_BODY:
            raise ProviderError(f"The server's answer is larger than {LARGEST_BODY // 2**20} MiB.")
    text = body.decode(errors="replace")
    return from_json(text) or text or response.reason_phrase
