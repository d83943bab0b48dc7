"""What a core command works with, and how one is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pycoded.agent.session import Session
from pycoded.app.state import State
from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory
from pycoded.extensions.commands import Command, CommandCatalog
from pycoded.extensions.loader import Extensions


@dataclass(frozen=True)
class CommandContext:
    state: State
    session: Session
    catalog: CommandCatalog
    auth: AuthManager
    factory: BridgeFactory
    extensions: Extensions


Handler = Callable[[CommandContext, str], None]


@dataclass(frozen=True)
class CoreCommand:
    usage: str
    description: str
    during_turn: bool
    handler: Handler

    def __call__(self, context: CommandContext) -> Command:
        name = self.usage.split()[0]
        return Command(name, self.description, partial(self.handler, context), self.usage, self.during_turn)


def command(usage: str, description: str, *, during_turn: bool = False) -> Callable[[Handler], CoreCommand]:
    """Declare a command; its name is the first word of `usage`."""
    return partial(CoreCommand, usage, description, during_turn)
