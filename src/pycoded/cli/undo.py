"""`pycoded undo`: takes back the last turn or headless run in this directory."""

import gc
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from itertools import groupby, takewhile
from threading import Event

from msgspec.structs import replace

from pycoded.agent.conversation import Conversation
from pycoded.agent.reckoning import Reckoner
from pycoded.agent.undo import Proposal, Undoing
from pycoded.app.build import project_root
from pycoded.cli.output import say
from pycoded.errors import PycodedError, ToolError
from pycoded.store.conversations import Conversations
from pycoded.workspace.history.undoing.preview import cautions
from pycoded.workspace.process.shell import allowed_environment
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="go ahead without asking, unless HEAD has moved")
    parser.add_argument(
        "--all", action="store_true", help="tick everything, or finish an undo that left files unticked"
    )


def main(options: Namespace) -> int:
    gc.enable()
    with closing(Project(project_root("."), allowed_environment(()))) as project:
        workspace = Workspace(project)
        say(*workspace.project.notices)
        conversations = Conversations(workspace.root, warn=say)
        rest = options.all and _rest_of_last_undo(workspace, conversations)
        conversation, proposal = rest or _last(workspace, conversations)
        if options.all:
            proposal = replace(proposal, plan=replace(proposal.plan, doubts={}))
        _show(proposal)
        if options.yes and proposal.plan.has_head_moved:
            raise PycodedError(
                "Nothing was changed, as HEAD has moved. To go ahead, run `pycoded undo` in a terminal, without --yes."
            )
        deselected = set(proposal.plan.doubts) if options.yes else _ask(proposal)
        if deselected is None:
            say("Nothing was changed.")
            return 1
        say(Undoing(workspace, conversation).carry_out(proposal, deselected))
        _update_receipts(workspace, conversation, proposal)
    return 0


def _update_receipts(workspace: Workspace, conversation: Conversation, proposal: Proposal) -> None:
    reckoner = Reckoner(workspace, conversation.gate, Event())
    try:
        for receipt in reckoner.updates(conversation.receipts(), proposal.changed_turns):
            conversation.add(receipt)
    except ToolError as error:  # the undo itself has worked
        say(f"The receipt cannot be updated. {error}")


def _rest_of_last_undo(workspace: Workspace, conversations: Conversations) -> tuple[Conversation, Proposal] | None:
    """If it left some files unticked, and no turn has come since."""
    with workspace.project.recorder.journal() as journal:
        undos, turns, reverted = journal.undos(), journal.turns(), journal.reverted_turns()
    undos = [undo for undo in undos if not undo.former]
    if not (undos and undos[-1].has_left_doubts):
        return None
    since = takewhile(lambda turn: turn.id not in undos[-1].turns, reversed(turns))
    if not all(turn.is_restore or turn.id in reverted for turn in since):
        return None
    conversation = conversations.latest() or Conversation()
    if undos[-1].turns[0] not in {mark.id for mark in (*conversation.turns(), *conversation.undone_turns())}:
        conversation = Conversation()
    return conversation, Undoing(workspace, conversation).propose_the_rest(undos[-1], Event())


def _last(workspace: Workspace, conversations: Conversations) -> tuple[Conversation, Proposal]:
    with workspace.project.recorder.journal() as journal:
        reverted = journal.reverted_turns()
        standing = [turn for turn in journal.turns() if not turn.is_restore and turn.id not in reverted]
    conversation = conversations.latest()
    marks = conversation.turns() if conversation else []
    # A last turn that changed no file is known to its conversation alone.
    if standing and not (marks and marks[-1].id not in {turn.id for turn in standing}):
        turn = standing[-1]
        conversation = conversations.with_turn(turn.id)
        marks = conversation.turns() if conversation else []
        if not marks or marks[-1].id != turn.id:
            conversation = conversation or Conversation()
            return conversation, Undoing(workspace, conversation).propose_files(turn.id, turn.label, Event())
    if not (conversation and marks):
        raise PycodedError("Nothing to undo in this directory.")
    return conversation, Undoing(workspace, conversation).propose_undo(Event())


def _show(proposal: Proposal) -> None:
    say(proposal.question)
    for heading, items in groupby(proposal.items, lambda item: item.heading):
        say(*filter(None, [heading]), *(f"  {item.action}" for item in items))
    say(proposal.summary, *cautions(proposal.plan))


def _ask(proposal: Proposal) -> set[str] | None:
    """What the user deselects, or None for a no."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise PycodedError("Nothing was changed, as there is no terminal to ask in. Add --yes to go ahead.")
    import questionary

    offered = {item.key: item.action for item in proposal.items if item.heading}
    choices = [
        questionary.Choice(action, key, checked=key not in proposal.plan.doubts) for key, action in offered.items()
    ]
    ticked = questionary.checkbox("Which of those?", choices).unsafe_ask() if choices else []
    is_agreed = questionary.confirm("Undo?", default=not proposal.plan.has_head_moved).unsafe_ask()
    return offered.keys() - ticked if is_agreed else None
