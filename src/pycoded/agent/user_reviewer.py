"""The reviewer that asks a person."""

import asyncio

from pycoded.agent.approval import Approval, Decision
from pycoded.agent.events import ApprovalClosed, ApprovalRequested, Listener


class UserReviewer:
    """Puts an approval on the screen and waits, without a limit, for `decide`. Lives on the agent's loop."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._answers: dict[Approval, asyncio.Future[Decision]] = {}

    async def __call__(self, approval: Approval) -> Decision:
        answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._answers[approval] = answer
        self._emit(ApprovalRequested(approval))
        decision = None
        try:
            decision = await answer
            return decision
        finally:
            del self._answers[approval]
            self._emit(ApprovalClosed(approval, decision))

    def decide(self, approval: Approval, decision: Decision) -> None:
        """A late or second answer is dropped, so it can never approve the next question."""
        if (answer := self._answers.get(approval)) and not answer.done():
            answer.set_result(decision)
