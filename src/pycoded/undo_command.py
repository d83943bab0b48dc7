"""`pycoded undo`: takes back the last turn or headless run in this directory."""

import gc
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from threading import Event

from pycoded.agent.conversation import Conversation
from pycoded.agent.undoing import Proposal, Undoing
from pycoded.errors import PycodedError
from pycoded.store.conversations import Conversations
from pycoded.terminal_text import visible
from pycoded.workspace.environment import allowed_environment
from pycoded.workspace.undo.preview import BY_COMMANDS, action, cautions
from pycoded.workspace.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="go ahead without asking, unless HEAD has moved")


def main(options: Namespace) -> int:
    gc.enable()
    with closing(Workspace(Path.cwd(), allowed_environment(()))) as workspace:
        _say(*workspace.notices)
        undoing, proposal = _last(workspace)
        _show(proposal)
        if options.yes and proposal.plan.has_head_moved:
            raise PycodedError(
                "Nothing was changed, as HEAD has moved. To go ahead, run `pycoded undo` in a terminal, without --yes."
            )
        deselected = set(proposal.plan.only_copies) if options.yes else _ask(proposal)
        if deselected is None:
            _say("Nothing was changed.")
            return 1
        _say(undoing.carry_out(proposal, deselected))
    return 0


def _last(workspace: Workspace) -> tuple[Undoing, Proposal]:
    conversations, reverted = Conversations(workspace.root, warn=_say), workspace.record.reverted_turns()
    standing = [turn for turn in workspace.record.turns() if turn.id not in reverted]
    conversation = conversations.latest()
    marks = conversation.turns() if conversation else []
    # A last turn that changed no file is known to its conversation alone.
    if standing and not (marks and marks[-1].id not in {turn.id for turn in standing}):
        turn = standing[-1]
        conversation = conversations.with_turn(turn.id)
        marks = conversation.turns() if conversation else []
        if not marks or marks[-1].id != turn.id:
            undoing = Undoing(workspace, conversation or Conversation())
            return undoing, undoing.propose_files(turn.id, turn.label, Event())
    if not (conversation and marks):
        raise PycodedError("Nothing to undo in this directory.")
    undoing = Undoing(workspace, conversation)
    return undoing, undoing.propose_undo(Event())


def _show(proposal: Proposal) -> None:
    plan = proposal.plan
    certain = [f"  {action(change)}" for change in plan.listed if change.path not in plan.by_commands]
    doubtful = [f"  {action(change)}" for change in plan.listed if change.path in plan.by_commands]
    _say(proposal.question, *certain, *([BY_COMMANDS] if doubtful else []), *doubtful, proposal.summary)
    _say(*cautions(plan))


def _ask(proposal: Proposal) -> set[str] | None:
    """The paths that the user deselects, or None for a no."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise PycodedError("Nothing was changed, as there is no terminal to ask in. Add --yes to go ahead.")
    import questionary

    plan = proposal.plan
    doubtful = {change.path: action(change) for change in plan.listed if change.path in plan.by_commands}
    choices = [
        questionary.Choice(title, path, checked=path not in plan.only_copies) for path, title in doubtful.items()
    ]
    ticked = questionary.checkbox("Which of those?", choices).unsafe_ask() if choices else []
    is_agreed = questionary.confirm("Undo?", default=not plan.has_head_moved).unsafe_ask()
    return doubtful.keys() - ticked if is_agreed else None


def _say(*lines: str) -> None:
    for line in lines:
        print(visible(line), flush=True)
