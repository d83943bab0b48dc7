"""Runs programs in Monty's worker processes. Importing this is slow: `Interpreter` does it off the loop."""

import asyncio
import signal
import sys
import threading
from contextlib import suppress
from importlib.metadata import files
from traceback import walk_stack
from types import FrameType
from typing import Any

import pydantic_monty as monty

from pycoded.codemode.generators import EagerGeneratorError
from pycoded.codemode.limits import DEFAULT_SECONDS, Budget
from pycoded.codemode.module import CodemodeModule
from pycoded.codemode.program import Program
from pycoded.codemode.values import BadValueError, as_json
from pycoded.errors import OverBudgetError, ProgramError, ToolError
from pycoded.tools.tool import Toolbox

NOTE = "Calls that finished may have taken effect: check the files before you retry."
NO_EFFECT = "The program called no tool, so no file was read or changed."

_LEAVING_SECONDS = 0.5  # another library's thread may stay in Python for good


class WorkerPool:
    """Workers get an empty environment, and end when their pipe to this process closes."""

    def __init__(self) -> None:
        """Blocks, and needs a thread with no running loop."""
        self._checked: Program | None = None
        self._others = _native_calls()  # another library's, which `close` need not wait for
        # Monty's threads, and so every worker that they ever start, inherit this mask:
        # the terminal's Ctrl+C is for pycoded alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._pool = asyncio.run(_start_pool())
        except (OSError, RuntimeError, monty.MontyError) as error:
            raise ToolError(f"The interpreter could not start: {error}") from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    async def check(self, code: str) -> str | None:
        """A program that passes stays compiled, since it is the next to run."""
        await self._hold(None)
        program = Program(self._pool, code, DEFAULT_SECONDS)
        try:
            await program.compile()
        except (monty.MontyError, EagerGeneratorError) as error:
            return program.explain(error)
        await self._hold(program)
        return None

    async def run(self, code: str, toolbox: Toolbox, timeout: float) -> tuple[Any, str]:
        budget, module = Budget(toolbox, timeout), CodemodeModule(toolbox)
        if (program := self._checked) and (program.code, program.timeout) == (code, timeout):
            self._checked = None
        else:
            await self._hold(None)
            program = Program(self._pool, code, timeout)
        try:
            output = await program.run(module, toolbox, budget)
            if output is None and not budget.logs and not module.has_called_a_tool:
                return None, NO_EFFECT
            return as_json(output), budget.logs
        except (monty.MontyError, EagerGeneratorError) as error:
            problem = program.explain(error)
        except OverBudgetError as error:
            problem = str(error)
        except BadValueError as error:
            problem = f"The program finished, but its result {error}. Return less."
        raise ProgramError(problem, {"logs": budget.logs, "note": NOTE if module.has_called_a_tool else "No tool ran."})

    async def close(self) -> None:
        await self._hold(None)
        await self._pool.__aexit__(None, None, None)
        # Monty's thread is still in the call that woke us. If Python exits before it has left, the process aborts.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVING_SECONDS):
                while _native_calls() - self._others:
                    await asyncio.sleep(0.001)

    async def _hold(self, program: Program | None) -> None:
        """At most one waits, as each keeps a worker from others."""
        earlier, self._checked = self._checked, program
        if earlier:
            await earlier.close()


def _native_calls() -> set[FrameType]:
    """The outermost frame of each thread that is in Python, but was not started by `threading`."""
    known = {thread.ident for thread in threading.enumerate()}
    return {[*walk_stack(frame)][-1][0] for ident, frame in sys._current_frames().items() if ident not in known}


async def _start_pool() -> monty.AsyncMonty:
    """The binary is named outright, because Monty's own search also trusts MONTY_BIN and PATH."""
    for file in files("pydantic-monty-runtime") or ():
        if file.name == "monty":
            return await monty.AsyncMonty(binary_path=str(file.locate())).__aenter__()
    raise FileNotFoundError("its program is missing. Reinstall pydantic-monty.")
