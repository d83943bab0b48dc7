"""The bridge to Anthropic's Messages API, and to gateways that speak it."""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from msgspec.structs import replace

from pycoded.bridges.anthropic.models import read_models
from pycoded.bridges.anthropic.options import Dialect, Options
from pycoded.bridges.anthropic.reply import AnthropicReply
from pycoded.bridges.anthropic.request import AnthropicMessages, turn_began_unthinking, with_cache_marks
from pycoded.bridges.anthropic.search import without_dead_searches
from pycoded.bridges.bridge import IDLE_TIMEOUT, Request
from pycoded.bridges.failures import Endpoint, checked_key
from pycoded.bridges.history import EncodedHistory, body_ending_with
from pycoded.bridges.http import (
    PAGE_SIZE,
    HttpConnection,
    ModelPage,
    read_events,
    require_stream,
)
from pycoded.errors import ProviderError
from pycoded.http_client import httpx
from pycoded.messages import Delta, Json
from pycoded.models.model import Model, ModelInfo
from pycoded.patterns import regex

VERSION = "2023-06-01"  # every gateway knows it, and we use nothing that a later one has changed
TOKEN_PREFIX, TOKEN_BETA = "sk-ant-oat", "oauth-2025-04-20"
MOST_PAUSES = 10
_ADDRESS = regex(r"(?P<root>.*?)(/v1(/messages)?)?/*(?P<query>\?.*)?", re.DOTALL)


class AnthropicBridge:
    searches_web = True

    def __init__(self, base_url: str, key: str, idle_timeout: float = IDLE_TIMEOUT) -> None:
        """`base_url` may end before `/v1`, with it, or with `/v1/messages`."""
        self._key = checked_key(key)
        is_token = self._key.startswith(TOKEN_PREFIX)
        self._betas = [TOKEN_BETA] if is_token else []
        headers = {"Authorization": f"Bearer {self._key}"} if is_token else {"x-api-key": self._key}
        base_url, self._path = _split(base_url.strip())
        self._connection = HttpConnection(base_url, headers | {"anthropic-version": VERSION}, idle_timeout)
        self._history = EncodedHistory(AnthropicMessages)
        self._dialects: dict[Model, Dialect] = {}

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        endpoint = Endpoint(self._connection.name, self._key, request.model.id)
        reply, sent = AnthropicReply(request, endpoint), request
        with request.counted_if_broken(reply.usage):
            for _ in range(MOST_PAUSES + 1):
                async with self._open(sent, endpoint) as (response, options):
                    await require_stream(response, endpoint, "Anthropic's Messages API")
                    reply.begin(response.headers, shows_notes="notes" in options.uses)
                    async for delta in read_events(response, reply):
                        yield delta
                if not reply.is_whole:
                    raise endpoint.cut_off()
                if not reply.is_paused:
                    break
                sent = replace(request, messages=[*request.messages, reply.message()])
            else:
                raise ProviderError(f"{endpoint.name} paused the reply more than {MOST_PAUSES} times.")
            completed = reply.finish()
        yield completed

    async def models(self, provider: str) -> list[ModelInfo]:
        if not self._path:
            return []
        path, endpoint = f"/v1/models?limit={PAGE_SIZE}", Endpoint(self._connection.name, self._key)
        return await self._connection.paged_models(path, endpoint, partial(_read_page, provider), self._beta_header([]))

    async def warm(self) -> None:
        await self._connection.warm()

    async def close(self) -> None:
        await self._connection.close()

    @asynccontextmanager
    async def _open(self, request: Request, endpoint: Endpoint) -> AsyncIterator[tuple[httpx.Response, Options]]:
        """Leave out what the server refuses, one part at a time. That is remembered only if it then answers."""
        messages, pieces = self._history.update(without_dead_searches(request) if request.web_search else request)
        dialect = self._dialects.get(request.model) or Dialect()
        wanted = None
        async with AsyncExitStack() as stack:
            while True:
                options = dialect.options(request, may_start_thinking=lambda: not turn_began_unthinking(messages))
                wanted = wanted or options
                history = with_cache_marks(messages, pieces) if "cache" in options.uses else pieces
                body = body_ending_with(options.fields, "messages", history)
                try:
                    opened = self._connection.open(self._path, endpoint, body, self._beta_header(options.betas))
                    response = await stack.enter_async_context(opened)
                    break
                except ProviderError as error:
                    if not (error.is_bad_request and (plainer := dialect.after_refusal(str(error), options))):
                        raise
                    dialect = plainer
            self._dialects[request.model] = dialect.after_answer(options)
            if lost := options.lost_since(wanted):
                request.warn(f"{endpoint.name} refuses {lost} for {request.model.id}, so pycoded goes on without that.")
            yield response, options

    def _beta_header(self, betas: list[str]) -> dict[str, str]:
        return {"anthropic-beta": listed} if (listed := ",".join([*self._betas, *betas])) else {}


def _read_page(provider: str, page: Json) -> ModelPage | None:
    if not isinstance(rows := page.get("data"), list):
        return None
    last = page.get("has_more") and page.get("last_id")
    return ModelPage(read_models(provider, rows), {"after_id": str(last)} if last else {})


def _split(address: str) -> tuple[str, str]:
    """The server's root, and the path of its messages. LiteLLM's variable says that the address is already whole."""
    is_whole = os.environ.get("LITELLM_ANTHROPIC_DISABLE_URL_SUFFIX", "").strip().lower() == "true"
    if is_whole and "/v1/messages" not in address:
        return address, ""
    found = _ADDRESS.fullmatch(address)
    assert found
    return found["root"] + (found["query"] or ""), "/v1/messages"
