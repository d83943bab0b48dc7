"""The core slash commands."""

from pycoded.tui.commands import extensions, general, login, modes

CORE_COMMANDS = (
    general.show_help,
    general.clear,
    general.exit_,
    general.quit_,
    login.login,
    login.logout,
    modes.agent,
    modes.plan,
    extensions.commands,
    extensions.skills,
)
