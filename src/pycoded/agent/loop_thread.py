"""A thread with an asyncio loop of its own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
CLOSE_SECONDS = 3


class LoopThread(threading.Thread):
    """Work may be handed in from any thread, even before `start`."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        super().__init__(target=self._loop.run_forever, name=name, daemon=True)

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(function, *arguments)

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self, clean_up: Callable[[], Awaitable[object]]) -> None:
        """Cancel every task, then clean up. Waits for both, up to a limit."""
        if self.ident is None:
            self.start()  # work that was queued must end in the usual way
        if self.is_alive():
            with suppress(TimeoutError):
                self.submit(_shut_down(clean_up)).result(CLOSE_SECONDS)
            self.call_soon(self._loop.stop)


async def _shut_down(clean_up: Callable[[], Awaitable[object]]) -> None:
    await _end_other_tasks()
    await clean_up()
    await asyncio.get_running_loop().shutdown_asyncgens()  # a cancel leaves some of a library's streams open
    await _end_other_tasks()


async def _end_other_tasks() -> None:
    await asyncio.sleep(0)  # lets work that is already queued become a task
    while others := asyncio.all_tasks() - {asyncio.current_task()}:  # one that ends may have started another
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
