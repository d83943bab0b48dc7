"""What the model may do."""

from enum import StrEnum


class RuntimeMode(StrEnum):
    CHAT = "chat"
    PLAN = "plan"
    AGENT = "agent"

    @property
    def following(self) -> "RuntimeMode":
        """Agent, plan, chat, and round again."""
        modes = list(RuntimeMode)
        return modes[modes.index(self) - 1]
