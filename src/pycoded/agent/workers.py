"""Runs blocking work off the agent's loop."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def in_worker(work: Callable[[], T], cancelled: threading.Event) -> T:
    """On a cancel, set `cancelled` and wait for the work's own result, so that nothing runs on unseen.

    The cancel stays pending: `stop_if_cancelled` raises it once that result is recorded.
    """
    future = asyncio.get_running_loop().run_in_executor(None, work)
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            cancelled.set()
    return future.result()


def stop_if_cancelled(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise asyncio.CancelledError
