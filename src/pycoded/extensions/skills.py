"""Skills: instructions in Markdown files that join the prompt when a message calls for them."""

from collections.abc import Sequence
from pathlib import Path

from pycoded.agent.mode import RuntimeMode


class SkillCatalog:
    def __init__(self, root: Path) -> None:
        self.revision = 0

    def reload(self) -> None:
        pass

    def sections(self, mode: RuntimeMode, message: str) -> Sequence[str]:
        return ()
