"""Makes a plugin's methods for the eight points a Hook, in simple types and within a time limit."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial
from typing import Any, get_args

from pycoded.agent.events import Notice
from pycoded.agent.lifecycle import Awaited, Comment, CompactCause, EndCause, Hook, Point, Scene, StartCause, ToolUse
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import PycodedError, ToolError
from pycoded.extensions.plugin import Call, FileEdit, Moment, Plugin, Ran
from pycoded.workspace.edit.changes import Node
from pycoded.workspace.process.output import KEPT_BYTES

Guard = Callable[[str], AbstractContextManager[None]]  # given the place; it names the plugin and disables it


class FailedGuard(Hook):
    """Stands in for a disabled plugin that checked calls, so that its failure lets none through."""

    def __init__(self, name: str) -> None:
        self._name = name

    async def before_call(self, scene: Scene, use: ToolUse) -> Comment | None:
        return _unchecked(self._name, "before_call")


def _unchecked(name: str, point: Point) -> Comment | None:
    """What a failure at this point means."""
    if point == "before_call":
        return Comment(question=f"Plugin {name} has failed, and could not check this call.")
    if point == "before_message":
        return Comment(f"Plugin {name} could not check it.", is_veto=True)
    return None


def points_of(kind: type[Plugin]) -> set[Point]:
    """Those at which it takes part in a turn."""
    offered = (each for each in get_args(Point) if hasattr(Plugin, each))
    return {each for each in offered if getattr(kind, each) is not getattr(Plugin, each)}


class PluginHook(Hook):
    def __init__(self, plugin: Plugin, guard: Guard) -> None:
        self._plugin = plugin
        self._guard = guard
        self._points = points_of(type(plugin))

    def wants(self, point: Point) -> bool:
        return point in self._points

    async def before_call(self, scene: Scene, use: ToolUse) -> Comment | None:
        return await self._ask("before_call", scene, await _call_of(use))

    async def after_call(self, scene: Scene, use: ToolUse, result: Any) -> Comment | None:
        return await self._ask("after_call", scene, await _call_of(use), deepcopy(result))

    async def before_message(self, scene: Scene, text: str) -> Comment | None:
        return await self._ask("before_message", scene, str(text))

    async def before_stop(self, scene: Scene, final_text: str, has_continued: bool) -> Comment | None:
        return await self._ask("before_stop", scene, final_text, has_continued)

    async def before_compact(self, scene: Scene, cause: CompactCause, focus: str) -> Comment | None:
        return await self._ask("before_compact", scene, cause, focus)

    async def on_session_start(self, scene: Scene, cause: StartCause) -> Comment | None:
        return await self._ask("on_session_start", scene, cause)

    async def on_session_end(self, scene: Scene, cause: EndCause) -> None:
        await self._ask("on_session_end", scene, cause)

    async def on_waiting(self, scene: Scene, awaited: Awaited, text: str) -> None:
        await self._ask("on_waiting", scene, awaited, text)

    async def _ask(self, point: Point, scene: Scene, *arguments: object) -> Comment | None:
        plugin = self._plugin
        moment = Moment(scene.conversation_id, scene.conversation_file, str(scene.mode), partial(self._run, scene))
        call = partial(getattr(plugin, point), moment, *arguments)
        with self._guard(point):
            try:
                async with asyncio.timeout(plugin.hook_seconds) as limit:
                    return _checked(await (call() if inspect.iscoroutinefunction(call) else in_daemon_thread(call)))
            except PycodedError as error:
                scene.emit(Notice(f"Plugin {plugin.name}, in {point}: {error}", "warning"))
            except TimeoutError:
                if limit.expired():
                    raise TimeoutError(f"it took over {plugin.hook_seconds:g} s") from None
                raise
        return _unchecked(plugin.name, point)

    async def _run(self, scene: Scene, command: str) -> Ran:
        if not command.strip():
            raise ToolError("The command is empty.")
        arguments = [scene.workspace.project.shell.program, "-c", command]
        result = await scene.run(arguments, label=command, timeout=self._plugin.hook_seconds)
        return Ran(result.exit_code, *(each.text(2 * KEPT_BYTES, "") for each in (result.stdout, result.stderr)))


async def _call_of(use: ToolUse) -> Call:
    """The arguments are a copy: changed in place, they would escape the rules."""
    tool, arguments = use.tool, use.arguments
    changes = (FileEdit(each.path, _text_of(each.before), _text_of(each.after)) for each in await use.changes())
    files = tuple(each for each in changes if (each.old, each.new) != (None, None))
    paths, command = tuple(tool.paths_in(arguments)), tool.command_in(arguments)
    return Call(tool.name, deepcopy(arguments), tool.effects, paths, command, files)


def _text_of(node: Node | None) -> str | None:
    return node.content.decode(errors="replace") if node and node.kind == "file" else None


def _checked(answer: object) -> Comment | None:
    if answer is None:
        return None
    if not isinstance(answer, Comment):
        raise TypeError(f"it returned a {type(answer).__name__}, and not a Comment or None")
    texts = isinstance(answer.text, str) and isinstance(answer.question, str)
    if not (texts and isinstance(answer.arguments, dict | None)):
        raise TypeError("a Comment's text and question must be text, and its arguments a dict")
    return answer._replace(arguments=deepcopy(answer.arguments))
