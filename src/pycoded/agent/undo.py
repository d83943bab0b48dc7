"""Undo, redo and rewind: the files and the conversation, kept in step."""

from collections.abc import Sequence, Set
from functools import cached_property
from threading import Event

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.conversation import Conversation
from pycoded.errors import PycodedError
from pycoded.messages import UserMessage
from pycoded.text.cutting import shorten
from pycoded.wording import counted, name_some
from pycoded.workspace.history.steps import Undo
from pycoded.workspace.history.undoing.plan import UndoPlan
from pycoded.workspace.history.undoing.preview import UndoItem, items_of, left_alone
from pycoded.workspace.history.undoing.restorer import Restorer
from pycoded.workspace.history.undoing.taking_back import TakingBack, reinstate
from pycoded.workspace.workspace import Workspace

MAX_QUOTED_CHARACTERS = 60
_UNDONE = "undone"  # with a turn's id after it, a topic in `Conversation.told`
_RECOVER = "`pycoded recover` lists the earlier versions that were kept."


class Proposal(Struct, frozen=True, dict=True):
    question: str
    plan: UndoPlan
    undo: Undo
    is_redo: bool = False
    message: str = ""  # the first that leaves the conversation

    @cached_property
    def items(self) -> list[UndoItem]:
        return items_of(self.plan, is_redo=self.is_redo)

    @property
    def changed_turns(self) -> Sequence[str]:
        """Those whose files change while they stay in the conversation."""
        return () if self.undo.has_conversation else self.undo.turns

    @property
    def summary(self) -> str:
        if self.undo.has_conversation:
            talk = f"{'regains' if self.is_redo else 'loses'} {_counted(len(self.undo.turns), 'turn')}"
        else:
            talk = "stays as it is"
        count = sum(item.is_ticked for item in self.items)
        return f"{_counted(count, 'file').capitalize()} will change, and the conversation {talk}."


