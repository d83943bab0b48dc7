"""The nine points at which other code may add to what the model is told, or stop what comes next.

`agent/hooking.py` calls them.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from pycoded.agent.events import Listener
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.rules import Rules
from pycoded.messages import Json, Message
from pycoded.tools.tool import Tool
from pycoded.workspace.edit.changes import FileChange
from pycoded.workspace.history.marks import ReviewMark
from pycoded.workspace.paths.skill_folders import SkillFolder
from pycoded.workspace.process.shell import CommandResult
from pycoded.workspace.workspace import Workspace

MAX_CONTINUATIONS = 8  # in one turn
SESSION_END_SECONDS = 1.5  # for all hooks together

Point = Literal[
    "before_call",
    "after_call",
    "before_message",
    "before_stop",
    "before_report",
    "before_compact",
    "on_session_start",
    "on_session_end",
    "on_waiting",
]
StartCause = Literal["startup", "resume", "clear", "compact"]
EndCause = Literal["clear", "resume", "exit"]
CompactCause = Literal["manual", "auto"]
Awaited = Literal["approval", "question", "message"]


class Comment(NamedTuple):
    text: str = ""  # for the model; but if a message or a compaction is vetoed, for the user
    is_veto: bool = False
    question: str = ""  # before a call: the user is asked whatever the mode and the rules, with this as the reason
    arguments: Json | None = None  # before a call: all of its arguments, in the tool's own terms, in their place
    ends_turn: bool = False  # no further call runs and no request leaves. The text tells the user why


class ToolUse(Struct, frozen=True):
    """A call from the model or from one of its programs."""

    id: str  # a program's calls all have the program's
    tool: Tool
    arguments: Json  # validated, with the defaults filled in
    # Await it for what a file tool does to each file, with the whole old and new content. A move is a deletion and
    # a creation. Before the call, this tries the tool out, and is empty if the tool would fail or would have to ask
    # (for a secret file, say); `tool.paths_in(arguments)` names the files then. After it, this is what was written.
    changes: Callable[[], Awaitable[Sequence[FileChange]]]


class Scene(Struct, frozen=True):
    """How things stand when a hook is called."""

    workspace: Workspace
    conversation_id: str
    conversation_file: Path | None  # it exists only once something is saved
    messages: Sequence[Message]
    mode: RuntimeMode
    emit: Listener  # for a Notice to the user
    rules: Rules
    joins_turn: bool  # true around a call and before stopping
    # Of a command whose review is yet to come. A hook's changes may build on its, and must then go back with them.
    open_review: ReviewMark | None = None
    subagent: str = ""  # the name of the one whose call or report this is
    is_awaited: bool = True  # or else the turn goes on while the hook's program runs

    async def run(
        self,
        arguments: Sequence[str],
        *,
        label: str,
        stdin: bytes = b"",
        timeout: float,
        env: Mapping[str, str] | None = None,
        readable: Sequence[str] = (),
        scripts: Sequence[SkillFolder] = (),
        is_outside: bool = False,
    ) -> CommandResult:
        """Run a program at the root, in the sandbox unless it `is_outside` or there is none.

        It has what the rules give every command, and may also read the `readable` real paths. In a mode that changes
        no files, the project is read-only to it and there is no network. If the scene `joins_turn`, what it changes
        is a step of the turn under `label`, with no review of its own, and the model is told; or, if nothing awaits
        it, it is watched as a job. Otherwise its changes count as the user's own work. A cancel ends the program and
        is raised. ToolError means that it could not start.

        `scripts` are shown as a skill is, without their secrets. A program that floods its output ends as "cancelled".
        """
        from pycoded.agent.hook_program import HookProgram

        return await HookProgram(self, arguments, label, stdin, timeout, env or {}, readable, scripts, is_outside).run()


class Hook:
    """Override the points that matter. Each is awaited on the agent's loop, and Esc cancels it.

    Hooks are called in order, and the first veto is the last word. A hook limits its own time, and names its own
    failures. No hook can approve anything. Wherever a Comment is returned, `ends_turn` holds.
    """

    is_own: ClassVar[bool] = False  # one of pycoded's checks: it comes first, and does not count as a continuation

    def wants(self, point: Point) -> bool:
        """Asked each time, so it must be quick. A point that no hook wants costs nothing."""
        return getattr(type(self), point) is not getattr(Hook, point)

    async def before_call(self, scene: Scene, use: ToolUse) -> Comment | None:
        """After the deny rules and before any question. A veto fails the call, which then does not run.

        Other text follows the call's result. New arguments are judged afresh, and later hooks see them.
        """
        return None

    async def after_call(self, scene: Scene, use: ToolUse, result: Any) -> Comment | None:
        """After a call that did not fail. The text follows its result, and a veto changes nothing.

        For a file tool this comes once the reply's changes are on disk, and never if its change was rejected.
        """
        return None

    async def before_message(self, scene: Scene, text: str) -> Comment | None:
        """Before a message enters history, a queued one too. The text follows it as a note.

        After a veto or a cancel, the message goes back to the prompt.
        """
        return None

    async def before_stop(self, scene: Scene, final_text: str, has_continued: bool) -> Comment | None:
        """The model has replied with no call. A veto makes it go on, MAX_CONTINUATIONS times at most.

        `has_continued` tells that a hook has done so in this turn already. A PycodedError fails the turn.
        """
        return None

    async def before_report(self, scene: Scene, final_text: str, has_continued: bool) -> Comment | None:
        """A subagent's `before_stop`."""
        return None

    async def before_compact(self, scene: Scene, cause: CompactCause, focus: str) -> Comment | None:
        """Before a summary is asked for. The text is added to `focus`, and a veto leaves the history as it is."""
        return None

    async def on_session_start(self, scene: Scene, cause: StartCause) -> Comment | None:
        """In the background: only the next request waits for it, and has the text as a note. A veto changes nothing."""
        return None

    async def on_session_end(self, scene: Scene, cause: EndCause) -> None:
        """The scene is of the conversation that is left. This is cancelled after SESSION_END_SECONDS."""

    async def on_waiting(self, scene: Scene, awaited: Awaited, text: str) -> None:
        """pycoded waits for the user, and `text` says for what. Nothing waits for this. Only with a screen."""
