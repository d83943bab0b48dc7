"""Slash commands: what one is, and how input reaches it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pycoded.agent.events import Level
from pycoded.errors import PycodedError

# A first word with another slash or a dot in it is a path, as in "/srv/app.log says…".
_INVOCATION = re.compile(r"\s*(/[^\s/.]*)(?:\s+(.*))?", re.DOTALL)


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
    def synopsis(self) -> str:
        return self.usage or self.name


class CommandCatalog:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}

    def add(self, commands: Iterable[Command]) -> None:
        self._commands |= {command.name.lower(): command for command in commands}

    def find(self, name: str) -> Command | None:
        return self._commands.get(name.lower())

    def by_name(self) -> list[Command]:
        return [self._commands[name] for name in sorted(self._commands)]


class CommandHandler:
    def __init__(self, catalog: CommandCatalog, notify: Callable[[str, Level], None]) -> None:
        self.catalog = catalog
        self._notify = notify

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
        if (command := self.catalog.find(name)) is None:
            self._notify(f"Unknown command {name}. /help lists them all.", "warning")
            return True
        try:
            command.handler(arguments.strip())
        except UsageError:
            self._notify(f"Usage: {command.synopsis}", "warning")
        except PycodedError as error:
            self._notify(str(error), "error")
        return True
