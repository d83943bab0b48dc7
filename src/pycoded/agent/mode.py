"""What the model may do."""

from enum import StrEnum


class RuntimeMode(StrEnum):
    CHAT = "chat"
    AGENT = "agent"
