"""Which keys answer an approval, and when."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from textual.events import Key
from textual.timer import Timer

from pycoded.agent.approval import Approval, Decision
from pycoded.tui.approval.gate import GRANT_PAUSE, LETTER_PAUSE, KeyGate
from pycoded.tui.approval.legend import Readiness
from pycoded.tui.approval.panel import ApprovalPanel
from pycoded.tui.prompt.box import PromptBox

ANSWERS = {
    "y": Decision(approved=True),
    "enter": Decision(approved=True),
    "a": Decision(approved=True, approve_all=True),
    "plus": Decision(approved=True, always=True),
    "n": Decision(approved=False),
    "escape": Decision(approved=False),
}


class Review:
    """Keys are judged by what the panel shows, so an answer is always to the approval that the user saw."""

    def __init__(self, prompt: PromptBox, decide: Callable[[Approval, Decision], object]) -> None:
        self.panel = ApprovalPanel()
        self.gate = KeyGate()
        self._prompt = prompt
        self._decide = decide
        self._asked: Approval | None = None
        self._unanswered: Approval | None = None
        self._pause: Timer | None = None
        self._is_giving_reason = False
        self._letter: Key | None = None  # an answer, unless more typing follows

    def ask(self, approval: Approval | None) -> None:
        if approval is not self._asked:
            self._asked = self._unanswered = approval
            self._is_giving_reason, self._letter = False, None
            if approval:
                self.gate.opened()
            self._show()

    def typed(self) -> None:
        self.gate.typed()
        if self._unanswered:
            self._show()

    def return_letter(self) -> None:
        """What looked like an answer began a message."""
        if letter := self._letter:
            self._letter = None
            self._prompt.editor.press(letter.key, letter.character)
            self.typed()

    def take_key(self, event: Key) -> bool:
        if not (approval := self._unanswered):
            return False
        if self._letter and event.key == "enter":
            self._take_answer(approval, self._letter)
            return True
        if event.key != "escape":
            self.return_letter()
        key, is_ready = _name(event), self.panel.readiness == "ready"
        is_answer = key in ANSWERS and event.key != "shift+enter" and (key != "plus" or approval.always)
        if self._is_giving_reason and event.key in ("enter", "escape"):
            self._end_reason(approval, is_sent=event.key == "enter")
        elif is_ready and is_answer and key in ("enter", "escape"):
            self._take_answer(approval, event)
        elif is_ready and is_answer:
            self._letter = event
        elif key == "escape":
            self._answer(approval, ANSWERS[key])
        elif is_ready and key == "r":
            self._is_giving_reason = True
        elif event.key == "tab" and not self._is_giving_reason:
            self.gate.is_chosen = not self.gate.is_chosen
        else:
            return self.panel.take_key(key)
        self._show()
        return True

    def _take_answer(self, approval: Approval, event: Key) -> None:
        self.gate.answered()
        self._answer(approval, ANSWERS[_name(event)])
        self._show()

    def _end_letter_pause(self, letter: Key) -> None:
        if self._unanswered and letter is self._letter:  # a stopped timer's call may already be queued
            self._take_answer(self._unanswered, letter)

    def _end_reason(self, approval: Approval, is_sent: bool) -> None:
        """The reason is written in the prompt, which already knows how to edit and paste."""
        if not is_sent:
            self._is_giving_reason = False
        elif reason := self._prompt.editor.message.strip():
            self._prompt.editor.finish()
            self._answer(approval, Decision(approved=self.panel.is_partial, reason=reason))

    def _answer(self, approval: Approval, decision: Decision) -> None:
        """No key applies a part that is shown as rejected."""
        if rejected := self.panel.selection.rejected:
            is_partial = decision.approved and self.panel.is_partial
            decision = replace(decision, rejected=rejected) if is_partial else Decision(False, reason=decision.reason)
        self._unanswered, self._is_giving_reason, self._letter = None, False, None
        self._decide(approval, decision)

    def _show(self) -> None:
        if self._pause:
            self._pause.stop()
        readiness: Readiness = "ready"
        if self._is_giving_reason:
            readiness = "giving reason"
        elif letter := self._letter:
            decision = ANSWERS[_name(letter)]
            pause = GRANT_PAUSE if decision.approve_all or decision.always else LETTER_PAUSE
            readiness, self._pause = "answering", self.panel.set_timer(pause, partial(self._end_letter_pause, letter))
        elif self._prompt.editor.draft.text and not self.gate.is_chosen:
            readiness = "behind draft"
        elif self._unanswered and (seconds := self.gate.pause_left):
            readiness, self._pause = "waiting", self.panel.set_timer(seconds, self._show)
        self.panel.show(self._unanswered, readiness)
        self._prompt.has_keys = not (self._unanswered and readiness == "ready")
        self._prompt.is_compact = self._unanswered is not None
        self._prompt.redraw()


def _name(event: Key) -> str:
    return event.key.lower().removeprefix("shift+")
