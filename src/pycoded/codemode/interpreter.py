"""Runs a model's Python programs, which can reach nothing but the tools that they are handed."""

import asyncio
from typing import TYPE_CHECKING, Any, NamedTuple

from pycoded.codemode.limits import DEFAULT_SECONDS, MAX_SOURCE_BYTES
from pycoded.codemode.source import tidy
from pycoded.errors import ProgramError
from pycoded.tools.tool import Toolbox

if TYPE_CHECKING:
    from pycoded.codemode.monty import WorkerPool


class ProgramResult(NamedTuple):
    result: Any  # JSON data
    logs: str


class Interpreter:
    """Costs nothing until it is first used. Belongs to one event loop."""

    def __init__(self) -> None:
        self._starting: asyncio.Future[WorkerPool] | None = None

    async def warm_up(self) -> None:
        await self._workers()

    async def check(self, code: str) -> str | None:
        """Return what is wrong with the program's size or syntax. None of it runs."""
        code = tidy(code)
        return _size_problem(code) or await (await self._workers()).check(code)

    async def run(self, code: str, toolbox: Toolbox, timeout: float = DEFAULT_SECONDS) -> ProgramResult:
        """Raises ProgramError if the program fails. What the toolbox raises passes through."""
        code = tidy(code)
        if problem := _size_problem(code):
            raise ProgramError(problem, {"logs": "", "note": "No tool ran."})
        return ProgramResult(*await (await self._workers()).run(code, toolbox, timeout))

    async def close(self) -> None:
        starting, self._starting = self._starting, None
        if starting:
            await asyncio.wait([starting])
            if not starting.exception():
                await starting.result().close()

    async def _workers(self) -> "WorkerPool":
        if self._starting is None:
            self._starting = asyncio.get_running_loop().run_in_executor(None, _start)
        return await asyncio.shield(self._starting)  # a cancel must not lose workers that are starting


def _start() -> "WorkerPool":
    from pycoded.codemode.monty import WorkerPool

    return WorkerPool()


def _size_problem(code: str) -> str | None:
    if (size := len(code.encode())) > MAX_SOURCE_BYTES:
        return f"The program is {size:,} bytes, and the limit is {MAX_SOURCE_BYTES:,}. Split it."
    return None
