"""Drafting the project's instructions."""

from pycoded.agent.instructions import instruction_files
from pycoded.agent.mode import RuntimeMode
from pycoded.errors import PycodedError
from pycoded.tui.commands.context import CommandContext, command

_CREATE = "Write an AGENTS.md at the project root, for coding agents that are new to this project."
_IMPROVE = "Read {name} and improve it with edits: keep its rules, correct what is outdated and add what is missing."
_CONTENT = (
    "First read the README, the manifests, the CI setup and a few key sources. Cover the commands to build, test and "
    "lint, the layout, and the conventions and traps that the code does not make obvious. State only what you "
    "verified, in about 60 lines at most. Change no other file."
)


@command("/init [FOCUS]", "Have the model draft or improve AGENTS.md")
def init(context: CommandContext, arguments: str) -> None:
    session = context.session
    if session.mode is not RuntimeMode.AGENT:
        raise PycodedError("/init writes a file, so it needs agent mode. Use /agent on.")
    existing = instruction_files(session.agent.workspace.root)
    task = _IMPROVE.format(name=existing[0].name) if existing else _CREATE
    session.send_async(f"{task} {_CONTENT}\n\n{arguments}".rstrip())