class Undoing:
    """Every method blocks, and is for use between turns."""

    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        self._journal = workspace.project.recorder.journal
        self._restorer = Restorer(workspace)
        self._conversation = conversation

    def propose_undo(self, cancelled: Event) -> Proposal:
        if not (turns := self._live()):
            raise PycodedError(
                "Nothing to undo in this conversation. `pycoded undo` takes back the last turn of any in this folder."
            )
        return self.propose_rewind(turns[-1], cancelled)

    def propose_rewind(
        self, turn_id: str, cancelled: Event, *, files: bool = True, conversation: bool = True
    ) -> Proposal:
        """Take back that turn and all later ones."""
        start = self._live().index(turn_id)
        first, *later = marks = self._conversation.turns()[start:]
        question = f"Undo {quoted(first.text)}" + (f" and {len(later)} more?" if later else "?")
        proposal = self._propose(question, [mark.id for mark in marks], cancelled, files, conversation)
        return replace(proposal, message=first.text) if conversation else proposal

    def propose_files(self, turn_id: str, label: str, cancelled: Event) -> Proposal:
        """For a turn that is not the last of any saved conversation."""
        return self._propose(f"Undo {quoted(label)}?", [turn_id], cancelled, True, False)

    def propose_the_rest(self, undo: Undo, cancelled: Event) -> Proposal:
        """What an undo left because it was unticked."""
        plan = self._restorer.plan(undo.turns, cancelled)
        return Proposal("Undo what the last undo left?", plan, Undo(undo.conversation, undo.turns, True, False))

    def propose_redo(self, cancelled: Event) -> Proposal:
        undo = next(reversed(self._own_undos()), None)
        undone = self._conversation.undone_turns()
        if (
            undo is None
            or undo.last_turn != self._last_turn()
            or (undo.has_conversation and undo.turns != tuple(mark.id for mark in undone))
        ):
            raise PycodedError("Nothing to redo.")
        plan = self._restorer.plan([undo.checkpoint], cancelled, redone=undo)
        question = f"Redo {quoted(undone[0].text)}?" if undo.has_conversation else "Redo the changes to the files?"
        return Proposal(question, plan, undo, is_redo=True)

    def standing_turns(self) -> set[str]:
        """Those whose changes have not been undone, even if they have left the conversation."""
        dropped = (turn for undo in self._own_undos() for turn in undo.turns)
        return {*self._live(), *dropped} - self._reverted_turns()

    def carry_out(self, proposal: Proposal, deselected: Set[str] = frozenset()) -> str:
        """Return what the user is to be told."""
        undo = proposal.undo
        try:
            checkpoint, plan = self._restorer.apply(proposal.plan, deselected, proposal.question.removesuffix("?"))
        except OSError as error:
            raise PycodedError(f"Could not change {error.filename or 'a file'}: {error.strerror}.") from error
        if proposal.is_redo:
            if undo.has_conversation:
                self._conversation.restore()
            with self._journal() as journal:
                reinstate(journal, undo, plan.left)
                journal.forget_undo(undo)
        else:
            if undo.has_conversation:
                self._conversation.rewind(undo.turns[0])
            with self._journal() as journal:
                undo = replace(undo, has_left_doubts=not deselected.isdisjoint(plan.doubts))
                journal.add_undo(replace(undo, checkpoint=checkpoint, last_turn=self._last_turn()))
        if note := self._note(proposal, plan):
            turns = tuple(sorted(proposal.changed_turns))
            tells = _tells(turns, is_undone=not proposal.is_redo)
            self._conversation.add_user(UserMessage(note, is_note=True, concerns=turns, tells=tells))
        count = len(items_of(plan, is_redo=proposal.is_redo))
        done = f"{'Redone' if proposal.is_redo else 'Undone'}: {_counted(count, 'file')} changed."
        return "\n".join([done, *left_alone(plan), *([_RECOVER] if plan.left else [])])

    def note_take_back(self, taking: TakingBack, authors: Set[str]) -> None:
        """So that it can be redone. `authors` are the turns whose changes it took back."""
        if taking.former and authors:
            undo = Undo(self._conversation.id, tuple(sorted(authors)), False, False, taking.checkpoint)
            with self._journal() as journal:
                journal.add_undo(replace(undo, last_turn=self._last_turn(), former=tuple(taking.former)))

    def news(self) -> list[UserMessage]:
        """Notes on the turns of this conversation that a fork, or another process, has undone or redone."""
        notes, told = [], self._conversation.told
        with self._journal() as journal:
            reverted = journal.reverted_turns()
            for mark in self._conversation.turns():
                is_undone = mark.id in reverted
                if is_undone != bool(told.get(f"{_UNDONE} {mark.id}")) and journal.has_turn(mark.id):
                    deed = "took back" if is_undone else "may have restored"
                    text = f"The user {deed} your changes for {quoted(mark.text)}. Read those files again."
                    notes.append(UserMessage(text, is_note=True, tells=_tells([mark.id], is_undone=is_undone)))
        return notes

    def _propose(self, question: str, turns: Sequence[str], cancelled: Event, files: bool, talk: bool) -> Proposal:
        spared = self._reverted_turns().intersection(turns)
        plan = self._restorer.plan(set(turns) - spared, cancelled) if files else UndoPlan()
        return Proposal(question, plan, Undo(self._conversation.id, tuple(turns), files, talk, spared=tuple(spared)))

    def _note(self, proposal: Proposal, plan: UndoPlan) -> str:
        """Where the files no longer agree with what the model remembers."""
        undo, left = proposal.undo, name_some(list(plan.left))
        if not undo.has_conversation and not plan.is_empty and self._live():
            verb = "restored your changes to" if proposal.is_redo else "took back your changes to"
            names = name_some([item.key for item in items_of(plan, is_redo=proposal.is_redo)]) or "git's index"
            return f"The user {verb} {names}. Read files again before editing."
        if undo.has_conversation and left:
            if proposal.is_redo:
                return f"The user undid and redid your last work, but your changes to {left} were not restored."
            return f"The user took back a later turn, but {left} may still hold changes from it."
        return ""

    def _own_undos(self) -> list[Undo]:
        # A conversation that went on in a copy has a new id, but the same turns. A fork may have undone them too.
        own_id, undone = self._conversation.id, {mark.id for mark in self._conversation.undone_turns()}
        with self._journal() as journal:
            undos = journal.undos()
        inherited = undone - {turn for undo in undos if undo.conversation == own_id for turn in undo.turns}
        return [undo for undo in undos if undo.conversation == own_id or undo.turns[0] in inherited]

    def _reverted_turns(self) -> set[str]:
        with self._journal() as journal:
            return journal.reverted_turns()

    def _live(self) -> list[str]:
        return [mark.id for mark in self._conversation.turns()]

    def _last_turn(self) -> str:
        return next(reversed(self._live()), "")


def _tells(turns: Sequence[str], *, is_undone: bool) -> tuple[tuple[str, str], ...]:
    return tuple((f"{_UNDONE} {turn}", _UNDONE if is_undone else "") for turn in turns)


def _counted(count: int, noun: str) -> str:
    return counted(count, noun) if count else f"no {noun}"


def quoted(text: str) -> str:
    words = " ".join(text.split())
    return f"“{shorten(words, MAX_QUOTED_CHARACTERS)}”"
