"""The history that the model sees."""

import uuid
from collections.abc import Sequence

from pycoded.messages import AssistantMessage, Message, ToolResult, UserMessage


class Conversation:
    """Append-only, so that provider caches hit. A reply enters only together with a result for each call."""

    def __init__(self) -> None:
        self.id = str(uuid.uuid4())
        self._messages: list[Message] = []

    @property
    def messages(self) -> Sequence[Message]:
        return self._messages

    def add_user(self, message: UserMessage) -> None:
        self._messages.append(message)

    def add_note(self, text: str) -> None:
        self._messages.append(UserMessage(text, is_note=True))

    def add_reply(self, reply: AssistantMessage, results: Sequence[ToolResult] = ()) -> None:
        if [call.id for call in reply.calls] != [result.call_id for result in results]:
            raise ValueError("every call needs exactly one result, in order")
        if reply.calls or reply.text.strip():
            self._messages += (reply, *results)
