"""The core slash commands."""

from pycoded.tui.commands import general, modes

CORE_COMMANDS = (general.show_help, general.clear, general.exit_, general.quit_, modes.agent, modes.plan)
