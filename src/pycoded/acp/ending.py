"""How a turn ended, as the answer to its prompt."""

from pycoded.acp.errors import failure
from pycoded.acp.login import login_required
from pycoded.agent import events
from pycoded.agent.events import Outcome

_STOP_REASONS = {"length": "max_tokens", "refusal": "refusal"}


class Ending:
    """Listens to the agent from the start of a prompt. Only its last turn counts."""

    def __init__(self) -> None:
        self._outcome = Outcome.DONE
        self._cause = self._problem = ""
        self._is_turn = False

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted() | events.WorkStarted():
                self._cause = self._problem = ""
                self._is_turn = isinstance(event, events.TurnStarted)
            case events.TurnStopped(cause):
                self._cause = cause
            case events.Notice(text, "error"):
                self._problem = text
            case events.TurnFinished(outcome):
                self._outcome = outcome

    @property
    def needs_login(self) -> bool:
        return self._cause == "login"

    def stop_reason(self) -> str:
        """The protocol has none for a failed turn, which is raised. A command that fails has said so in a notice."""
        match self._outcome:
            case Outcome.CANCELLED:
                return "cancelled"
            case Outcome.LIMIT:
                return "max_turn_requests"
            case Outcome.FAILED if self._cause in _STOP_REASONS:
                return _STOP_REASONS[self._cause]
            case Outcome.FAILED if self.needs_login:
                raise login_required(self._problem)
            case Outcome.FAILED if self._is_turn:
                raise failure(self._problem or "The turn failed.")
        return "end_turn"
