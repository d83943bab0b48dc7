"""The bridge for API keys. This is the only module that imports LiteLLM, and it does so in the background."""

import asyncio
import atexit
import gc
import logging
import os
import re
import sys
import warnings
import weakref
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from contextlib import aclosing
from functools import cache, partial
from typing import Any

import msgspec

from pycoded.bridges.bridge import IDLE_TIMEOUT, Request, from_json
from pycoded.bridges.chat.chunk import Chunk
from pycoded.bridges.chat.reply import ChatReply
from pycoded.bridges.chat.request import CACHE_MARK, ChatMessages, cache_points, chat_options
from pycoded.bridges.failures import NO_SUMMARIES, Endpoint, checked_key
from pycoded.bridges.history import EncodedHistory, body_ending_with
from pycoded.daemon_threads import start_daemon
from pycoded.errors import ProviderError, TransientError
from pycoded.messages import Delta, Json

_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it fetches prices from GitHub
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",  # or it fetches those from GitHub too
    "LITELLM_MODE": "PRODUCTION",  # or it loads a .env, perhaps the project's
}
_KEPT_CHUNKS = 4  # at each end of a reply
_SETTINGS = {
    "disable_hf_tokenizer_download": True,
    "disable_token_counter": True,  # or it passes estimates off as the provider's counts
    "suppress_debug_info": True,
    "REPEATED_STREAMING_CHUNK_LIMIT": sys.maxsize,  # a long run of one token is a valid reply
}
# Left alone, LiteLLM moves these to the Responses API for some requests only, and only on api.openai.com.
_RESPONSES_MODEL = re.compile(r"(gpt-([5-9]|\d\d(?!-turbo))|o\d|codex)(?!.*-(chat|search))", re.IGNORECASE)
_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+Error: |\w+Exception( \w+)? - )+")
_EARLY_END = re.compile(r"before (a finish_reason|any terminal event)")
_NOT_CONNECTED = (
    "SSLCertVerificationError",
    "ClientConnectorSSLError",
    "ConnectError",
    "ConnectTimeout",
    "ClientConnectorError",
)
_DROPPED = {"ReadError", "RemoteProtocolError", "ClientPayloadError", "ServerDisconnectedError"}


class LiteLLMBridge:
    def __init__(self, key: str, base_url: str | None = None, idle_timeout: float = IDLE_TIMEOUT) -> None:
        self._key = checked_key(key)
        self._base_url = base_url
        self._idle_timeout = idle_timeout
        self._loading = _start_loading()
        self._history = EncodedHistory(ChatMessages)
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
            raise endpoint.cut_off()  # on some routes LiteLLM makes up a finish
        for delta in reply.finish():
            yield delta

    async def warm(self) -> None:
        """LiteLLM opens its own connections."""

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
    """Goes through dictionaries, because asking a pydantic object for an attribute that it lacks is slow."""
    choices = [_fields(choice) | {"delta": _fields(choice.delta)} for choice in chunk.choices]
    for choice in choices:
        if (choice.get("provider_specific_fields") or {}).get("native_finish_reason") == "MALFORMED_FUNCTION_CALL":
            raise TransientError("The model wrote a tool call that its provider could not read.")
    return msgspec.convert(_fields(chunk) | {"choices": choices}, Chunk, from_attributes=True)


def _complete_last_event(stream: Any) -> None:
    """LiteLLM reads encrypted reasoning only from a response's last event, which some gateways leave empty."""
    if "Responses" not in type(stream).__name__:
        return
    # A weak reference: LiteLLM closes the connection only when the stream is freed, which a cycle would delay.
    parse, items = partial(type(stream).chunk_parser, weakref.proxy(stream)), {}

    def parse_with_items(event: Json) -> Any:
        if event.get("type") == "response.output_item.done":
            items[event["output_index"]] = event["item"]
        elif (response := event.get("response")) and not response.get("output"):
            response["output"] = [items[index] for index in sorted(items)]
        return parse(event)

    stream.chunk_parser = parse_with_items


def _forget_text(kept: list[Any]) -> None:
    """LiteLLM keeps every chunk, at kilobytes each. Drop those in the middle that hold only text."""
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
    atexit.register(gc.freeze)  # or exiting during the import waits for a slow garbage collection
    thresholds = gc.get_threshold()
    gc.set_threshold(0)  # a collection would stall every thread, and start-up would undo gc.disable()
    try:
        import litellm
        import openai.resources  # noqa: F401  (the first request would import it on the event loop)
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
    for name, value in _SETTINGS.items():
        setattr(litellm, name, value)
    return litellm


def completion_arguments(request: Request, history: EncodedHistory, with_summaries: bool) -> Json:
    model = request.model
    _, pieces = history.update(request)
    # A copy that is safe to encode and to alter.
    arguments: Json = msgspec.json.decode(body_ending_with(chat_options(request), "messages", pieces))
    arguments |= {"model": f"{model.provider}/{model.id}", "max_retries": 0, "drop_params": True}
    if request.tools:
        arguments["allowed_openai_params"] = ["tools"]  # or a model missing from the table may silently lose them
    if request.effort:
        arguments["reasoning_effort"] = request.effort
    if model.provider == "anthropic":
        for index in cache_points(arguments["messages"]):
            message = arguments["messages"][index]
            (message if isinstance(message["content"], str) else message["content"][-1]).update(CACHE_MARK)
    elif model.provider == "openai" and _RESPONSES_MODEL.match(model.id):
        _use_responses(arguments, request, with_summaries)
    return arguments


def _use_responses(arguments: Json, request: Request, with_summaries: bool) -> None:
    arguments["model"] = f"openai/responses/{request.model.id}"
    for tool in arguments.get("tools", ()):
        tool["function"]["strict"] = False  # or the server may make optional arguments required
    arguments.pop("reasoning_effort", None)
    arguments["extra_body"] = {
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.conversation_id:
        arguments["extra_body"]["prompt_cache_key"] = request.conversation_id


def translate(error: Exception, endpoint: Endpoint, idle_timeout: float) -> ProviderError:
    causes = list(_causes(error))
    # By name, because the providers' clients use several HTTP libraries.
    kinds: dict[str, Any] = {type(cause).__name__: cause for cause in causes}
    if refusal := kinds.get("HTTPStatusError"):
        return endpoint.failure(refusal.response.status_code, _body(causes), refusal.response.headers)
    if cause := next((kinds[kind] for kind in _NOT_CONNECTED if kind in kinds), None):
        return endpoint.unreachable(cause)
    if kinds.keys() & {"ReadTimeout", "TimeoutException", "SocketTimeoutError", "TimeoutError"}:
        return endpoint.silent(idle_timeout)
    if kinds.keys() & _DROPPED or _EARLY_END.search(str(error)):
        return endpoint.cut_off()
    return endpoint.failure(getattr(error, "status_code", 400), _body(causes), {})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "original_exception", None) or error.__cause__ or error.__context__


def _body(causes: list[BaseException]) -> Any:
    """The provider's JSON error from the innermost exception that kept it, or else the plainest message."""
    messages = [getattr(cause, "message", None) or str(cause) for cause in causes]
    for cause, message in zip(reversed(causes), reversed(messages), strict=True):
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        body = getattr(cause, "body", None) or from_json(text[text.find("{") : text.rfind("}") + 1])
        if isinstance(body, dict):
            return body
    return _WRAPPING.sub("", str(messages[0]))
