"""Turns wake-ups from any thread into frames: the first at once, later ones merged unless urgent."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable

FRAME_SECONDS = 0.05


class FramePacer:
    """Create it on the UI thread. It holds no timer while nothing changes."""

    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._next_frame = 0.0
        self._waiting: asyncio.TimerHandle | None = None

    def wake(self, is_urgent: bool) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, so there is no screen left
            self._loop.call_soon_threadsafe(self._schedule, is_urgent, context=self._context)

    def _schedule(self, is_urgent: bool) -> None:
        if is_urgent:
            self._next_frame = 0.0
        if self._waiting:
            self._waiting.cancel()
        self._waiting = self._loop.call_at(self._next_frame, self._frame)

    def _frame(self) -> None:
        self._waiting, self._next_frame = None, self._loop.time() + FRAME_SECONDS
        self._draw()
