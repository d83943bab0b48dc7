"""What a plugin is, and what it is given. Plugins import these from `pycoded.plugins`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from msgspec import Struct

from pycoded.agent.events import Level
from pycoded.agent.lifecycle import Awaited, Comment, CompactCause, EndCause, StartCause
from pycoded.agent.session import Session
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.extensions.commands import Command, CommandCatalog
from pycoded.tools.tool import Effect, Tool
from pycoded.workspace.project import Project

if TYPE_CHECKING:
    from pycoded.forms import Answer, Form

LIST_KEYS = ("up", "down", "tab", "escape")
HOOK_SECONDS = 60


class Overlay(Struct, frozen=True):
    """A list in a frame above the prompt. It scrolls to keep the selected row in view."""

    rows: Sequence[tuple[str, str]]  # a label and its description
    selected: int | None = None
    title: str = ""
    hint: str = ""
    during_turn: bool = False  # shown while a turn runs too, when `on_key` gets only LIST_KEYS


class Wanted(Struct, frozen=True):
    """A value to ask the user for: one of the choices, or with none a line of text."""

    title: str
    text: str = ""
    choices: Sequence[str] = ()
    is_secret: bool = False


class PromptText(Protocol):
    text: str
    cursor: int

    def replace(self, start: int, end: int, text: str) -> None: ...


class Ui(Struct, frozen=True):
    session: Session
    commands: CommandCatalog
    draft: Callable[[], PromptText]  # the text in the prompt; change it only from `on_key` or a command
    redraw: Callable[[], None]  # from any thread, when `overlay` would now give something else
    # Await it on the agent's loop with a title and a text. True is a typed yes, False "never", None "not now".
    ask_consent: Callable[[str, str], Awaitable[bool | None]]
    project: Project
    auth: AuthManager
    ask_value: Callable[[Wanted], Awaitable[str | None]]  # on the agent's loop too; None if the user backs out
    ask_form: Callable[["Form"], Awaitable["Answer"]]  # on the agent's loop too
    servers: Sequence[tuple[str, dict[str, Any]]] = ()  # the MCP servers that an editor names, with their entries


class PluginContext(Struct, frozen=True):
    root: Path
    notify: Callable[[str, Level], None]
    set_tools: Callable[[Iterable[Tool]], None]  # replaces all of this plugin's tools; from any thread
    ui: Ui | None  # None in a run without a screen


class Ran(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class Moment(Struct, frozen=True):
    """The first argument at each of the eight points."""

    conversation_id: str
    conversation_file: Path | None  # it exists only once something is saved
    mode: str
    run: Callable[[str], Awaitable[Ran]]  # a shell command, in the sandbox and with the rights of the mode


class FileEdit(NamedTuple):
    path: str  # from the root
    old: str | None  # the whole text; None for a new file
    new: str | None  # None for a deleted one


class Call(Struct, frozen=True):
    """A tool call, from the model or from one of its programs."""

    name: str
    arguments: dict[str, Any]
    effects: Effect
    paths: tuple[str, ...]  # as they were written
    command: str | None
    files: tuple[FileEdit, ...]  # what a file tool would change, or has changed


class Plugin:
    """Give a subclass a unique `name`, and override the hooks that it needs."""

    name: ClassVar[str] = ""
    hook_seconds: ClassVar[float] = HOOK_SECONDS  # for each call of `before_call` and the methods below it

    def __init__(self, context: PluginContext) -> None:
        self.context = context

    @property
    def ui(self) -> Ui:
        if self.context.ui is None:
            raise PycodedError("This run has no screen.")
        return self.context.ui

    def init_state(self) -> None:
        """Set the plugin's own attributes. Called once, before any other hook."""

    def commands(self) -> Iterable[Command]:
        return ()

    def tools(self) -> Iterable[Tool]:
        return ()

    def on_key(self, key: str) -> bool:
        """Return True to take a key, such as "ctrl+n", from the prompt."""
        return False

    def overlay(self) -> Overlay | None:
        """Asked after every key, so it must be quick."""
        return None

    async def start(self) -> None:
        """A task on the agent's loop. Nothing waits for it, and it is cancelled at the end."""

    async def ready(self) -> None:
        """Return once the plugin's tools are there. `-p` and `run` await this, as does an unknown `/server:prompt`."""

    async def close(self) -> None:
        """Awaited in the same task as `start`, when pycoded ends or the plugin is disabled."""

    async def before_call(self, moment: Moment, call: Call) -> Comment | None:
        """After the deny rules and before any question. It may veto, have the user asked, or replace the arguments."""
        return None

    async def after_call(self, moment: Moment, call: Call, result: Any) -> Comment | None:
        """After a call that did not fail; for a file tool, once its change is on disk."""
        return None

    async def before_message(self, moment: Moment, text: str) -> Comment | None:
        """A veto sends the user's message back to the prompt."""
        return None

    async def before_stop(self, moment: Moment, reply: str, has_continued: bool) -> Comment | None:
        """The model has replied with no call. A veto makes it go on."""
        return None

    async def before_compact(self, moment: Moment, cause: CompactCause, focus: str) -> Comment | None:
        """The text is added to the summary's focus, and a veto leaves the history as it is."""
        return None

    async def on_session_start(self, moment: Moment, cause: StartCause) -> Comment | None:
        """The next request waits for it, and has the text as a note."""
        return None

    async def on_session_end(self, moment: Moment, cause: EndCause) -> None:
        """It has little time, and at exit it comes before `close`."""

    async def on_waiting(self, moment: Moment, awaited: Awaited, text: str) -> None:
        """pycoded waits for the user. Nothing waits for this."""
