"""Picks the bridge for a model, and loads only that one."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from pycoded.auth.logins import ChatGptLogin, KeyLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.bridges.background import in_daemon_thread
from pycoded.bridges.bridge import Bridge
from pycoded.models.model import OPENROUTER, Model, ModelInfo
from pycoded.models.table import table_models

if TYPE_CHECKING:
    from pycoded.bridges.codex import CodexBridge
    from pycoded.bridges.direct import DirectBridge

B = TypeVar("B", bound=Bridge)
OPENROUTER_URL = "https://openrouter.ai/api/v1"
CODEX_URL = "https://chatgpt.com/backend-api/codex"


class BridgeFactory:
    def __init__(self, auth: AuthManager) -> None:
        self._auth = auth

    async def create(self, model: Model) -> Bridge:
        """A bridge for any model of this one's provider. Raises LoginError if there is no login for it."""
        return await in_daemon_thread(lambda: self._build(model.provider))

    def is_subscription(self, provider: str) -> bool:
        return isinstance(self._auth.login(provider), ChatGptLogin)

    async def models(self, provider: str) -> list[ModelInfo]:
        """The provider's chat models. Listing them never loads LiteLLM."""
        login = self._auth.login(provider)
        if isinstance(login, ChatGptLogin):
            async with _closing(await in_daemon_thread(self._codex)) as codex:
                return await codex.models()
        if isinstance(login, KeyLogin) and provider != OPENROUTER:
            return list(await in_daemon_thread(lambda: table_models(provider)))
        async with _closing(await in_daemon_thread(lambda: _direct(login))) as direct:
            return await direct.models(provider)

    def _build(self, provider: str) -> Bridge:
        login = self._auth.login(provider)
        if isinstance(login, ChatGptLogin):
            return self._codex()
        if isinstance(login, ServerLogin) or provider == OPENROUTER:
            return _direct(login)
        from pycoded.bridges.litellm_bridge import LiteLLMBridge

        return LiteLLMBridge(login.key)

    def _codex(self) -> "CodexBridge":
        from pycoded.bridges.codex import CodexBridge

        return CodexBridge(os.environ.get("PYCODED_CODEX_BASE_URL") or CODEX_URL, self._auth.tokens())


def _direct(login: KeyLogin | ServerLogin) -> "DirectBridge":
    from pycoded.bridges.direct import DirectBridge

    if isinstance(login, ServerLogin):
        return DirectBridge(login.base_url, login.key)
    return DirectBridge(os.environ.get("OPENROUTER_API_BASE") or OPENROUTER_URL, login.key, openrouter=True)


@asynccontextmanager
async def _closing(bridge: B) -> AsyncIterator[B]:
    try:
        yield bridge
    finally:
        await bridge.close()
