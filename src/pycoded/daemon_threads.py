"""Slow loading, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_running: set[Future[Any]] = set()


def start_daemon(work: Callable[[], T]) -> Future[T]:
    """Run the work in a thread that the program can exit without waiting for."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()  # so that one waiter's cancel does not reach the others
    _running.add(outcome)
    outcome.add_done_callback(_running.discard)

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="pycoded-loader", daemon=True).start()
    return outcome


async def loading_done() -> None:
    """Wait for the work that is running now. Its failures are for those who started it."""
    await asyncio.gather(*map(asyncio.wrap_future, _running.copy()), return_exceptions=True)


async def in_daemon_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(start_daemon(work))
