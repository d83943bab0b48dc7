"""What one agent's calls pass through. The code that runs them is loaded while the model answers."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct, field

from pycoded.agent.calls.awaiting import Awaiting
from pycoded.agent.calls.new_errors import NewErrors
from pycoded.agent.events import Listener, Notice
from pycoded.agent.hooking import Hooks
from pycoded.agent.permissions.policy import MAX_CALLS, ExecutionPolicy
from pycoded.agent.workers import stop_if_cancelled
from pycoded.messages import Json, ToolCall
from pycoded.text.masking import Gate
from pycoded.tools.tool import Reach
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.calls.results import OpenCall
    from pycoded.agent.calls.runner import CallRunner
    from pycoded.agent.calls.showing import Takes

HEAD_START = 0.3  # seconds in which a request connects and leaves, but no model answers
_NEEDED_BY_CALLS = (
    "agent.calls.runner",
    "agent.permissions.access",
    "workspace.edit.patching",
    "workspace.search.grep",
)
OUT_OF_CALLS = Notice(f"Stopped after {MAX_CALLS} tool calls. Send a message to continue.", "warning")


class Delegate(Protocol):
    """A subagent that is ready to run."""

    only_reads: bool

    async def run(self, call: "OpenCall", cancelled: threading.Event, prompt: str) -> str: ...

    def stop(self) -> None:
        """It ends at once with what it has, or never starts. The turn is not cancelled."""


class CallPath(Struct, frozen=True):
    """The policy, workspace, gate and hooks that one agent's calls pass through. It outlives each CallRunner."""

    policy: ExecutionPolicy
    workspace: Workspace
    gate: Gate
    emit: Listener
    hooks: Hooks
    trusts_caller: bool = False  # the user's own code makes the calls, so only deny rules hold for external tools
    on_touch: Callable[[list[str]], None] = lambda paths: None  # gets the paths of each call that no rule denies
    has_new_instructions: Callable[[str], bool] = lambda path: False  # which the model has not seen yet
    one_worker: asyncio.Lock = field(default_factory=asyncio.Lock)  # the staged changes belong to one call at a time
    awaiting: Awaiting = field(default_factory=Awaiting)
    errors: NewErrors | None = None  # only where there is a model to tell
    subagent_for: Callable[[str], Awaitable[Delegate]] | None = None  # by its name

    def runner(self, calls: Sequence[ToolCall] = (), takes: "Takes | None" = None) -> "CallRunner":
        from pycoded.agent.calls.runner import CallRunner

        return CallRunner(self, calls, takes)

    async def call(self, name: str, arguments: Json) -> Any:
        """One call that no model made. Return the tool's own value, and raise what it raises."""
        from pycoded.agent.calls.results import OpenCall

        runner = self.runner()
        result = await runner.invoke(OpenCall(name), self.policy.find_tool(name, Reach.PROGRAM), arguments)
        stop_if_cancelled(runner.cancelled)
        return result


@contextmanager
def loading_for_calls() -> Iterator[None]:
    """Around the wait for a reply. It loads on the loop, since a thread could deadlock with a call's own imports."""
    loading = asyncio.get_running_loop().call_later(HEAD_START, _load)
    try:
        yield
    finally:
        loading.cancel()


def _load() -> None:
    with suppress(Exception):  # the call that needs it will report it
        for name in _NEEDED_BY_CALLS:
            import_module(f"pycoded.{name}")
