"""Commands that switch the RuntimeMode."""

from pycoded.agent.mode import RuntimeMode
from pycoded.extensions.commands import UsageError
from pycoded.tui.commands.context import CommandContext, command


@command("/agent [on|off]", "Let the model use tools, or only chat", during_turn=True)
def agent(context: CommandContext, arguments: str) -> None:
    session, notify = context.session, context.state.notify
    is_on = session.mode is RuntimeMode.AGENT
    match arguments.lower():
        case "":
            notify(f"Agent mode is {'on' if is_on else 'off'}.")
        case "on":
            session.set_mode(RuntimeMode.AGENT)
            notify("Agent mode is already on; call counters were reset." if is_on else "Agent mode is on.")
        case "off" if is_on:
            session.set_mode(RuntimeMode.CHAT)
            notify("Agent mode is off: the model can only chat.")
        case "off":
            notify("Agent mode is already off.")
        case _:
            raise UsageError
