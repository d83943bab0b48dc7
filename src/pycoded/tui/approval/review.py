"""Which keys answer an approval, and when."""

from collections.abc import Callable

from textual.events import Key
from textual.timer import Timer

from pycoded.agent.approval import Approval, Decision
from pycoded.tui.approval.gate import KeyGate
from pycoded.tui.approval.panel import ApprovalPanel, Readiness
from pycoded.tui.prompt.box import PromptBox

ANSWERS = {
    "y": Decision(approved=True),
    "enter": Decision(approved=True),
    "a": Decision(approved=True, approve_all=True),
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

    def ask(self, approval: Approval | None) -> None:
        if approval is not self._asked:
            self._asked = self._unanswered = approval
            if approval:
                self.gate.opened()
            self._show()

    def typed(self) -> None:
        self.gate.typed()
        if self._unanswered:
            self._show()

    def take_key(self, event: Key) -> bool:
        if not (approval := self._unanswered):
            return False
        key, is_ready = event.key.lower().removeprefix("shift+"), self.panel.readiness == "ready"
        if key == "escape" or (is_ready and key in ANSWERS and event.key != "shift+enter"):
            self._unanswered = None
            if is_ready:
                self.gate.answered()
            self._decide(approval, ANSWERS[key])
        elif event.key == "tab":
            self.gate.is_chosen = not self.gate.is_chosen
        else:
            may_scroll = self.panel.overflows and (is_ready or key in ("pageup", "pagedown"))
            return may_scroll and self.panel.scroll_by_key(key)
        self._show()
        return True

    def _show(self) -> None:
        if self._pause:
            self._pause.stop()
        readiness: Readiness = "ready"
        if self._prompt.editor.draft.text and not self.gate.is_chosen:
            readiness = "behind draft"
        elif self._unanswered and (seconds := self.gate.pause_left):
            readiness, self._pause = "waiting", self.panel.set_timer(seconds, self._show)
        self.panel.show(self._unanswered, readiness)
        self._prompt.has_keys = not (self._unanswered and readiness == "ready")
        self._prompt.is_compact = self._unanswered is not None
        self._prompt.redraw()
