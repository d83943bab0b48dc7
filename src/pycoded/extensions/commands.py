"""Slash commands: what one is, and how input reaches it."""

import asyncio
import re
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from enum import IntEnum
from typing import Any

from msgspec import Struct

from pycoded.agent.events import Level, Outcome
from pycoded.agent.input.mentions import Typed
from pycoded.errors import PycodedError
from pycoded.patterns import regex

_INVOCATION = regex(r"\s*(/\S*)(?:\s+(.*))?", re.DOTALL)
_PROMPT_NAME = regex(r"/(?:mcp__|[\w-]+:)[\w.:-]+")  # the form of an MCP server's prompt


class UsageError(PycodedError):
    """Raised by a handler for arguments that it does not take."""


class Command(Struct, frozen=True):
    name: str  # with its slash
    description: str
    # Given the text after the name. One that is not finished when it returns gives back the future of its end,
    # or a coroutine, which is run on the agent's loop.
    handler: Callable[[str], Future[Any] | Awaitable[None] | None]
    usage: str = ""
    during_turn: bool = False  # whether it is safe while the model works
    hint: str = ""  # what to type after the name, shown in completion
    other_name: str = ""  # of a server's prompt or a skill's folder, which works too but is not listed
    needs_screen: bool = False  # it uses the terminal, or swaps the conversation, which an editor does for itself

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def synopsis(self) -> str:
        return self.usage or self.name


def check_name(name: str) -> None:
    if not (re.fullmatch(r"/\S+", name) and name.isprintable()):
        raise ValueError(f"a command's name starts with / and has no spaces, unlike {name[:60]!r}")


class CommandSource(IntEnum):
    """Where a command comes from. Of two with one name, the higher wins."""

    SERVER = 0  # an MCP server's prompt
    MARKDOWN = 1
    PLUGIN = 2
    CORE = 3


class CommandCatalog:
    def __init__(self, *, has_screen: bool = True) -> None:
        self.has_screen = has_screen
        self._subscribers: list[Callable[[], object]] = []
        self._sources: dict[CommandSource, list[Command]] = {source: [] for source in CommandSource}
        self._winners: dict[str, tuple[CommandSource, Command]] = {}  # in order of name
        self._lock = threading.Lock()

    def replace(self, source: CommandSource, commands: Iterable[Command]) -> None:
        """Make these the source's only commands. The last of a name wins."""
        with self._lock:
            self._sources[source] = list(commands)
            winners = {each.key: (origin, each) for origin in CommandSource for each in self._sources[origin]}
            self._winners = dict(sorted(winners.items()))
        for tell in self._subscribers:
            tell()

    def subscribe(self, tell: Callable[[], object]) -> None:
        """`tell` is called from any thread, when the commands may have changed."""
        self._subscribers.append(tell)

    def is_usable(self, command: Command) -> bool:
        return self.has_screen or not command.needs_screen

    def find(self, name: str) -> Command | None:
        winner = self._winners.get(name.lower())
        if winner:
            return winner[1]
        others = (*self._sources[CommandSource.MARKDOWN], *self._sources[CommandSource.SERVER])
        return next((each for each in others if each.other_name.lower() == name.lower()), None)

    def names_above(self, source: CommandSource) -> set[str]:
        """The keys that this source cannot have."""
        return {key for key, (origin, _) in self._winners.items() if origin > source}

    def by_name(self, source: CommandSource | None = None) -> list[Command]:
        """Those that can be used here."""
        return [each for origin, each in self._winners.values() if source in (None, origin) and self.is_usable(each)]


class CommandHandler:
    """Runs typed commands, and turns their expected errors into notices. `spawn` runs work on the agent's loop."""

    def __init__(
        self,
        catalog: CommandCatalog,
        notify: Callable[[str, Level], None],
        finish_loading: Callable[[], None],
        spawn: Callable[[Coroutine[Any, Any, None]], Future[None]],
        wait_for_servers: Callable[[], Future[Outcome] | None] = lambda: None,
    ) -> None:
        self.catalog = catalog
        self._notify = notify
        self.finish_loading = finish_loading
        self._spawn = spawn
        self._wait_for_servers = wait_for_servers

    def runs_during_turn(self, text: str) -> bool:
        invocation = _INVOCATION.fullmatch(text)
        command = invocation and self.catalog.find(invocation[1])
        return bool(command and command.during_turn)

    def handle(self, text: str) -> Future[None] | None:
        """Start the command, or return None if the text is not one.

        The future is done once the command has ended, with its dialogs and its work, even if it was refused or
        the user backed out.
        """
        invocation = _INVOCATION.fullmatch(text)
        if invocation is None:
            return None
        name, arguments = invocation.groups("")
        if name.lower() not in self.catalog.names_above(CommandSource.MARKDOWN):  # a file beats a server's prompt
            self.finish_loading()
        if _PROMPT_NAME.fullmatch(name) and not self.catalog.find(name) and (waiting := self._wait_for_servers()):
            return self._after(waiting, lambda: self._dispatch(text, name, arguments) or self._refuse(name))
        return self._dispatch(text, name, arguments)

    def _after(self, waiting: Future[Outcome], start: Callable[[], Future[None]]) -> Future[None]:
        """It starts as the wait ends, and so before a message that was queued meanwhile."""
        started: Future[Future[None] | None] = Future()
        waiting.add_done_callback(lambda done: started.set_result(start() if done.result() is Outcome.DONE else None))

        async def finish() -> None:
            if rest := await asyncio.wrap_future(started):
                await asyncio.wrap_future(rest)

        return self._spawn(finish())

    def _dispatch(self, text: str, name: str, arguments: str) -> Future[None] | None:
        if command := self.catalog.find(name):
            arguments = arguments.strip()
            if isinstance(text, Typed) and command.key not in self.catalog.names_above(CommandSource.MARKDOWN):
                arguments = Typed(arguments, text.own_paths)  # others get plain text, which any encoder takes
            return self._start(command, arguments)
        if "/" in name[1:] or "." in name:  # a path, as in "/srv/app.log says…"
            return None
        return self._refuse(name)

    def _refuse(self, name: str) -> Future[None]:
        self._notify(f"Unknown command {name}. /help lists them all.", "warning")
        refused: Future[None] = Future()
        refused.set_result(None)
        return refused

    def _start(self, command: Command, arguments: str) -> Future[None]:
        try:
            if not self.catalog.is_usable(command):
                raise PycodedError(f"{command.name} works only in the terminal. Start pycoded there to use it.")
            rest = command.handler(arguments)
        except PycodedError as error:
            rest = None
            self._report(command, error)
        if isinstance(rest, Future):  # its error is shown as it happens, and so before whatever is typed next
            rest.add_done_callback(lambda done: self._report(command, done.exception()))
        return self._spawn(self._finish(command, rest))

    async def _finish(self, command: Command, rest: Future[Any] | Awaitable[None] | None) -> None:
        """Ending on the agent's loop puts the end after every change that the command has queued there."""
        if isinstance(rest, Future):
            with suppress(PycodedError):
                await asyncio.wrap_future(rest)
        elif rest is not None:
            try:
                await rest
            except PycodedError as error:
                self._report(command, error)

    def _report(self, command: Command, error: BaseException | None) -> None:
        if isinstance(error, UsageError):
            self._notify(f"Usage: {command.synopsis}", "warning")
        elif isinstance(error, PycodedError):
            self._notify(str(error), "error")
