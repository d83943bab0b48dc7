"""The record of the user's answer about something that another's file asks for."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pycoded.errors import ConfigError
from pycoded.settings.config import UserConfig


def fingerprint(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


async def keep_answer(save: Callable[[], None], notify: Callable[[str, Literal["warning"]], None]) -> None:
    """A config that cannot be saved does not stop what the user has agreed to."""
    try:
        await asyncio.to_thread(save)
    except ConfigError as error:
        notify(f"The answer holds for this run only. {error}", "warning")


class Consent:
    """An answer holds for one name in one folder, until `content`, which is what the user was shown, changes."""

    def __init__(self, config: UserConfig, folder: Path, name: str, content: object) -> None:
        self._config = config
        self._folder = folder
        self._name = name
        self._hash = fingerprint(content)

    @property
    def answer(self) -> bool | None:
        stored = self._config.tool_consent(self._folder, self._name)
        return {self._record(True): True, self._record(False): False}.get(stored)

    def save(self, is_allowed: bool) -> None:
        self._config.set_tool_consent(self._folder, self._name, self._record(is_allowed))

    def _record(self, is_allowed: bool) -> str:
        return f"{'allow' if is_allowed else 'deny'} {self._hash}"
