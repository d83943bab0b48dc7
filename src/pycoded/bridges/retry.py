"""The one retry rule."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from pycoded.bridges.bridge import Bridge, Request
from pycoded.errors import ProviderError, TransientError
from pycoded.messages import Delta

DELAYS = (2, 4)
LONGEST_DELAY = 30
ADVICE = "Wait a moment and send it again, or check the server and your quota."


async def stream_with_retries(
    bridge: Bridge,
    request: Request,
    on_retry: Callable[[int, int, float, str], None],
    delays: Sequence[float] = DELAYS,
) -> AsyncGenerator[Delta, None]:
    """Stream a reply, starting again after each transient failure.

    `on_retry(attempt, attempts, delay, reason)` comes before each wait and voids the deltas so far.
    It counts retries: 1 of 2, then 2 of 2.
    """
    for failures in range(len(delays) + 1):
        try:
            async with aclosing(bridge.stream(request)) as deltas:
                async for delta in deltas:
                    yield delta
            return
        except TransientError as error:
            if failures == len(delays):
                raise ProviderError(f"{error}\nGave up after {failures + 1} tries. {ADVICE}") from error
            delay = delays[failures] if error.retry_after is None else min(error.retry_after, LONGEST_DELAY)
            on_retry(failures + 1, len(delays), delay, str(error))
        await asyncio.sleep(delay)
