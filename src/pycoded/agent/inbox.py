"""What the user says reaches the model through here."""

from collections import deque

from pycoded.agent.connection import Connection
from pycoded.agent.events import Listener
from pycoded.auth.manager import AuthManager
from pycoded.masking import encodable
from pycoded.messages import UserMessage
from pycoded.workspace.workspace import Workspace


class Inbox:
    def __init__(self, workspace: Workspace, connection: Connection, auth: AuthManager, emit: Listener) -> None:
        self._queued: deque[str] = deque()

    def take_queued(self) -> list[str]:
        """The messages sent since the last tool boundary."""
        return [self._queued.popleft() for _ in range(len(self._queued))]

    async def compose(self, text: str) -> list[UserMessage]:
        """Notes with what the text attaches, and last the message itself."""
        return [UserMessage(encodable(text))]
