"""Slash commands: what one is, and how input reaches it."""

import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from pycoded.agent.events import Level
from pycoded.errors import PycodedError

_INVOCATION = re.compile(r"\s*(/\S*)(?:\s+(.*))?", re.DOTALL)


class UsageError(PycodedError):
    """Raised by a handler for arguments that it does not take."""


@dataclass(frozen=True)
class Command:
    name: str  # with its slash
    description: str
    handler: Callable[[str], None]  # given the text after the name
    usage: str = ""
    during_turn: bool = False  # whether it is safe while the model works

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

    MARKDOWN = 1
    PLUGIN = 2
    CORE = 3


class CommandCatalog:
    def __init__(self) -> None:
        self._sources: dict[CommandSource, list[Command]] = {source: [] for source in CommandSource}
        self._winners: dict[str, tuple[CommandSource, Command]] = {}  # in order of name
        self._lock = threading.Lock()

    def replace(self, source: CommandSource, commands: Iterable[Command]) -> None:
        """Make these the source's only commands. The last of a name wins."""
        with self._lock:
            self._sources[source] = list(commands)
            winners = {each.key: (origin, each) for origin in CommandSource for each in self._sources[origin]}
            self._winners = dict(sorted(winners.items()))

    def find(self, name: str) -> Command | None:
        winner = self._winners.get(name.lower())
        return winner[1] if winner else None

    def by_name(self, source: CommandSource | None = None) -> list[Command]:
        return [command for origin, command in self._winners.values() if source in (None, origin)]


class CommandHandler:
    def __init__(
        self, catalog: CommandCatalog, notify: Callable[[str, Level], None], finish_loading: Callable[[], None]
    ) -> None:
        self.catalog = catalog
        self._notify = notify
        self._finish_loading = finish_loading

    def runs_during_turn(self, text: str) -> bool:
        invocation = _INVOCATION.fullmatch(text)
        command = invocation and self.catalog.find(invocation[1])
        return bool(command and command.during_turn)

    def handle(self, text: str) -> bool:
        """Run the text if it is a command, and return whether it was."""
        invocation = _INVOCATION.fullmatch(text)
        if invocation is None:
            return False
        name, arguments = invocation.groups("")
        if self.catalog.find(name) is None:
            self._finish_loading()
        if (command := self.catalog.find(name)) is None:
            if "/" in name[1:] or "." in name:  # a path, as in "/srv/app.log says…"
                return False
            self._notify(f"Unknown command {name}. /help lists them all.", "warning")
            return True
        try:
            command.handler(arguments.strip())
        except UsageError:
            self._notify(f"Usage: {command.synopsis}", "warning")
        except PycodedError as error:
            self._notify(str(error), "error")
        return True
