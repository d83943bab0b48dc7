"""Rough token counts, and cutting text to a size."""

from pycoded.cutting import ends_of
from pycoded.messages import AssistantMessage, Message, UserMessage

BYTES_PER_TOKEN = 4
FRAMING_TOKENS = 20  # a role and ids, around each message and call
IMAGE_TOKENS = 1500
_GAP = "\n[… cut to fit the context window …]\n"


def size_of(text: str) -> int:
    return len(text.encode(errors="replace"))


def tokens_of(message: Message) -> int:
    tokens = FRAMING_TOKENS + size_of(message.text) // BYTES_PER_TOKEN
    if isinstance(message, AssistantMessage):
        return tokens + sum(FRAMING_TOKENS + size_of(call.arguments) // BYTES_PER_TOKEN for call in message.calls)
    return tokens + (IMAGE_TOKENS * len(message.images) if isinstance(message, UserMessage) else 0)


def clip(text: str, size: int) -> str:
    """Keep about `size` bytes, from both ends."""
    data = text.encode(errors="replace")
    return text if len(data) <= size + len(_GAP) else ends_of(data, max(size, 2), _GAP)
