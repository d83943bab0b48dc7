"""What a front end may change about the loop's exchanges with the model. The assistant changes nothing."""

from pycoded.bridges.bridge import Request
from pycoded.messages import AssistantMessage, Completed


class ReplyProtocol:
    """Any method may raise a PycodedError, which fails the turn."""

    request_seconds: float | None = None  # for one request, with its retries

    def prepare(self, request: Request) -> Request:
        return request

    async def accept(self, completed: Completed) -> Completed | None:
        """Return the reply as history will hold it, or None to drop it and ask again."""
        return completed

    def object_to(self, final: AssistantMessage) -> str | None:
        """Return why the turn may not end with this reply; the model is told and goes on."""
        return None
