"""Taking back turns, bringing them back, and seeing what they changed."""

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.app.commands.context import CommandContext, command
from pycoded.app.questions import Choice, Dialog, Tick
from pycoded.errors import PycodedError

if TYPE_CHECKING:
    from pycoded.agent.undo import Proposal, Undoing

T = TypeVar("T")
MAX_TURN_CHARACTERS = 200
_REACHES = {"Files and conversation": (True, True), "Files only": (True, False), "Conversation only": (False, True)}


@command("/undo", "Take back the last turn and its changes to files")
def undo(context: CommandContext, arguments: str) -> None:
    _refuse(arguments, "/undo")
    _preview(context, lambda undoing, cancelled: undoing.propose_undo(cancelled))


@command("/redo", "Bring back what was last undone")
def redo(context: CommandContext, arguments: str) -> None:
    _refuse(arguments, "/redo")
    _preview(context, lambda undoing, cancelled: undoing.propose_redo(cancelled))


@command("/rewind", "Go back to before an earlier turn: files, conversation or both")
def rewind(context: CommandContext, arguments: str) -> None:
    _refuse(arguments, "/rewind")
    if not (turns := context.session.agent.conversation.turns()):
        raise PycodedError("This conversation has no turn to go back to.")
    choices = [
        Choice(f"{number}. {' '.join(turn.text[:MAX_TURN_CHARACTERS].split())}", partial(_ask_reach, context, turn.id))
        for number, turn in enumerate(turns, 1)
    ]
    context.state.ask(Dialog("Go back to before which turn?", choices=choices[::-1], field="filter"))


@command("/diff", "Show what the agent has changed in this conversation")
def diff(context: CommandContext, arguments: str) -> None:
    def look(undoing: "Undoing", cancelled: Event) -> Dialog | None:
        from pycoded.workspace.history.undoing.preview import drawable

        plan = undoing.changes_so_far(cancelled)
        drawn, others = drawable(plan)
        others += [f"Not as it is on disk: {path} ({reason})" for path, reason in plan.left.items()]
        return Dialog("Changes so far", "\n".join(others), changes=drawn) if drawn or others else None

    def show(dialog: Dialog | None) -> None:
        if dialog:
            context.state.ask(dialog)
        else:
            context.state.notify("The agent has changed no file in this conversation.")

    _refuse(arguments, "/diff")
    _perform(context, "comparing", look, show)


def _refuse(arguments: str, name: str) -> None:
    if arguments:
        raise PycodedError(f"{name} takes no arguments.")


def _ask_reach(context: CommandContext, turn_id: str) -> None:
    def choose(files: bool, conversation: bool) -> None:
        _preview(
            context,
            lambda undoing, cancelled: undoing.propose_rewind(
                turn_id, cancelled, files=files, conversation=conversation
            ),
        )

    choices = [Choice(label, partial(choose, *reach)) for label, reach in _REACHES.items()]
    context.state.ask(Dialog("Take back what?", choices=choices))


def _preview(context: CommandContext, propose: "Callable[[Undoing, Event], Proposal]") -> None:
    _perform(context, "comparing", lambda *given: _question(context, propose(*given)), context.state.ask)


def _question(context: CommandContext, proposal: "Proposal") -> Dialog:
    from pycoded.workspace.history.undoing.preview import cautions, drawable

    plan, verb = proposal.plan, "Redo" if proposal.is_redo else "Undo"
    offered = [item for item in proposal.items if item.heading]
    ticks = {item.key: Tick(item.heading, item.is_ticked) for item in offered}

    def report(outcome: str) -> None:
        context.session.agent.history_changed()
        context.state.notify(outcome, "warning" if "\n" in outcome else "info")

    def confirm(*, takes_all: bool = False) -> None:
        deselected = {key for key, tick in ticks.items() if not (tick.is_on or takes_all)}
        _perform(context, "restoring", lambda undoing, _: undoing.carry_out(proposal, deselected), report, writes=True)

    choices = [Choice(verb, confirm), Choice("Cancel", lambda: None)]
    if plan.doubts:
        choices.append(Choice("All of it, with the unticked files", partial(confirm, takes_all=True)))
    choices += [Choice(item.action, ticks[item.key].toggle, tick=ticks[item.key]) for item in offered]
    drawn, others = drawable(plan)
    renames = [item.action for item in proposal.items if item.key.endswith("/") and not item.heading]
    text = "\n".join([*cautions(plan), proposal.summary, *renames, *others])
    return Dialog(proposal.question, text, choices, selected=int(plan.has_head_moved), changes=drawn)


def _perform(
    context: CommandContext,
    activity: str,
    work: "Callable[[Undoing, Event], T]",
    then: Callable[[T], None],
    *,
    writes: bool = False,
) -> None:
    """Work that `writes` is finished and reported even if the user cancels."""
    agent, cancelled = context.session.agent, Event()

    def start() -> T:
        from pycoded.agent.undo import Undoing

        return work(Undoing(agent.workspace, agent.conversation), cancelled)

    async def run() -> None:
        result = await in_worker(start, cancelled)
        if not writes:
            stop_if_cancelled(cancelled)
        then(result)

    if not context.session.perform(activity, run):
        raise PycodedError("Other work is still running. Try again when it ends.")
