"""The core slash commands: every `@command` in these modules."""

from pycoded.tui.commands import (
    conversations,
    extensions,
    general,
    jobs,
    knowledge,
    login,
    models,
    modes,
    permissions,
    prompt,
    undo,
    usage,
)
from pycoded.tui.commands.context import CoreCommand

_MODULES = (conversations, extensions, general, jobs, knowledge, login, models, modes, permissions, prompt, undo, usage)
CORE_COMMANDS = [each for module in _MODULES for each in vars(module).values() if isinstance(each, CoreCommand)]
