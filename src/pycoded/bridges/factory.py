"""Picks the bridge for a model, and loads only that one."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from pycoded.auth.logins import ChatGptLogin, KeyLogin, Login, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Bridge
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import PycodedError
from pycoded.models.model import OPENROUTER, Model, ModelInfo, find
from pycoded.models.table import table_models

if TYPE_CHECKING:
    from pycoded.bridges.chat.bridge import ChatBridge
    from pycoded.bridges.responses.chatgpt import CodexBridge

B = TypeVar("B", bound=Bridge)
OPENROUTER_URL = "https://openrouter.ai/api/v1"
CODEX_URL = "https://chatgpt.com/backend-api/codex"
SLOW_LISTING = 3.0  # seconds after which the providers that have answered stop waiting for the rest


@dataclass
class ModelListing:
    infos: list[ModelInfo] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one for each provider that is left out


class BridgeFactory:
    def __init__(self, auth: AuthManager) -> None:
        self._auth = auth
        self._lists: dict[tuple[str, Login], asyncio.Task[list[ModelInfo]]] = {}

    async def create(self, model: Model) -> Bridge:
        """Raises LoginError if there is no login for the model's provider."""
        return await in_daemon_thread(lambda: self._build(model))

    def is_subscription(self, provider: str) -> bool:
        return self._auth.is_subscription(provider)

    async def models(self, provider: str) -> list[ModelInfo]:
        """The provider's chat models. Listing them never loads LiteLLM."""
        return await asyncio.shield(self._listing(provider))

    async def all_models(self) -> ModelListing:
        """The models of every provider with a login. A slow provider is left out, and keeps loading for next time."""
        tasks = {provider: self._listing(provider) for provider in self._auth.providers()}
        if tasks and not (await asyncio.wait(tasks.values(), timeout=SLOW_LISTING))[0]:
            await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
        listing = ModelListing()
        for provider, task in tasks.items():
            if not task.done():
                listing.problems.append(f"{provider} has not listed its models yet.")
                continue
            try:
                listing.infos += task.result()
            except PycodedError as error:
                listing.problems.append(f"Cannot list the models of {provider}. {error}")
        return listing

    async def takes_images(self, model: Model) -> bool:
        """A ChatGPT plan's model that is too new for LiteLLM's table is assumed to take images."""
        if self.is_subscription(model.provider):
            info = find(await in_daemon_thread(lambda: table_models(model.provider)), model)
            return info is None or info.takes_images
        try:
            info = find(await self.models(model.provider), model)
        except PycodedError:
            return False
        return info is not None and info.takes_images

    def _listing(self, provider: str) -> asyncio.Task[list[ModelInfo]]:
        """Fetch once for each login. A failed or empty list is fetched again, and ChatGPT's has its own cache."""
        login = self._auth.login(provider)
        key = (provider, login)

        def forget_unless_good(task: asyncio.Task[list[ModelInfo]]) -> None:
            if task.cancelled() or task.exception() or not task.result() or isinstance(login, ChatGptLogin):
                del self._lists[key]

        if key not in self._lists:
            self._lists[key] = asyncio.create_task(self._fetch(provider, login))
            self._lists[key].add_done_callback(forget_unless_good)
        return self._lists[key]

    async def _fetch(self, provider: str, login: Login) -> list[ModelInfo]:
        if isinstance(login, ChatGptLogin):
            async with _closing(await in_daemon_thread(self._codex)) as codex:
                return await codex.models()
        if isinstance(login, KeyLogin) and provider != OPENROUTER:
            return list(await in_daemon_thread(lambda: table_models(provider)))
        async with _closing(await in_daemon_thread(lambda: _chat(login))) as chat:
            return await chat.models(provider)

    def _build(self, model: Model) -> Bridge:
        provider = model.provider
        login = self._auth.login(provider)
        if isinstance(login, ChatGptLogin):
            return self._codex()
        if isinstance(login, ServerLogin) or provider == OPENROUTER:
            return _chat(login)
        if provider == "openai":
            from pycoded.bridges.responses.bridge import openai_bridge

            url = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or "https://api.openai.com/v1"
            return openai_bridge(url, login.key, model)
        from pycoded.bridges.litellm_bridge import LiteLLMBridge

        return LiteLLMBridge(login.key)

    def _codex(self) -> "CodexBridge":
        from pycoded.bridges.responses.chatgpt import CodexBridge

        return CodexBridge(os.environ.get("PYCODED_CODEX_BASE_URL") or CODEX_URL, self._auth.tokens())


def _chat(login: KeyLogin | ServerLogin) -> "ChatBridge":
    from pycoded.bridges.chat.bridge import ChatBridge

    if isinstance(login, ServerLogin):
        return ChatBridge(login.base_url, login.key)
    return ChatBridge(os.environ.get("OPENROUTER_API_BASE") or OPENROUTER_URL, login.key, openrouter=True)


@asynccontextmanager
async def _closing(bridge: B) -> AsyncIterator[B]:
    try:
        yield bridge
    finally:
        await bridge.close()
