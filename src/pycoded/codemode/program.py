"""One program, in a session of its own with one of Monty's workers."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

import pydantic_monty as monty

from pycoded.codemode import library
from pycoded.codemode.advice import explain
from pycoded.codemode.generators import PRELUDE, EagerGeneratorError, stopping_early
from pycoded.codemode.limits import MAX_HOST_CALLS, MAX_MEMORY_BYTES, Budget
from pycoded.codemode.module import FUNCTIONS, CodemodeModule, MisuseError
from pycoded.codemode.prompt import interfaces_text
from pycoded.codemode.source import returning_last_value
from pycoded.patterns import regex
from pycoded.tools.tool import PROGRAM_MODULE, PROGRAM_PREFIX, Toolbox

_NAMES_WORKSPACE = regex(rf"""(?<!["'])\b{PROGRAM_MODULE}\b""")  # as a variable, not in a quoted tool name


class Program:
    """A first line of ours imports our modules, which the worker must ask for. So `compile` stops there, before any
    of the model's code. After that, either `run` or `close` frees the worker."""

    def __init__(self, pool: monty.AsyncMonty, code: str, timeout: float) -> None:
        self.code, self.timeout = code, timeout
        self._pool = pool
        self._names_workspace = bool(_NAMES_WORKSPACE.search(code))
        self._imports = ["codemode", *[PROGRAM_MODULE] * self._names_workspace]
        self._preamble = f"import {', '.join(self._imports)}\n"
        # Monty reads this only when it is asked for a module, so ours can be added once there is a toolbox.
        self._modules = {name: monty.ExternalModule(parts) for name, parts in library.modules_named_in(code).items()}
        self._session = AsyncExitStack()
        self._state: Any = None  # what the worker waits for
        self._budget: Budget | None = None

    async def compile(self) -> None:
        refusal = None
        try:
            rewritten = stopping_early(self.code)
        except EagerGeneratorError as error:  # a syntax error, if there is one, is reported instead
            refusal, rewritten = error, self.code
        self._preamble += "" if rewritten == self.code else PRELUDE
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": self.timeout + 1,  # ends a busy worker even if this process is killed
            "max_memory": MAX_MEMORY_BYTES,
            "max_suspensions": MAX_HOST_CALLS + len(self._imports) + len(self._modules),
        }
        async with AsyncExitStack() as on_failure:
            checkout = self._pool.checkout(limits=limits, external_modules=self._modules)
            session = await on_failure.enter_async_context(checkout)
            source = self._preamble + returning_last_value(rewritten)
            self._state = await session.feed_start(source, print_callback=self._print)
            if refusal:
                raise refusal
            self._session.push_async_exit(on_failure.pop_all())

    async def run(self, module: CodemodeModule, toolbox: Toolbox, budget: Budget) -> Any:
        async with self._session:
            if self._state is None:
                await budget.spend(self.compile)
            self._budget = budget
            self._add_modules(module, toolbox)
            return await _drive(self._state, module, budget)

    async def close(self) -> None:
        await self._session.aclose()

    def explain(self, error: monty.MontyError | EagerGeneratorError) -> str:
        if isinstance(error, EagerGeneratorError):
            return explain(str(error), self.code, error.line)
        if not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
            return f"The interpreter stopped: {error}"
        lines = (frame.line - self._preamble.count("\n") for frame in reversed(error.traceback()))
        return explain(error.display("type-msg"), self.code, next((line for line in lines if line > 0), None))

    def _add_modules(self, module: CodemodeModule, toolbox: Toolbox) -> None:
        """`interfaces` and `workspace` cost more the more tools there are, so each is left out unless named."""
        attributes = {name: getattr(module, name) for name in FUNCTIONS}
        if "interfaces" in self.code:
            attributes["interfaces"] = interfaces_text(toolbox.tools())
        self._modules["codemode"] = monty.ExternalModule(attributes)
        if self._names_workspace:
            tools = dict.fromkeys(module.workspace_tools, module.call_by_signature)
            self._modules[PROGRAM_MODULE] = monty.ExternalModule(tools)

    def _print(self, stream: str, text: str) -> None:
        assert self._budget
        self._budget.print(stream, text)


async def _drive(state: Any, module: CodemodeModule, budget: Budget) -> Any:
    """A tool call is never cut short by the deadline: tools bound their own time, and a cancel would end the turn."""
    while not isinstance(state, monty.MontyComplete):
        function = getattr(state, "function_name", "")
        if function.startswith(("codemode.", PROGRAM_PREFIX)) or function in library.FUNCTIONS:
            answer: monty.ExternalResult
            try:
                if function in library.FUNCTIONS:
                    value = library.answer(function, state.args, state.kwargs)
                else:
                    value = await module.answer(function.removeprefix("codemode."), state.args, state.kwargs)
                answer = {"return_value": value}
            except MisuseError as error:
                answer = {"exc_type": "ValueError", "message": str(error)}
            state = await budget.spend(state.resume, answer)
        elif function == "system.sleep":
            await budget.spend(asyncio.sleep, *state.args)
            state = await budget.spend(state.resume, {"return_value": None})
        else:  # an import, an unknown name, or a request to the system, which Monty refuses
            state = await budget.spend(state.resume_auto)
    return state.output
