"""Runs plugins, so that one that fails is named and disabled and harms nothing else."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from pycoded.agent.events import Level
from pycoded.agent.lifecycle import Hook
from pycoded.errors import PycodedError, ToolError
from pycoded.extensions.commands import Command, CommandSource, check_name
from pycoded.extensions.installed import are_turned_off, installed_plugins
from pycoded.extensions.plugin import Overlay, Plugin, PluginContext, Ui
from pycoded.extensions.plugin_hooks import FailedGuard, PluginHook
from pycoded.tools.registry import Registry
from pycoded.tools.tool import Tool

MAX_ERROR_LENGTH = 500


def check_plugin(candidate: object) -> type[Plugin]:
    if not (isinstance(candidate, type) and issubclass(candidate, Plugin)):
        raise TypeError(f"{candidate!r} is not a subclass of Plugin")
    if not (isinstance(candidate.name, str) and candidate.name):
        raise TypeError(f"{candidate.__name__} has no name")
    return candidate


class _LoadedPlugin(Struct):
    plugin: Plugin
    hook: Hook
    commands: list[Command] = field(default_factory=list)
    task: Future[None] | None = None


class PluginHost:
    """Each plugin lives in a task that `spawn` starts on the agent's loop. Cancelling the task closes the plugin."""

    def __init__(
        self,
        root: Path,
        registry: Registry,
        notify: Callable[[str, Level], None],
        spawn: Callable[[Coroutine[Any, Any, None]], Future[None]],
        ui: Ui | None = None,
        is_wanted: Callable[[type[Plugin]], object] = lambda kind: True,
    ) -> None:
        self._is_wanted = is_wanted
        self._ui = ui
        self._root = root
        self._registry = registry
        self._notify = notify
        self._spawn = spawn
        self._kinds: dict[str, type[Plugin]] = {}
        self._running: dict[str, _LoadedPlugin] = {}
        self._disabled: set[str] = set()
        self._failed_guards: list[Hook] = []
        self._lock = threading.RLock()

    def load(self, registered: Iterable[type[Plugin]]) -> None:
        for kind in registered:
            self._add(kind)
        if not are_turned_off():
            self._add_installed()

    def _add(self, candidate: object) -> None:
        kind = check_plugin(candidate)
        if (known := self._kinds.get(name := kind.name)) is kind or not self._is_wanted(kind):
            return
        if known:
            self._notify(f"{kind.__module__}.{kind.__name__} is not loaded: the plugin name {name} is taken.", "error")
            return
        self._kinds[name] = kind
        with self._guard(name, "setting up"):
            plugin = kind(PluginContext(self._root, self._notify, partial(self._set_tools, name), self._ui))
            plugin.init_state()
            hook = PluginHook(plugin, partial(self._guard, name))
            running = _LoadedPlugin(plugin, hook, [self._guarded_command(name, each) for each in plugin.commands()])
            if tools := list(plugin.tools()):
                self._set_tools(name, tools)
            with self._lock:
                self._running = self._running | {name: running}
                self._publish_commands()
                running.task = self._spawn(self._live(name, plugin))

    def _add_installed(self) -> None:
        with self._guard("discovery", "reading installed packages"):
            for entry in installed_plugins():
                with self._guard(f"{entry.name} ({entry.value})", "loading"):
                    self._add(entry.load())

    @property
    def may_take_any_key(self) -> bool:
        """Which keys a plugin takes shows only when they are pressed, unless its `on_key` is one of pycoded's."""
        return any(not type(each.plugin).on_key.__module__.startswith("pycoded.") for each in self._running.values())

    def hooks(self) -> list[Hook]:
        return [*(each.hook for each in self._running.values()), *self._failed_guards]

    async def ready(self) -> None:
        for name, running in self._running.items():
            with self._guard(name, "ready"):
                await running.plugin.ready()

    def take_key(self, key: str) -> bool:
        for name, running in self._running.items():
            with self._guard(name, "on_key"):
                if running.plugin.on_key(key):
                    return True
        return False

    def show_overlays(self, show: Callable[[Overlay], None]) -> None:
        """`show` runs inside the guard, so that a malformed overlay disables its plugin and not the screen."""
        for name, running in self._running.items():
            with self._guard(name, "overlay"):
                if overlay := running.plugin.overlay():
                    show(overlay)

    async def _live(self, name: str, plugin: Plugin) -> None:
        try:
            with self._guard(name, "start"):
                await plugin.start()
                await asyncio.Event().wait()
        finally:
            with self._guard(name, "close"):
                await plugin.close()

    def _set_tools(self, name: str, tools: Iterable[Tool]) -> None:
        guarded = [self._guarded_tool(name, each) for each in tools]
        with self._lock:
            taken = [] if name in self._disabled else self._registry.replace(name, guarded)
        if taken:
            self._notify(f"Plugin {name} cannot add {', '.join(taken)}: another tool has that name.", "warning")

    def _guarded_command(self, name: str, command: Command) -> Command:
        check_name(command.name)
        if not (isinstance(command.description, str) and isinstance(command.usage, str)):
            raise TypeError(f"the description and usage of {command.name} must be text")

        guard = partial(self._guard, name, command.name, expected=(PycodedError,))

        async def finish(rest: Coroutine[Any, Any, object]) -> None:
            with guard():
                await rest

        def handle(arguments: str) -> Coroutine[Any, Any, None] | None:
            with guard():
                if inspect.iscoroutine(rest := command.handler(arguments)):
                    return finish(rest)
            return None

        return replace(command, handler=handle)

    def _guarded_tool(self, name: str, tool: Tool) -> Tool:
        guard = partial(self._guard, name, tool.name, expected=(PycodedError, OSError))
        failure = f"{tool.name} failed, and its plugin is now disabled."

        def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(function)
            def call(*positional: Any, **keywords: Any) -> Any:
                with guard():
                    return function(*positional, **keywords)
                raise ToolError(failure)

            @wraps(function)
            async def call_async(*positional: Any, **keywords: Any) -> Any:
                with guard():
                    return await function(*positional, **keywords)
                raise ToolError(failure)

            return call_async if inspect.iscoroutinefunction(function) else call

        result = replace(tool, function=guarded(tool.function), preview=tool.preview and guarded(tool.preview))
        _ = result.schema  # a parameter that has no schema must fail now, and not in every request
        return result

    @contextmanager
    def _guard(self, name: str, place: str, expected: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except (Exception, SystemExit) as error:
            self._disable(name)
            cause = f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH]
            self._notify(f"Plugin {name} failed in {place} and is disabled. {cause}", "error")

    def _disable(self, name: str) -> None:
        with self._lock:
            running = self._running.get(name)
            kind = self._kinds.get(name)  # one that failed while it was set up has never been running
            if kind and name not in self._disabled and kind.before_call is not Plugin.before_call:
                self._failed_guards.append(FailedGuard(name))
            self._disabled.add(name)
            # A new dict, since another thread may be going through the old one.
            self._running = {other: each for other, each in self._running.items() if other != name}
            self._registry.replace(name, ())
            self._publish_commands()
        if running and running.task:
            running.task.cancel()

    def _publish_commands(self) -> None:
        if self._ui:
            self._ui.commands.replace(
                CommandSource.PLUGIN, [each for one in self._running.values() for each in one.commands]
            )
