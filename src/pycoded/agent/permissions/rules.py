"""What the user has always allowed, or denied, in one project."""

from pathlib import Path

from pycoded.config import UserConfig


class Rules:
    def __init__(self, config: UserConfig, root: Path) -> None:
        self._config = config
        self._root = root
