"""The model in use, its bridge, and what its provider says about it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from copy import copy

from msgspec.structs import replace

from pycoded.agent.requests.withholding import Fitter
from pycoded.bridges.bridge import Bridge, LoadsModels, Request
from pycoded.bridges.factory import BridgeFactory
from pycoded.errors import PycodedError
from pycoded.messages import Media
from pycoded.models.model import LOCAL, Model, ModelInfo
from pycoded.settings.config import UserConfig

ROOMY_WINDOW = 32_000  # tokens


class ActiveModel:
    def __init__(
        self,
        factory: BridgeFactory,
        model: Model,
        config: UserConfig,
        on_chosen: Callable[[Model], None] = lambda model: None,
    ) -> None:
        """`on_chosen` hears of each later model, a subagent's too."""
        self._on_chosen = on_chosen
        self.model = model
        self.effort: str | None = None
        self.infos: dict[Model, ModelInfo] = {}
        self._factory = factory
        self._config = config
        self._bridge: Bridge | None = None
        self._taken: set[tuple[Model, str]] = set()  # with a kind of media
        self._measured: dict[Model, int] = {}  # windows
        self._refused_cap: set[Model] = set()
        self._fitter = Fitter(self.takes)
        self._opening = asyncio.Lock()

    @property
    def window(self) -> int | None:
        """The config's, or else what is known of the model so far."""
        info = self.infos.get(self.model)
        return self._config.context_window(self.model) or (info.window if info else None)

    def another(self, model: Model) -> "ActiveModel":
        """For a subagent. It knows what this one knows, but a bridge serves one conversation."""
        self._on_chosen(model)
        other = copy(self)
        other.model, other.effort = model, self.effort if model == self.model else None
        other._bridge, other._fitter, other._opening = None, Fitter(other.takes), asyncio.Lock()
        return other

    def output_cap(self, ceiling: int | None) -> int | None:
        """Its own output limit, up to `ceiling`. No list is waited for: most models take the ceiling."""
        if not ceiling or self.model in self._refused_cap:
            return None
        info = self.infos.get(self.model)
        return min(info.max_output or ceiling, ceiling) if info else ceiling

    def drop_output_cap(self) -> None:
        self._refused_cap.add(self.model)

    async def bridge(self) -> Bridge:
        async with self._opening:
            if not self._bridge:
                self._match_info_to_login()
                self._bridge = await self._factory.create(self.model)
            return self._bridge

    async def warm(self) -> None:
        """A failure is left for a request to report."""
        with suppress(PycodedError):
            await (await self.bridge()).warm()

    async def listed(self) -> list[ModelInfo]:
        """Its provider's models, or none if they cannot be listed."""
        with suppress(PycodedError):
            return await self._factory.models(self.model.provider)
        return []

    async def takes(self, media: Media) -> bool:
        """A yes is remembered, so that a list that fails later cannot change what the history holds."""
        model = self.model
        if (model, media.kind) in self._taken:
            return True
        await self.bridge()  # so that a missing login is reported as that
        if is_taken := await self._factory.takes(model, media):
            self._taken.add((model, media.kind))
        return is_taken

    async def fit(self, request: Request) -> Request:
        """Leave out what was refused, and what this model cannot take. History keeps that, for a later model."""
        return replace(request, messages=await self._fitter.fit(request.messages))

    async def measure_window(self, seconds: float | None) -> str | None:
        """Ask a server that loads models what window it gave this one. Return a warning, once, if it is small."""
        model, window = self.model, None
        if model.provider != LOCAL or model in self._measured:
            return None
        if isinstance(bridge := await self.bridge(), LoadsModels):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    window = await bridge.loaded_window(model)
        if not window:
            return None
        self._measured[model] = window
        self._note_info(model, self.infos.get(model) or ModelInfo(model))
        if window >= ROOMY_WINDOW:
            return None
        return (
            f"Ollama gives {model.id} a window of only {window:,} tokens, and cuts a longer prompt silently. "
            "The conversation will be compacted often. To raise it, restart Ollama with "
            "OLLAMA_CONTEXT_LENGTH=64000, or set the context length in its app."
        )

    async def look_up(self, on_unlisted: Callable[[Model], None]) -> None:
        """Load the bridge, then the model's window and prices. A failure is left for a request to report."""
        model = self.model
        try:
            await self.bridge()
            info = await self._factory.info(model)
        except PycodedError:
            return
        if info:
            self._note_info(model, info)
            self._match_info_to_login()  # it may have changed while the list was loading
        else:
            on_unlisted(model)

    async def switch(self, model: Model) -> None:
        """The next request opens a new bridge, with the credentials as they are by then."""
        if model != self.model:
            self._on_chosen(model)
            self.model, self.effort = model, None
        self._measured.pop(model, None)
        self._match_info_to_login()
        async with self._opening:
            await self.close()

    def set_effort(self, effort: str | None) -> None:
        self.effort = effort

    async def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        if bridge:
            await bridge.close()

    def _note_info(self, model: Model, info: ModelInfo) -> None:
        self.infos[model] = replace(info, window=self._measured.get(model, info.window))

    def _match_info_to_login(self) -> None:
        """One id has a price by API key and none on a plan. Tokens may be counted before any list has loaded."""
        model, is_subscription = self.model, self._factory.is_subscription(self.model.provider)
        if self.infos.get(model, ModelInfo(model)).is_subscription != is_subscription:
            self.infos[model] = ModelInfo(model, is_subscription=is_subscription)
