"""The four points in a turn at which other code may add to what the model is told, or stop what comes next."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from pycoded.messages import Json
from pycoded.tools.tool import Tool
from pycoded.workspace.history.steps import RecordedStep
from pycoded.workspace.workspace import Workspace


class Comment(NamedTuple):
    text: str  # for the model
    is_veto: bool = False


class Hook:
    """Override the points that matter. Each is awaited on the agent's loop, for a program's calls too."""

    async def before_call(self, workspace: Workspace, tool: Tool, arguments: Json) -> Comment | None:
        """After the deny rules and before any question. A veto fails the call, which then does not run."""
        return None

    async def after_call(self, workspace: Workspace, tool: Tool, arguments: Json, result: Any) -> Comment | None:
        """A file tool's change is only staged by now. A veto puts an error in the result's place."""
        return None

    async def after_write(self, workspace: Workspace, step: RecordedStep) -> Comment | None:
        """File tools or a command have changed the disk. A veto stops the reply's later calls."""
        return None

    async def before_stop(self, workspace: Workspace, final_text: str) -> Comment | None:
        """The model has replied with no call. A veto makes it go on, and a PycodedError fails the turn."""
        return None


async def consult(hooks: Sequence[Hook], point: Callable[[Hook], Awaitable[Comment | None]]) -> Comment | None:
    """All the hooks' comments as one. The first veto is the last word."""
    texts = []
    for hook in hooks:
        if comment := await point(hook):
            texts.append(comment.text)
            if comment.is_veto:
                return Comment("\n".join(texts), is_veto=True)
    return Comment("\n".join(texts)) if texts else None
