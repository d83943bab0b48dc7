"""The bridge to ChatGPT's Codex backend, for those who sign in with ChatGPT, and the errors that only it gives."""

import math
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from pycoded.auth.tokens import ChatGptAccess, ChatGptTokens
from pycoded.bridges.bridge import IDLE_TIMEOUT, Request
from pycoded.bridges.chat.request import ChatMessages
from pycoded.bridges.codex.reply import CodexReply
from pycoded.bridges.codex.request import codex_body, encode_items
from pycoded.bridges.failures import NO_SUMMARIES, Endpoint, error_object
from pycoded.bridges.history import EncodedHistory
from pycoded.bridges.http import HttpConnection, listing_deadline, read_body, read_events
from pycoded.errors import ModelRefusedError, ProviderError, TransientError
from pycoded.http_client import httpx
from pycoded.messages import Delta, Json
from pycoded.models.chatgpt import FALLBACK, ListingCache, plan_default, read_plan_listing
from pycoded.models.model import Model, ModelInfo

LONGEST_WAIT = 366 * 24 * 3600  # seconds; a later reset is taken for a fault in the answer
_UNSUPPORTED_MODEL = re.compile(r"not supported when using Codex|requires a newer version of Codex|Model not found")
_OTHER_WAYS = "/model and /login offer other providers."
CLIENT_VERSION = "0.179.0"  # of Codex's own client; the backend hides the models that are newer than it


class TokenRejectedError(ProviderError):
    """The access token has expired or was revoked."""


class UnsupportedModelError(ProviderError):
    """The account cannot use this model."""


class CodexEndpoint(Endpoint):
    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        error = error_object(body)
        kinds, detail = (error.get("type"), error.get("code")), self._describe(status, error, headers)
        if status == 401:
            return TokenRejectedError(f"ChatGPT rejected the sign-in: {detail}\nUse /login to sign in again.")
        if "usage_limit_reached" in kinds:
            plan = f" {self._clean(error['plan_type'])}" if error.get("plan_type") else ""
            when = _reset_time(error, headers)
            return ProviderError(f"Your ChatGPT{plan} plan has reached its usage limit.{when} {_OTHER_WAYS}")
        if "usage_not_included" in kinds:
            return ProviderError(f"Your ChatGPT plan does not include Codex: {detail}\n{_OTHER_WAYS}")
        if _UNSUPPORTED_MODEL.search(detail):
            return UnsupportedModelError(f"ChatGPT refused the model: {detail}")
        return super().failure(status, body, headers)


def _reset_time(error: Json, headers: Mapping[str, str]) -> str:
    """A sentence on when the limit ends, or nothing if the backend does not say."""
    spent_windows = [
        _number(headers.get(f"x-codex-{window}-reset-at"))
        for window in ("primary", "secondary")
        if _number(headers.get(f"x-codex-{window}-used-percent")) >= 100
    ]
    moment = _number(error.get("resets_at")) or max(spent_windows, default=0)
    if not 0 < (wait := moment - time.time()) < LONGEST_WAIT:
        return ""
    hours, minutes = divmod(math.ceil(wait / 60), 60)
    parts = zip((*divmod(hours, 24), minutes), ("d", "h", "min"), strict=True)
    span = " ".join(f"{count} {unit}" for count, unit in parts if count)
    return f" It resets in {span}, at {time.strftime('%H:%M on %Y-%m-%d', time.localtime(moment))}."


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return 0


class CodexBridge:
    def __init__(self, base_url: str, tokens: ChatGptTokens, idle_timeout: float = IDLE_TIMEOUT) -> None:
        self._tokens = tokens
        self._connection = HttpConnection(base_url, {"originator": "pycoded"}, idle_timeout)
        self._history = EncodedHistory(ChatMessages, encode_items)
        self._gets_summaries = True

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        credentials = await self._tokens.current()
        request = replace(request, account=f"chatgpt:{credentials.account_id}")
        headers = {"Accept": "text/event-stream"}
        if request.conversation_id:
            headers["session-id"] = request.conversation_id
        body = codex_body(request, self._history, self._gets_summaries)
        sending = self._open("/responses", credentials, headers, body, request.model)
        try:
            async with sending as (response, endpoint):
                reply = CodexReply(request, endpoint, response.headers)
                async for delta in read_events(response, reply):
                    yield delta
        except UnsupportedModelError as error:
            if (fallback := plan_default(await self.models())) != request.model:
                raise ModelRefusedError(str(error), fallback) from error
            raise ProviderError(f"{error}\nUse /model to choose another.") from error
        except ProviderError as error:
            if not (self._gets_summaries and NO_SUMMARIES.search(str(error))):
                raise
            self._gets_summaries = False
            raise TransientError("This model gives no reasoning summaries.", retry_after=0) from error
        if not reply.is_finished:
            raise endpoint.cut_off()
        for delta in reply.finish():
            yield delta

    async def models(self) -> list[ModelInfo]:
        """The plan's models: from a fresh cache, or else from the backend, or else from a stale cache."""
        credentials = await self._tokens.current()
        cache = ListingCache(f"{self._connection.name} {credentials.account_id} {credentials.plan}")
        if fresh := cache.fresh():
            return fresh
        try:
            async with (
                listing_deadline(CodexEndpoint(self._connection.name)),
                self._open(f"/models?client_version={CLIENT_VERSION}", credentials, {}) as (response, _),
            ):
                listed = read_plan_listing(await read_body(response))
        except ProviderError:
            listed = []
        if listed:
            cache.save(listed)
        return listed or cache.last_known() or [FALLBACK]

    async def warm(self) -> None:
        await self._connection.warm()

    async def close(self) -> None:
        await self._connection.close()

    @asynccontextmanager
    async def _open(
        self,
        path: str,
        credentials: ChatGptAccess,
        headers: dict[str, str],
        body: bytes | None = None,
        model: Model | None = None,
    ) -> AsyncIterator[tuple[httpx.Response, CodexEndpoint]]:
        """A token that is rejected is renewed, once."""
        async with AsyncExitStack() as stack:

            async def send(credentials: ChatGptAccess) -> tuple[httpx.Response, CodexEndpoint]:
                token = credentials.access_token
                endpoint = CodexEndpoint(self._connection.name, token, model.id if model else None)
                signed = headers | {"Authorization": f"Bearer {token}"}
                if credentials.account_id:
                    signed["ChatGPT-Account-Id"] = credentials.account_id
                return await stack.enter_async_context(self._connection.open(path, endpoint, body, signed)), endpoint

            try:
                opened = await send(credentials)
            except TokenRejectedError:
                renewed = await self._tokens.after_rejection(credentials)
                if renewed.account_id != credentials.account_id:  # the body holds the old account's reasoning
                    raise TransientError("Another ChatGPT account has signed in.", retry_after=0) from None
                opened = await send(renewed)
            yield opened
