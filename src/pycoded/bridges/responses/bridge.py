"""The bridge to OpenAI's Responses API with a key, and the exchange that ChatGPT's routes share with it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import date
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from pycoded.bridges.bridge import IDLE_TIMEOUT, Bridge, Request
from pycoded.bridges.failures import NO_SUMMARIES, Endpoint, checked_key
from pycoded.bridges.history import EncodedHistory
from pycoded.bridges.http import HttpConnection, listing_deadline, read_events, require_stream
from pycoded.bridges.responses.reply import ResponsesReply
from pycoded.bridges.responses.request import (
    API,
    Dialect,
    InputItems,
    optional_fields,
    request_body,
    with_functions_only,
)
from pycoded.errors import ProviderError
from pycoded.http_client import httpx, parse_url
from pycoded.messages import Delta
from pycoded.models.model import Model, ModelInfo
from pycoded.patterns import regex

Send = Callable[[bytes], AbstractAsyncContextManager[tuple[httpx.Response, Endpoint]]]
_OPENAI_HOST = regex(r"(.+\.)?api\.openai\.com")  # a region has a host of its own
_ONLY_IN_CHAT = regex(r".*-(search|audio)", re.IGNORECASE)
_NEEDS_RESPONSES = regex(r"(gpt-([5-9]|\d\d(?!-turbo)|[a-z]+-latest)|o\d|codex)(?!.*-chat)", re.IGNORECASE)
_NOT_FOR_CHAT = regex(
    r"(^|-)(embedding|moderation|whisper|tts|transcribe|audio|realtime|live|image|dall-e|sora|davinci|babbage)(-|$)"
    r"|turbo-instruct|deep-research|computer-use"
)
# How each of the request's optional fields is refused.
_REFUSALS = {
    "summary": NO_SUMMARIES,
    "effort": regex(r"reasoning\.effort|Unsupported value: 'medium'|Unsupported parameter: 'reasoning'"),
    "include": regex(r"Encrypted content is not supported"),
    "sources": regex(r"action\.sources"),
    "grammar": regex(r"\b(grammar|lark|custom[ _]tool)|['\"`]custom['\"`]|\btype\W+custom\b", re.IGNORECASE),
}


def openai_bridge(base_url: str, key: str, model: Model) -> Bridge:
    """Another server at OpenAI's address may speak only the chat format, so it gets that unless the model cannot."""
    is_openai = _OPENAI_HOST.fullmatch(parse_url(base_url.strip()).host)
    if (is_openai or _NEEDS_RESPONSES.match(model.id)) and not _ONLY_IN_CHAT.match(model.id):
        return ResponsesBridge(base_url, key)
    from pycoded.bridges.chat.bridge import ChatBridge

    return ChatBridge(base_url, key)


class Exchange:
    """Writes a request and reads its reply, whoever signs and sends it."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._history = EncodedHistory(InputItems)
        self._refused: dict[Model, set[str]] = defaultdict(set)

    async def stream(self, request: Request, send: Send) -> AsyncGenerator[Delta, None]:
        """An optional field that is refused is left out, at once and from then on."""
        has_begun = False
        while True:
            optional = optional_fields(request) - self._refused[request.model]
            if "grammar" not in optional:
                request = with_functions_only(request)
            try:
                async with send(request_body(request, self._dialect, self._history, optional)) as (response, endpoint):
                    await require_stream(response, endpoint, "OpenAI's Responses API")
                    reply = ResponsesReply(request, endpoint, response.headers)
                    async for delta in read_events(response, reply):
                        has_begun = True
                        yield delta
                break
            except ProviderError as error:
                refused = {name for name in optional if _REFUSALS[name].search(str(error))}
                self._refused[request.model] |= refused
                if has_begun or not refused:
                    raise
        if not reply.is_finished:
            raise endpoint.cut_off()
        for delta in reply.finish():
            yield delta


class ResponsesBridge:
    searches_web = True

    def __init__(self, base_url: str, key: str, idle_timeout: float = IDLE_TIMEOUT) -> None:
        self._key = checked_key(key)
        self._connection = HttpConnection(base_url, {"Authorization": f"Bearer {self._key}"}, idle_timeout)
        # Only the organisation that was given some reasoning can send it back, and another key may be another's.
        self._account = hashlib.sha256(self._key.encode()).hexdigest()
        self._exchange = Exchange(API)

    def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        return self._exchange.stream(replace(request, account=self._account), partial(self._send, request.model))

    async def models(self, provider: str) -> list[ModelInfo]:
        """The list has no windows, capabilities or prices."""
        endpoint = Endpoint(self._connection.name, self._key)
        async with listing_deadline(endpoint):
            listing = await self._connection.read("/models", endpoint)
        entries = listing.get("data") if isinstance(listing, dict) else None
        return _chat_models(provider, entries if isinstance(entries, list) else [])

    async def warm(self) -> None:
        await self._connection.warm()

    async def close(self) -> None:
        await self._connection.close()

    @asynccontextmanager
    async def _send(self, model: Model, body: bytes) -> AsyncIterator[tuple[httpx.Response, Endpoint]]:
        endpoint = Endpoint(self._connection.name, self._key, model.id)
        async with self._connection.open("/responses", endpoint, body) as response:
            yield response, endpoint


class _Listed(msgspec.Struct):
    id: str
    created: float | None = None
    shutdown_date: str | None = None


def _chat_models(provider: str, entries: list[Any]) -> list[ModelInfo]:
    infos, today = [], date.today().isoformat()
    for entry in entries:
        with suppress(ValueError):
            row = msgspec.convert(entry, _Listed, strict=False)
            if not _NOT_FOR_CHAT.search(row.id):
                is_gone = bool(row.shutdown_date and row.shutdown_date <= today)
                infos.append(ModelInfo(Model(provider, row.id), created=row.created, is_deprecated=is_gone))
    return infos
