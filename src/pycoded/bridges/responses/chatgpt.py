"""The two routes for those who sign in with ChatGPT, and the errors that only they give."""

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from pycoded.auth.tokens import ChatGptAccess, ChatGptTokens
from pycoded.bridges.bridge import IDLE_TIMEOUT, Request
from pycoded.bridges.failures import Endpoint, error_object
from pycoded.bridges.http import HttpConnection, listing_deadline, read_body
from pycoded.bridges.responses.bridge import Exchange
from pycoded.bridges.responses.request import CODEX, PLAN
from pycoded.errors import LoginAdvice, LoginError, LoginRejectedError, ModelRefusedError, ProviderError, TransientError
from pycoded.http_client import httpx
from pycoded.messages import Delta, Json
from pycoded.models.chatgpt import FALLBACK, ListingCache, plan_default, read_plan_listing
from pycoded.models.model import Model, ModelInfo
from pycoded.models.providers import OPENAI
from pycoded.patterns import regex

LONGEST_WAIT = 366 * 24 * 3600  # seconds; a later reset is taken for a fault in the answer
_UNSUPPORTED_MODEL = regex(r"not supported when using Codex|requires a newer version of Codex|Model not found")
_OTHER_WAYS = "A model of another provider would still work."
_AGAIN = " to sign in again."
_PLAN_REFUSALS = {
    "subscription_sharing_usage_limit_exceeded": (
        f"Your plan, or pycoded's share of it, is used up for now: see chatgpt.com/settings/usage. {_OTHER_WAYS}"
    ),
    "subscription_sharing_user_not_eligible": f"This account's plan cannot be used from other apps. {_OTHER_WAYS}",
    "subscription_sharing_route_not_supported": _OTHER_WAYS,
    "subscription_sharing_unsupported_capability": _OTHER_WAYS,
}
_SIGN_IN_REFUSALS = {
    "subscription_sharing_invalid_user": _AGAIN,
    "chatpass_v2_scope_not_authorized": " to sign in again, and allow pycoded to use your plan.",
    "chatpass_v2_invalid_authorization_context": _AGAIN,
}
CLIENT_VERSION = "0.179.0"  # of Codex's own client; the backend hides the models that are newer than it


class TokenRejectedError(LoginRejectedError):
    """The access token has expired or was revoked."""


class UnsupportedModelError(ProviderError):
    """The account cannot use this model."""


class ChatGptEndpoint(Endpoint, frozen=True):
    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        error = error_object(body)
        kinds, detail = (error.get("type"), error.get("code")), self._describe(status, error, headers)
        if status == 401:
            return TokenRejectedError(LoginAdvice(f"ChatGPT rejected the sign-in: {detail}\n", _AGAIN))
        if "usage_limit_reached" in kinds:
            plan = f" {self._clean(error['plan_type'])}" if error.get("plan_type") else ""
            when = _reset_time(error, headers)
            return ProviderError(f"Your ChatGPT{plan} plan has reached its usage limit.{when} {_OTHER_WAYS}")
        if "usage_not_included" in kinds:
            return ProviderError(f"Your ChatGPT plan does not include Codex: {detail}\n{_OTHER_WAYS}")
        if advice := _PLAN_REFUSALS.get(str(error.get("code"))):
            return ProviderError(f"ChatGPT refused the request: {detail}\n{advice}")
        if advice := _SIGN_IN_REFUSALS.get(str(error.get("code"))):
            return LoginRejectedError(LoginAdvice(f"ChatGPT refused the request: {detail}\n", advice))
        if "model_not_found" in kinds or _UNSUPPORTED_MODEL.search(detail):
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


class PlanBridge:
    """OpenAI's route for open-source apps: the API's own endpoint, with a ChatGPT plan's token in place of a key."""

    searches_web = True
    _dialect = PLAN
    _is_registered = True
    _models_path = "/models"

    def __init__(self, base_url: str, tokens: ChatGptTokens, idle_timeout: float = IDLE_TIMEOUT) -> None:
        self._tokens = tokens
        self._connection = HttpConnection(base_url, {}, idle_timeout)
        self._exchange = Exchange(self._dialect)

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        credentials = await self._tokens.current()
        request = replace(request, account=f"{self._connection.name} {credentials.account_id}")
        headers = {"Accept": "text/event-stream", **self._headers(credentials, request.conversation_id)}
        send = partial(self._open, "/responses", credentials, headers, request.model)
        try:
            async with aclosing(self._exchange.stream(request, send)) as deltas:
                async for delta in deltas:
                    yield delta
        except UnsupportedModelError as error:
            if (fallback := plan_default(await self.models())) != request.model:
                raise ModelRefusedError(str(error), fallback) from error
            raise ProviderError(f"{error}\nUse /model to choose another.") from error

    async def models(self, provider: str = OPENAI) -> list[ModelInfo]:
        """The plan's models: from a fresh cache, or else from the backend, or else from a stale cache."""
        credentials = await self._tokens.current()
        cache = ListingCache(f"{self._connection.name} {credentials.account_id} {credentials.plan}")
        if fresh := cache.fresh():
            return fresh
        try:
            async with (
                listing_deadline(ChatGptEndpoint(self._connection.name)),
                self._open(self._models_path, credentials, self._headers(credentials)) as (response, _),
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

    def _headers(self, credentials: ChatGptAccess, conversation_id: str = "") -> dict[str, str]:
        """What the route wants beside the token."""
        return {}

    @asynccontextmanager
    async def _open(
        self,
        path: str,
        credentials: ChatGptAccess,
        headers: dict[str, str],
        model: Model | None = None,
        body: bytes | None = None,
    ) -> AsyncIterator[tuple[httpx.Response, ChatGptEndpoint]]:
        """A token that is rejected is renewed, once."""
        async with AsyncExitStack() as stack:

            async def send(credentials: ChatGptAccess) -> tuple[httpx.Response, ChatGptEndpoint]:
                if credentials.is_registered != self._is_registered:  # another process has signed in the other way
                    raise LoginError(LoginAdvice("The ChatGPT sign-in has changed. ", ", or start pycoded again."))
                token = credentials.access_token
                endpoint = ChatGptEndpoint(self._connection.name, token, model.id if model else None)
                signed = headers | {"Authorization": f"Bearer {token}"}
                return await stack.enter_async_context(self._connection.open(path, endpoint, body, signed)), endpoint

            try:
                opened = await send(credentials)
            except TokenRejectedError:
                renewed = await self._tokens.after_rejection(credentials)
                if renewed.account_id != credentials.account_id:  # the body holds the old account's reasoning
                    raise TransientError("Another ChatGPT account has signed in.", retry_after=0) from None
                opened = await send(renewed)
            yield opened


class CodexBridge(PlanBridge):
    """The backend of OpenAI's Codex CLI, for a sign-in with that program's client id."""

    _dialect = CODEX
    _is_registered = False
    _models_path = f"/models?client_version={CLIENT_VERSION}"

    def _headers(self, credentials: ChatGptAccess, conversation_id: str = "") -> dict[str, str]:
        headers = {"originator": "pycoded", "ChatGPT-Account-Id": credentials.account_id, "session-id": conversation_id}
        return {name: value for name, value in headers.items() if value}
