"""Which keys answer an approval, and when."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from textual.events import Key
from textual.timer import Timer

from pycoded.agent.permissions.approval import Approval, Decision, RuntimeMode
from pycoded.app.words.answers import Answer
from pycoded.tui.key_reports import latin_key
from pycoded.tui.panels.approval import ApprovalPanel, Readiness, escape_is_urgent
from pycoded.tui.panels.comments import CommentWriter, return_unsent
from pycoded.tui.panels.typing_gate import GLANCE, GRANT_PAUSE, LETTER_PAUSE, KeyGate
from pycoded.tui.prompt.box import PromptBox

ANSWERS = {
    "y": Answer.YES.value,
    "enter": Answer.YES.value,
    "a": Answer.APPROVE_ALL.value,
    "m": Answer.AUTO.value,
    "plus": Answer.ALWAYS.value,
    "n": Answer.NO.value,
    "escape": Answer.NO.value,
}
STRAYS = ("y", "Y", "n", "N")


class ApprovalKeys:
    """Turns keys into a decision, always on the approval that the panel shows."""

    def __init__(self, prompt: PromptBox, decide: Callable[[Approval, Decision], object]) -> None:
        self.panel = ApprovalPanel(prompt.rows_needed, self._start_display)
        self.gate = KeyGate()
        self._prompt = prompt
        self._decide = decide
        self._asked: Approval | None = None
        self._unanswered: Approval | None = None
        self._mode = RuntimeMode.AGENT
        self._is_covered = False
        self._pause: Timer | None = None
        self._is_giving_reason = False
        self._letter: Key | None = None  # an answer, unless more typing follows
        self._has_stray = False  # the draft is just an answer that came before its approval could take it
        self._writer: CommentWriter | None = None
        self._comment_key = ""  # the one that has just ended a comment

    def ask(self, approval: Approval | None, mode: RuntimeMode) -> None:
        if (approval, mode) == (self._asked, self._mode):
            return
        if approval is not self._asked:
            if self._unanswered:  # it was withdrawn
                self._end_comment()
                return_unsent(self.panel.comments, self._prompt)
            self._asked = self._unanswered = approval
            self._is_giving_reason, self._letter, self._comment_key = False, None, ""
            if approval and approval.occasion == "later":
                self.gate.invited()
            elif approval:
                self.gate.opened(is_routine=approval.occasion != "grant", is_grave=bool(approval.warning))
        self._mode = mode
        self._show()

    def _start_display(self, approval: Approval) -> None:
        if approval.occasion != "later":
            self.gate.shown(is_grave=bool(approval.warning))

    @property
    def _pause_left(self) -> float:
        """An approval takes no answer before it is on the screen."""
        approval = self._unanswered
        is_unseen = approval and approval.occasion != "later" and not self.panel.was_drawn
        return self.gate.pause_left or (GLANCE if is_unseen else 0)

    def set_covered(self, is_covered: bool) -> None:
        """A dialog has the keys, or has just had them. The key that closed it may come twice."""
        self._is_covered = is_covered
        self.typed()

    def typed(self) -> None:
        """An answer that comes too soon is not typing, unless more follows it."""
        is_letter = self._prompt.editor.draft.text in STRAYS
        self._has_stray = (
            is_letter and self.gate.is_answering and not (self._has_stray or self._is_giving_reason or self._writer)
        )
        if not (self._has_stray or self._writer):
            self.gate.typed()
        if self._unanswered:
            self._show()

    def return_letter(self) -> None:
        """Hand the held letter to the prompt: more typing followed, so it was not an answer."""
        if letter := self._letter:
            self._letter = None
            self._prompt.editor.press(letter.key, letter.character)
            self.gate.typed()
            self._show()

    def take_key(self, event: Key) -> bool:
        if not (approval := self._unanswered):
            return False
        if event.key == "ctrl+c" and approval.occasion == "later":  # there is no turn for it to stop
            event = Key("escape", None)
        if self.panel.readiness == "waiting" and not (self.gate.pause_left or self._has_stray):
            self._show()  # its timer is late
        if not (self._take_comment_key(event.key) or self._take_answer_key(approval, event)):
            return self.panel.take_key(_name(event))
        self._show()
        return True

    def _take_comment_key(self, key: str) -> bool:
        if self._writer and key in ("enter", "escape"):
            self._end_comment()
            self._comment_key = key
            self.gate.expect_repeats()
        elif key == self._comment_key and self.gate.may_repeat:
            self.gate.expect_repeats(LETTER_PAUSE)
        else:
            self._comment_key = ""
            return False
        return True

    def _take_answer_key(self, approval: Approval, event: Key) -> bool:
        if self._writer:
            return False
        if self._letter and event.key == "enter" != self._letter.key:
            self._take_answer(approval, self._letter)
            return True
        if event.key != "escape":
            self.return_letter()
        key, is_ready = _name(event), self.panel.readiness == "ready"
        is_offered = key in ("y", "n", "enter", "escape") or key in self.panel.offered
        is_answer = is_ready and is_offered and key in ANSWERS and event.key != "shift+enter"
        # Right after an answer, a key must stand alone as a letter does: it may be that answer's, still held.
        may_be_held = self.gate.may_repeat and self.gate.is_answering and approval.occasion != "later"
        if self._is_giving_reason and event.key in ("enter", "escape"):
            self._end_reason(approval, is_sent=event.key == "enter")
        elif is_answer and key in ("enter", "escape") and not may_be_held:
            self._take_answer(approval, event)
        elif is_answer and key != "escape":
            self._letter = event
        elif key == "escape" and escape_is_urgent(approval):
            self._answer(approval, ANSWERS[key])
        elif key == "escape":
            self._letter = None
            self.gate.typed()
        elif is_ready and is_offered and key == "r":
            self._is_giving_reason = True
        elif is_ready and approval.changes and key == "c":
            self._writer = CommentWriter(self._prompt, self.panel.comments, self.panel.part)
        elif event.key == "tab" and not self._is_giving_reason:
            self.gate.toggle_chosen()
        else:
            return False
        return True

    def _take_answer(self, approval: Approval, event: Key) -> None:
        self.gate.answered()
        self._answer(approval, ANSWERS[_name(event)])
        self._show()

    def _end_letter_pause(self, letter: Key) -> None:
        if self._unanswered and letter is self._letter:  # a stopped timer's call may already be queued
            self._take_answer(self._unanswered, letter)

    def _drop_stray(self) -> None:
        if self._has_stray:
            self._has_stray = False
            if self._prompt.editor.draft.text in STRAYS:
                self._prompt.editor.draft.set("")
            self._show()

    def _end_comment(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.finish()
            self.panel.show_comment()

    def _end_reason(self, approval: Approval, is_sent: bool) -> None:
        """The reason is written in the prompt, which already knows how to edit and paste."""
        if not is_sent:
            self._is_giving_reason = False
        elif reason := self._prompt.editor.message.strip():
            self._prompt.editor.finish()
            self._answer(approval, Decision(approved=self.panel.is_partial, reason=reason))

    def _answer(self, approval: Approval, decision: Decision) -> None:
        """Whichever key was pressed, the hunks that are shown as rejected are left out."""
        rejected, comments = self.panel.selection.rejected, self.panel.comments
        if rejected and decision.approved and (self.panel.is_partial or approval.occasion == "later"):
            decision = replace(decision, rejected=rejected)
        elif rejected:
            decision = Decision(False, reason=decision.reason)
        if approval.occasion == "later" and not decision.approved:
            return_unsent(comments, self._prompt)
        else:
            decision = replace(decision, remarks=comments.remarks())
        self._unanswered, self._is_giving_reason, self._letter = None, False, None
        self._decide(approval, decision)

    def _show(self) -> None:
        if self._pause:
            self._pause.stop()
        readiness: Readiness = "ready"
        if self._is_covered:
            readiness, self._letter = "behind dialog", None
        elif self._writer:
            readiness = "commenting"
        elif self._has_stray and self._unanswered:
            readiness, self._pause = "waiting", self.panel.set_timer(LETTER_PAUSE, self._drop_stray)
        elif self._is_giving_reason:
            readiness = "giving reason"
        elif letter := self._letter:
            decision = ANSWERS[_name(letter)]
            pause = GRANT_PAUSE if decision.approve_all or decision.always or decision.starts_auto else LETTER_PAUSE
            readiness, self._pause = "answering", self.panel.set_timer(pause, partial(self._end_letter_pause, letter))
        elif self._prompt.editor.draft.text and not self.gate.is_chosen:
            readiness = "behind draft"
        elif self._unanswered and (seconds := self._pause_left):
            readiness, self._pause = "waiting", self.panel.set_timer(seconds, self._show)
        is_open = self._unanswered is not None
        self._prompt.follow_approval(is_open=is_open, takes_keys=is_open and readiness == "ready")
        self.panel.show(self._unanswered, readiness, self._mode)


def _name(event: Key) -> str:
    """A letter that is not Latin is the key in its place, but approves only if the terminal named that place.

    Its sound may say otherwise: the Russian letter that begins "no" is on the Y key.
    """
    name = event.key.lower().removeprefix("shift+")
    placed = latin_key(name) if len(name) == 1 else name
    return name if placed in ANSWERS and ANSWERS[placed].approved else placed
