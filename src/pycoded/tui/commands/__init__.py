"""The core slash commands: every `@command` in these modules."""

from importlib import import_module

from pycoded.tui.commands.context import CoreCommand

_MODULES = (
    "clipboard",
    "conversations",
    "extensions",
    "general",
    "instructions",
    "jobs",
    "login",
    "models",
    "modes",
    "permissions",
    "undo",
    "usage",
)
CORE_COMMANDS = [
    each
    for name in _MODULES
    for each in vars(import_module(f"{__name__}.{name}")).values()
    if isinstance(each, CoreCommand)
]
