"""The bridge for API keys. This is the only module that imports LiteLLM, and it does so in the background."""

import asyncio
import atexit
import gc
import logging
import os
import sys
import warnings
import weakref
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing
from functools import cache, partial
from typing import Any

import msgspec

from pycoded.bridges.background import start_daemon
from pycoded.bridges.bridge import IDLE_TIMEOUT, Request
from pycoded.bridges.chat_chunk import Chunk
from pycoded.bridges.chat_reply import ChatReply
from pycoded.bridges.failures import NO_SUMMARIES, Endpoint, checked_key
from pycoded.bridges.history import EncodedHistory
from pycoded.bridges.litellm_errors import translate
from pycoded.bridges.litellm_request import completion_arguments
from pycoded.errors import ProviderError, TransientError
from pycoded.messages import Delta, Json

_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it fetches prices from GitHub
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",  # and these too
    "LITELLM_MODE": "PRODUCTION",  # or it loads a .env, perhaps the project's
}
_KEPT_CHUNKS = 4  # at each end of a reply
_SETTINGS = {
    "disable_hf_tokenizer_download": True,
    "disable_token_counter": True,  # or it passes estimates off as the provider's counts
    "suppress_debug_info": True,
    "REPEATED_STREAMING_CHUNK_LIMIT": sys.maxsize,  # a long run of one token is a valid reply
}


class LiteLLMBridge:
    def __init__(self, key: str, base_url: str | None = None, idle_timeout: float = IDLE_TIMEOUT) -> None:
        self._key = checked_key(key)
        self._base_url = base_url
        self._idle_timeout = idle_timeout
        self._loading = _start_loading()
        self._history = EncodedHistory()
        self._is_used = False
        self._gets_summaries = True

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        endpoint = Endpoint(self._name(request.model.provider), self._key, request.model.id)
        reply = ChatReply(request)
        try:
            async with aclosing(await self._open(request)) as chunks:
                _complete_last_event(chunks.completion_stream)
                async for chunk in chunks:
                    for delta in reply.add(_read_chunk(chunk)):
                        yield delta
                    _forget_text(chunks.chunks)
                    if reply.stop and reply.usage:
                        break  # all that remains is LiteLLM's own bookkeeping
        except ProviderError:
            raise
        except Exception as error:
            raise translate(error, endpoint, self._idle_timeout) from error
        if not (chunks.received_finish_reason or chunks.intermittent_finish_reason):
            raise endpoint.cut()  # on some routes LiteLLM makes up a finish
        for delta in reply.finish():
            yield delta

    async def close(self) -> None:
        if self._is_used:
            litellm = self._loading.result()
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()

    async def _open(self, request: Request) -> Any:
        litellm = await asyncio.wrap_future(self._loading)
        self._is_used = True
        send = partial(litellm.acompletion, api_key=self._key, api_base=self._base_url, timeout=self._idle_timeout)
        try:
            return await send(**completion_arguments(request, self._history, self._gets_summaries))
        except litellm.BadRequestError as error:
            if not NO_SUMMARIES.search(str(error)):
                raise
        self._gets_summaries = False
        return await send(**completion_arguments(request, self._history, self._gets_summaries))

    def _name(self, provider: str) -> str:
        moved = (os.environ.get(f"{provider.upper()}_{suffix}") for suffix in ("BASE_URL", "API_BASE"))
        return self._base_url or next(filter(None, moved), f"the {provider} API")


def _read_chunk(chunk: Any) -> Chunk:
    """By way of dictionaries, because asking a pydantic object for an attribute that it lacks is slow."""
    choices = [_fields(choice) | {"delta": _fields(choice.delta)} for choice in chunk.choices]
    for choice in choices:
        if (choice.get("provider_specific_fields") or {}).get("native_finish_reason") == "MALFORMED_FUNCTION_CALL":
            raise TransientError("The model wrote a tool call that its provider could not read.")
    return msgspec.convert(_fields(chunk) | {"choices": choices}, Chunk, from_attributes=True)


def _complete_last_event(stream: Any) -> None:
    """LiteLLM reads encrypted reasoning only from a response's last event, which some gateways leave empty."""
    if "Responses" not in type(stream).__name__:
        return
    # Weakly, because LiteLLM hangs up only when the stream is freed, which a cycle would put off.
    parse, items = partial(type(stream).chunk_parser, weakref.proxy(stream)), {}

    def parse_with_items(event: Json) -> Any:
        if event.get("type") == "response.output_item.done":
            items[event["output_index"]] = event["item"]
        elif (response := event.get("response")) and not response.get("output"):
            response["output"] = [items[index] for index in sorted(items)]
        return parse(event)

    stream.chunk_parser = parse_with_items


def _forget_text(kept: list[Any]) -> None:
    """LiteLLM keeps every chunk, at kilobytes each, of which we need only the token counts."""
    if len(kept) > 2 * _KEPT_CHUNKS:
        old = kept[-_KEPT_CHUNKS - 1]
        if not _fields(old).get("usage") and old.choices and not old.choices[0].finish_reason:
            del kept[-_KEPT_CHUNKS - 1]


def _fields(model: Any) -> Json:
    return {**vars(model), **(model.model_extra or {})}


@cache
def _start_loading() -> Future[Any]:
    os.environ.update(_ENVIRONMENT)
    return start_daemon(_load)


def _load() -> Any:
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True  # they write to the terminal
    warnings.filterwarnings("ignore", module="litellm|pydantic")
    atexit.register(gc.freeze)  # or leaving in mid-import ends with a slow collection
    thresholds = gc.get_threshold()
    gc.set_threshold(0)  # collections would stall every thread; unlike disable(), start-up cannot undo this
    try:
        import litellm
        import openai.resources  # noqa: F401  (the first request would import it on the event loop)
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
    for name, value in _SETTINGS.items():
        setattr(litellm, name, value)
    return litellm
