"""Picks the bridge for a model, and loads only that one."""

import os
from typing import Protocol

from pycoded.auth.logins import KeyLogin, Login, ServerLogin
from pycoded.bridges.background import in_daemon_thread
from pycoded.bridges.bridge import Bridge
from pycoded.models.model import OPENROUTER, Model, ModelInfo
from pycoded.models.table import table_models

OPENROUTER_URL = "https://openrouter.ai/api/v1"


class Logins(Protocol):
    def login(self, provider: str) -> Login: ...


class BridgeFactory:
    def __init__(self, auth: Logins) -> None:
        self._auth = auth

    async def create(self, model: Model) -> Bridge:
        """A bridge for any model of this one's provider. Raises LoginError if there is no login for it."""
        return await in_daemon_thread(lambda: self._build(model.provider))

    async def models(self, provider: str) -> list[ModelInfo]:
        """The provider's chat models. Listing them never loads LiteLLM."""
        if isinstance(self._auth.login(provider), KeyLogin) and provider != OPENROUTER:
            return list(await in_daemon_thread(lambda: table_models(provider)))
        bridge = await self.create(Model(provider, ""))
        try:
            return await bridge.models(provider)
        finally:
            await bridge.close()

    def _build(self, provider: str) -> Bridge:
        login = self._auth.login(provider)
        if isinstance(login, ServerLogin):
            return _direct(login.base_url, login.key, openrouter=False)
        if provider == OPENROUTER:
            return _direct(os.environ.get("OPENROUTER_API_BASE") or OPENROUTER_URL, login.key, openrouter=True)
        from pycoded.bridges.litellm_bridge import LiteLLMBridge

        return LiteLLMBridge(login.key)


def _direct(base_url: str, key: str | None, *, openrouter: bool) -> Bridge:
    from pycoded.bridges.direct import DirectBridge

    return DirectBridge(base_url, key, openrouter)
