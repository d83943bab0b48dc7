"""The review that the user opens between turns: what it shows, and what each side is told of the answer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Event

from msgspec.structs import replace

from pycoded.agent.calls.results import PutBackReport
from pycoded.agent.conversation import Conversation
from pycoded.agent.permissions.approval import Approval, Decision, Remark
from pycoded.agent.undo import Undoing, quoted
from pycoded.errors import PycodedError, ToolError
from pycoded.tools.tool import Risk
from pycoded.wording import name_some
from pycoded.workspace.disk import digest, exact_node_at
from pycoded.workspace.edit.changes import ChangeSet, FileChange, LargeContent, Node
from pycoded.workspace.edit.selection import ChangePart, without
from pycoded.workspace.history.steps import PathChange
from pycoded.workspace.history.undoing.plan import HOLDS_OTHERS, edits_between
from pycoded.workspace.history.undoing.preview import IGNORED, why_not_drawn
from pycoded.workspace.history.undoing.restorer import Restorer
from pycoded.workspace.history.undoing.taking_back import TakingBack
from pycoded.workspace.workspace import Workspace

_UNWATCHED = "Not listed, as it changed while a job ran or pycoded was stopped, perhaps by you"


class LaterReview:
    """Of the whole conversation, or of its last turn that changed source. It blocks, and so do its methods."""

    def __init__(
        self, workspace: Workspace, conversation: Conversation, cancelled: Event, *, is_of_last_turn: bool = False
    ) -> None:
        self._workspace = workspace
        self._conversation = conversation
        self._turns = Undoing(workspace, conversation).standing_turns()
        self._scope = "of this conversation"
        if is_of_last_turn:
            marks = (mark for mark in reversed(conversation.turns()) if mark.id in self._turns)
            if last := next((mark for mark in marks if any(not c.is_data for c in self._recorded([mark.id]))), None):
                self._turns, self._scope = {last.id}, f"of {quoted(conversation.gate.mask(last.text))}"
        self._made = made = Restorer(workspace).changes_of(self._turns, cancelled)
        self._hidden = why_not_drawn(made)
        listed = (each for each in made.listed if self._hidden.get(each.path) != IGNORED or not each.after)
        self._shown = ChangeSet(tuple(_unread(each) if each.path in self._hidden else each for each in listed))
        self._shown.prepare_for_review()
        self._taken: dict[str, Collection[ChangePart]] = {}  # no parts stand for the whole file
        self.approval = Approval(
            (), self._scope, Risk.CONFIRM, {}, changes=self._shown, warning="\n".join(self._notes()), occasion="later"
        )

    def authors_of(self, parts: Collection[ChangePart]) -> set[str]:
        """The turns that changed the files of these parts. Ask before `take_back`, which rewrites their record."""
        paths = {part.path for part in parts}
        return {turn for turn in self._turns if any(each.path in paths for each in self._recorded([turn]))}

    def take_back(self, decision: Decision) -> tuple[str, bool]:
        """Tell the model. Return what the user is to be told, and whether all that they marked is gone."""
        kept = without(self._shown, decision.rejected)
        standing, befores = {each.path: each for each in kept}, {each.path: each.before for each in self._made.changes}
        wanted = {
            each.path: standing[each.path].after if each.path in standing else befores[each.path]
            for each in self._shown
            if standing.get(each.path) != each
        }
        authors = self.authors_of(decision.rejected)
        try:
            taking = TakingBack(self._workspace, self._turns, self._made)
            settled = taking.carry_out(wanted, decision.rejected, f"Taken back: changes {self._scope}")
        except OSError as error:
            raise PycodedError(f"Could not read {error.filename or 'a file'}: {error.strerror}.") from error
        Undoing(self._workspace, self._conversation).note_take_back(taking, authors)
        for path in wanted.keys() - settled.left.keys():
            self._taken[path] = [part for part in decision.rejected if part.path == path] if path in standing else ()
        report = PutBackReport(self._shown, kept, decision.rejected, settled, self._hidden)
        self._conversation.add_note(
            f"The user reviewed your changes and rejected some. Do not make those again unless asked.\n"
            f"{report.describe(wanted)}",
            authors,
        )
        self._conversation.sync()
        advice = " `pycoded recover` lists what was replaced." if self._taken else ""
        return report.summarise(list(wanted), "Taken back") + advice, not settled.left

    def message_of(self, remarks: Sequence[Remark]) -> str:
        """Call it after `take_back`, as that moves lines."""
        changes = {change.path: change for change in self._shown}
        lines = (f"- {self._as_now(each, changes[each.path])}".replace("\n", "\n  ") for each in remarks)
        return "\n".join(["My comments on your changes:", *lines])

    def _as_now(self, remark: Remark, change: FileChange) -> Remark:
        if (parts := self._taken.get(remark.path)) is not None:
            hunks = (change.hunks[part.hunk].new for part in parts)
            if not parts or any(lines.start < remark.first_line <= lines.stop for lines in hunks):
                remark = remark._replace(text=f"(I took this change back) {remark.text}")
        if not (remark.first_line and change.after):
            return remark
        first = last = 0
        with suppress(OSError, ToolError):
            if now := exact_node_at(self._workspace.root, remark.path):
                first, last = _lines_now(change.after.content, now.content, remark.first_line, remark.last_line)
        return remark._replace(first_line=first, last_line=last)

    def _notes(self) -> Iterator[str]:
        """On what is left out, or is not as it seems."""
        made, shown = self._made, {change.path for change in self._shown}
        unwatched = {each.path for each in self._recorded(self._turns, are_watched=False) if not each.is_data}
        left = ((path, why) for path, why in made.left.items() if why != HOLDS_OTHERS)
        yield from _by_reason({p: f"Not {'as it is on disk' if p in shown else 'listed'} ({why})" for p, why in left})
        yield from _by_reason({path: f"Take care ({why})" for path, why in made.doubts.items() if path in shown})
        yield from _by_reason(self._hidden)
        yield from _by_reason(dict.fromkeys(sorted(unwatched - shown), _UNWATCHED))

    def _recorded(self, turn_ids: Collection[str], *, are_watched: bool = True) -> list[PathChange]:
        with self._workspace.project.recorder.journal() as journal:
            steps = [step for turn_id in turn_ids for step in journal.steps(turn_id)]
        return [change for step in steps if (step.outcome != "interrupted") == are_watched for change in step.changes]


def _by_reason(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        yield f"{reason}: {name_some([path for path in reasons if reasons[path] == reason])}"


def _unread(change: FileChange) -> FileChange:
    """It can be taken back whole, and shows nothing of its content."""

    def blank(node: Node | None) -> Node | None:
        if not (node and node.content):
            return node
        return replace(node, content=b"", large=LargeContent(digest(node.content), node.size, tuple))

    return FileChange(change.path, blank(change.before), blank(change.after))


def _lines_now(shown: bytes, now: bytes, first: int, last: int) -> tuple[int, int]:
    """Where these lines are now, or what has taken their place. Both are 0 in an empty file."""
    start, stop, shift = first - 1, last, 0
    for edit in sorted(edits_between(shown, now)):
        size = len(edit.content.splitlines())
        if edit.start < first:
            start = edit.start + shift if edit.stop >= first else first - 1 + shift + size - (edit.stop - edit.start)
        if edit.start < last:
            stop = edit.start + shift + size + max(last - edit.stop, 0)
        shift += size - (edit.stop - edit.start)
    count = len(now.splitlines())
    return min(start + 1, count), min(max(stop, start + 1), count)
