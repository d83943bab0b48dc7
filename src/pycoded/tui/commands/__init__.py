"""The core slash commands."""

from pycoded.tui.commands import extensions, general, login, models, modes, usage

CORE_COMMANDS = (
    general.show_help,
    general.clear,
    general.exit_,
    general.quit_,
    login.login,
    login.logout,
    models.model,
    models.effort,
    usage.tokens,
    usage.history,
    modes.agent,
    modes.plan,
    extensions.commands,
    extensions.skills,
)
