"""One reply as it streams in, with its retries and its deadline, told as events."""

import asyncio
from contextlib import aclosing

from pycoded.agent.events import Listener, Retrying
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.bridges.bridge import Bridge, Request
from pycoded.bridges.failures import with_retries
from pycoded.errors import ProviderError
from pycoded.masking import encodable
from pycoded.messages import Completed, TextDelta


class ReplyStream:
    def __init__(self, emit: Listener, seconds: float | None = None) -> None:
        self._seconds = seconds
        self._emit = emit
        self._shown: list[str] = []

    @property
    def partial_text(self) -> str:
        return encodable("".join(self._shown))

    async def receive(self, model: ActiveModel, request: Request) -> Completed:
        bridge = await model.bridge()
        try:
            async with asyncio.timeout(self._seconds):
                sent = await model.fit_images(request)
                return await with_retries(lambda: self._stream(bridge, sent), self._on_retry)
        except TimeoutError:
            raise ProviderError(f"The request timed out: no complete reply within {self._seconds:g} s.") from None

    async def _stream(self, bridge: Bridge, request: Request) -> Completed:
        async with aclosing(bridge.stream(request)) as deltas:
            async for delta in deltas:
                if isinstance(delta, Completed):
                    return delta
                if isinstance(delta, TextDelta):
                    self._shown.append(delta.text)
                self._emit(delta)
        raise ProviderError("The reply ended without finishing.")

    def _on_retry(self, attempt: int, attempts: int, delay: float, reason: str) -> None:
        self._shown.clear()
        self._emit(Retrying(attempt, attempts, delay, reason))
