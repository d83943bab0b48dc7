"""The model in use, its bridge, and what its provider says about it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from pycoded.bridges.bridge import Bridge, Request
from pycoded.bridges.factory import BridgeFactory
from pycoded.config import UserConfig
from pycoded.errors import PycodedError
from pycoded.messages import UserMessage
from pycoded.models.model import Model, ModelInfo, find

MAX_REQUEST_IMAGE_BYTES = 14_000_000  # under 20 MB as base64
LEFT_OUT = "[The image is left out of this request.]"


class ActiveModel:
    def __init__(self, factory: BridgeFactory, model: Model, config: UserConfig) -> None:
        self.model = model
        self.effort: str | None = None
        self.infos: dict[Model, ModelInfo] = {}
        self._factory = factory
        self._config = config
        self._bridge: Bridge | None = None
        self._opening = asyncio.Lock()

    @property
    def window(self) -> int | None:
        """The config's, or else what is known of the model so far."""
        info = self.infos.get(self.model)
        return self._config.context_window(self.model) or (info.window if info else None)

    async def bridge(self) -> Bridge:
        async with self._opening:
            if not self._bridge:
                self._match_info_to_login()
                self._bridge = await self._factory.create(self.model)
            return self._bridge

    async def takes_images(self) -> bool:
        await self.bridge()  # so that a missing login is reported as that
        return await self._factory.takes_images(self.model)

    async def fit_images(self, request: Request) -> Request:
        """Send only the newest images that the model can take. History keeps them all, for a later model."""
        if not any(isinstance(message, UserMessage) and message.media for message in request.messages):
            return request
        room = MAX_REQUEST_IMAGE_BYTES if await self.takes_images() else 0
        kept = []
        for message in reversed(request.messages):
            if isinstance(message, UserMessage) and message.media:
                room -= sum(len(image.data) for image in message.media)
                if room < 0:
                    message = structs.replace(message, text=message.text + LEFT_OUT, media=())
            kept.append(message)
        return replace(request, messages=kept[::-1])

    async def look_up(self, on_unlisted: Callable[[Model], None]) -> None:
        """Load the bridge, then the model's window and prices. A failure is left for a request to report."""
        model = self.model
        try:
            await self.bridge()
            listed = await self._factory.models(model.provider)
        except PycodedError:
            return
        if info := find(listed, model):
            self.infos[model] = info
            self._match_info_to_login()  # it may have changed while the list was loading
        else:
            on_unlisted(model)

    async def switch(self, model: Model) -> None:
        """The next request opens a new bridge, with the credentials as they are by then."""
        if model != self.model:
            self.model, self.effort = model, None
        self._match_info_to_login()
        async with self._opening:
            await self.close()

    def set_effort(self, effort: str | None) -> None:
        self.effort = effort

    async def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        if bridge:
            await bridge.close()

    def _match_info_to_login(self) -> None:
        """One id has a price by API key and none on a plan. Tokens may be counted before any list has loaded."""
        model, is_subscription = self.model, self._factory.is_subscription(self.model.provider)
        if self.infos.get(model, ModelInfo(model)).is_subscription != is_subscription:
            self.infos[model] = ModelInfo(model, is_subscription=is_subscription)
