"""Runs the plugins that take part in a turn, for `pycoded run`. It has no use for their commands, keys or tools."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pycoded.agent.events import Level
from pycoded.agent.lifecycle import SESSION_END_SECONDS, Hook
from pycoded.extensions.plugin_hooks import points_of
from pycoded.extensions.plugin_host import PluginHost
from pycoded.plugins import REGISTERED
from pycoded.tools.registry import Registry


@asynccontextmanager
async def hooks_of_plugins(root: Path, notify: Callable[[str, Level], None]) -> AsyncIterator[Callable[[], list[Hook]]]:
    loop, lives = asyncio.get_running_loop(), list[asyncio.Task[None]]()

    def spawn(work: Coroutine[Any, Any, None]) -> Future[None]:
        lives.append(task := loop.create_task(work))
        handle: Future[None] = Future()
        handle.add_done_callback(lambda _: loop.call_soon_threadsafe(task.cancel))
        return handle

    host = PluginHost(root, Registry(), notify, spawn, is_wanted=points_of)
    try:
        host.load(REGISTERED)
        await asyncio.sleep(0)  # so that each has begun its `start`
        await host.ready()
        yield host.hooks
    finally:
        for task in lives:
            task.cancel()
        if lives:
            await asyncio.wait(lives, timeout=SESSION_END_SECONDS)
