"""Slow loading, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def start_daemon(work: Callable[[], T]) -> Future[T]:
    """Run the work in a thread that the program can exit without waiting for."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()  # so that one waiter's cancel does not reach the others

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="pycoded-loader", daemon=True).start()
    return outcome


async def in_daemon_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(start_daemon(work))
