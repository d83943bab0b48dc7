"""Code Mode from Python, with no model: call external tools, one by one or from a program."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from pycoded.codemode.interpreter import Interpreter
from pycoded.codemode.limits import OverBudgetError
from pycoded.codemode.prompt import descriptor, rank
from pycoded.errors import PycodedError, ToolError
from pycoded.external.declarations import Origin
from pycoded.external.unattended import connected, read_files
from pycoded.masking import mask
from pycoded.messages import Json
from pycoded.tools.tool import Tool

__all__ = ["CodeModeClient"]

SUGGESTED_TOOLS = 10
_Invoke = Callable[[Tool, Json], Awaitable[Any]]


class CodeModeClient:
    """Make one with `create`, and use it on one event loop. Nothing asks for approval."""

    def __init__(self) -> None:
        self._resources = AsyncExitStack()
        self._interpreter = Interpreter()
        self._tools: dict[str, tuple[Tool, _Invoke]] = {}
        self._secrets: set[str] = set()
        self._is_closed = False

    @classmethod
    async def create(
        cls, templates: Iterable[Json] = (), tools_file: str | Path | None = None, workspace: str | Path | None = None
    ) -> Self:
        """Connect to every source, or raise a PycodedError that names those that are broken.

        With a `workspace`, its file tools are added, and programs that sources start run there.
        """
        client = cls()
        try:
            folder = Path.cwd() if workspace is None else client._add_workspace(workspace)
            declared = read_files([tools_file] if tools_file else [], folder)
            declared.add_templates(templates, Origin("templates", folder))
            tools = await client._resources.enter_async_context(connected(declared, client._secrets.update))
        except BaseException as error:
            await client.close()
            if isinstance(error, PycodedError):
                raise PycodedError(mask(str(error), client._secrets)) from None
            raise
        client._tools |= {tool.name: (tool, _call_external) for tool in tools}
        return client

    @property
    def tools(self) -> list[Json]:
        """Each tool's name, description, inputs, outputs and tags."""
        return [descriptor(tool) for tool in self._all()]

    def search_tools(self, query: str, limit: int = 10) -> list[Json]:
        return [descriptor(tool) for tool in rank(self._all(), query)[:limit]]

    async def call_tool(self, name: str, arguments: Json | None = None) -> Any:
        """Return the tool's value, or the list of a stream's chunks. A failure raises ToolError."""
        self._check_open()
        if name not in self._tools:
            nearest = ", ".join(tool.name for tool in rank(self._all(), name)[:SUGGESTED_TOOLS]) or "none"
            raise ToolError(f"There is no tool named {name!r}. Similar: {nearest}.")
        tool, invoke = self._tools[name]
        try:
            return await invoke(tool, arguments or {})
        except (ToolError, OSError) as error:
            raise ToolError(mask(str(error), self._secrets)) from None

    async def call_tool_chain(self, code: str, timeout: float = 30, max_steps: int = 100_000) -> Json:
        """Run a program, and return its `result` and `logs`. A failure raises ProgramError.

        `timeout` includes the time spent in tools. A step is a tool call.
        """
        self._check_open()
        toolbox = _Toolbox(self._all(), self.call_tool, timeout, max_steps)
        return (await self._interpreter.run(code, toolbox, timeout))._asdict()

    async def close(self) -> None:
        """End every connection and child process."""
        self._is_closed = True
        await asyncio.gather(self._resources.aclose(), self._interpreter.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _all(self) -> list[Tool]:
        return [tool for tool, _ in self._tools.values()]

    def _check_open(self) -> None:
        if self._is_closed:
            raise PycodedError("The client is closed.")

    def _add_workspace(self, directory: str | Path) -> Path:
        from pycoded.agent.calls.review import OpenCall
        from pycoded.app.direct import direct_runner, workspace_root
        from pycoded.auth.manager import AuthManager
        from pycoded.config import UserConfig
        from pycoded.tools.programs import program_tools

        tools, one_at_a_time = program_tools(allow_shell=False), asyncio.Lock()
        runner, workspace = direct_runner(tools, workspace_root(directory), AuthManager(UserConfig()))
        self._resources.callback(workspace.project.close)
        for notice in workspace.project.notices:
            logging.getLogger("pycoded").warning("%s", notice)

        async def invoke(tool: Tool, arguments: Json) -> Any:
            async with one_at_a_time:
                runner.cancelled.clear()
                return await runner.invoke(OpenCall(tool.name), tool, arguments)

        self._tools |= {tool.name: (tool, invoke) for tool in tools}
        return workspace.root


async def _call_external(tool: Tool, arguments: Json) -> Any:
    return await tool.function(None, **tool.validate(arguments))


class _Toolbox:
    untimed_seconds = 0.0

    def __init__(
        self, tools: Sequence[Tool], call: Callable[[str, Json], Awaitable[Any]], seconds: float, max_steps: int
    ) -> None:
        self._tools = tools
        self._call = call
        self._end = asyncio.get_running_loop().time() + seconds
        self._max_steps = max_steps
        self._steps = 0

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def call(self, name: str, arguments: Json) -> Any:
        self._steps += 1
        if self._steps > self._max_steps:
            raise OverBudgetError(f"The program passed its limit of {self._max_steps:,} tool calls.")
        try:
            async with asyncio.timeout_at(self._end):
                return await self._call(name, arguments)
        except ToolError as error:
            return {"error": str(error)}
        except TimeoutError:
            raise OverBudgetError(f"The program passed its time limit while it waited for {name}.") from None

    def trace(self, name: str, arguments: Json, result: Any) -> None:
        """A client keeps no trace."""
