"""Keeps images from a model that takes none, and a request within the providers' size limits."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

from msgspec import structs

from pycoded.bridges.bridge import Bridge, Request
from pycoded.messages import Delta, Message, UserMessage

MAX_REQUEST_IMAGE_BYTES = 14_000_000  # under 20 MB as base64
LEFT_OUT = "[The image is left out of this request.]"


class ImageFilter:
    """A bridge around another. History keeps its images, so a later model may see them again."""

    def __init__(self, bridge: Bridge, takes_images: Callable[[], Awaitable[bool]]) -> None:
        self._bridge = bridge
        self.takes_images = takes_images

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        if any(isinstance(message, UserMessage) and message.images for message in request.messages):
            room = MAX_REQUEST_IMAGE_BYTES if await self.takes_images() else 0
            request = replace(request, messages=_with_newest_images(request.messages, room))
        async with aclosing(self._bridge.stream(request)) as deltas:
            async for delta in deltas:
                yield delta

    async def close(self) -> None:
        await self._bridge.close()


async def takes_images(bridge: Bridge) -> bool:
    return isinstance(bridge, ImageFilter) and await bridge.takes_images()


def _with_newest_images(messages: Sequence[Message], room: int) -> list[Message]:
    kept = []
    for message in reversed(messages):
        if isinstance(message, UserMessage) and message.images:
            room -= sum(len(image.data) for image in message.images)
            if room < 0:
                message = structs.replace(message, text=message.text + LEFT_OUT, images=())
        kept.append(message)
    return kept[::-1]
