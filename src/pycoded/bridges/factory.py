"""Picks the bridge for a model, and loads only that one."""

import asyncio
from contextlib import suppress
from typing import Protocol, cast

from msgspec import Struct, field

from pycoded.auth.logins import ChatGptLogin, KeyLogin, Login, RegisteredLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Bridge
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import LoginError, ProviderError, PycodedError
from pycoded.messages import Media
from pycoded.models.model import Model, ModelInfo, find
from pycoded.models.providers import CHATGPT_PLAN, CODEX, provider_named
from pycoded.models.table import completed, described, table_models

SLOW_LISTING = 3.0  # seconds after which the providers that have answered stop waiting for the rest


class _Lister(Protocol):
    async def models(self, provider: str) -> list[ModelInfo]: ...

    async def close(self) -> None: ...


class ModelListing(Struct):
    infos: list[ModelInfo] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one for each provider that is left out
    loading: list[asyncio.Task[list[ModelInfo]]] = field(default_factory=list)  # the slow ones among those


class BridgeFactory:
    def __init__(self, auth: AuthManager) -> None:
        self._auth = auth
        self._lists: dict[tuple[str, Login], asyncio.Task[list[ModelInfo]]] = {}

    async def create(self, model: Model) -> Bridge:
        """Raises LoginError if there is no login for the model's provider."""
        return await in_daemon_thread(lambda: self._build(model, self._auth.login(model.provider)))

    def is_subscription(self, provider: str) -> bool:
        return self._auth.is_subscription(provider)

    async def models(self, provider: str) -> list[ModelInfo]:
        """The provider's chat models. Listing them never loads LiteLLM."""
        return await asyncio.shield(self._listing(provider))

    async def info(self, model: Model) -> ModelInfo | None:
        """Its row in the list. A model that is not listed, such as an alias, may still be known to the price table."""
        if listed := find(await self.models(model.provider), model):
            return listed
        if _has_whole_list(model.provider, self._auth.login(model.provider)):
            return None
        info = await in_daemon_thread(lambda: described(model))
        return info if info.window else None

    async def all_models(self) -> ModelListing:
        """The models of every provider with a login. A slow provider is left out, and keeps loading for next time."""
        tasks = {provider: self._listing(provider) for provider in self._auth.providers()}
        if tasks and not (await asyncio.wait(tasks.values(), timeout=SLOW_LISTING))[0]:
            await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
        listing = ModelListing()
        for provider, task in tasks.items():
            if not task.done():
                listing.problems.append(f"{provider} has not listed its models yet.")
                listing.loading.append(task)
                continue
            try:
                listing.infos += task.result()
            except PycodedError as error:
                listing.problems.append(
                    f"Cannot list the models of {provider}. {error.advising(self._auth.how_to_log_in)}"
                )
        return listing

    async def takes(self, model: Model, media: Media) -> bool:
        """A ChatGPT plan's model that is too new for LiteLLM's table is assumed to take images and PDFs."""
        is_plan, info = self.is_subscription(model.provider), None
        with suppress(PycodedError):
            if is_plan:
                info = find(await in_daemon_thread(lambda: table_models(model.provider)), model)
            else:
                info = await self.info(model)
        return is_plan if info is None else info.takes_pdfs if media.is_pdf else info.takes_images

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
        if _has_whole_list(provider, login):
            return await self._live_list(provider, login)
        listed = []
        if provider_named(provider).bridge != "litellm":
            with suppress(ProviderError):  # a gateway may have no list
                listed = await self._live_list(provider, login)
        return await in_daemon_thread(lambda: completed(provider, listed))

    async def _live_list(self, provider: str, login: Login) -> list[ModelInfo]:
        model = Model(provider, provider_named(provider).default_model)
        bridge = cast(_Lister, await in_daemon_thread(lambda: self._build(model, login)))  # all but LiteLLM's list
        try:
            return await bridge.models(provider)
        finally:
            await bridge.close()

    def _build(self, model: Model, login: Login) -> Bridge:
        """A plan or a server brings its own bridge. For a key, the table of providers names it."""
        from pycoded.certificates import load_ahead

        if isinstance(login, ChatGptLogin):
            is_plan = isinstance(login, RegisteredLogin)
            load_ahead(url := (CHATGPT_PLAN if is_plan else CODEX).url())
            from pycoded.bridges.responses.chatgpt import CodexBridge, PlanBridge

            return (PlanBridge if is_plan else CodexBridge)(url, self._auth.tokens())
        if isinstance(login, ServerLogin):
            load_ahead(login.base_url)
            from pycoded.bridges.chat.bridge import ChatBridge

            return ChatBridge(login.base_url, login.key)
        provider = provider_named(model.provider)
        url, key = provider.address.url(), login.key if isinstance(login, KeyLogin) else ""
        if provider.needs_address and not url:
            raise LoginError(f"Set {provider.address.variables[0]} to the address of your {provider.title} server.")
        load_ahead(url)
        match provider.bridge:
            case "responses":
                from pycoded.bridges.responses.bridge import openai_bridge

                return openai_bridge(url, key, model)
            case "anthropic":
                from pycoded.bridges.anthropic.bridge import AnthropicBridge

                return AnthropicBridge(url, key)
            case "gemini":
                from pycoded.bridges.gemini.bridge import GeminiBridge

                return GeminiBridge(url, key)
            case "chat" | "openrouter":
                from pycoded.bridges.chat.bridge import ChatBridge

                return ChatBridge(url, key, openrouter=provider.bridge == "openrouter")
            case "litellm":
                from pycoded.bridges.litellm_bridge import LiteLLMBridge

                return LiteLLMBridge(key)


def _has_whole_list(provider: str, login: Login) -> bool:
    """The lists of a plan, a server and OpenRouter stand alone. The others are completed from the price table."""
    return isinstance(login, ChatGptLogin | ServerLogin) or provider_named(provider).bridge == "openrouter"
