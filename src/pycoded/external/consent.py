"""What the user is shown before a project's source may start, and the record of the answer."""

import hashlib
import json
import math
from pathlib import Path

import yaml

from pycoded.config import UserConfig
from pycoded.external.declarations import Declaration
from pycoded.external.variables import variable_names


def consent_text(source: Declaration) -> str:
    """The whole entry. YAML's escapes show every character that a terminal would hide."""
    entry = yaml.safe_dump(source.settings, sort_keys=False, default_flow_style=None, width=math.inf)
    return (
        f"{ascii(source.origin.label)[1:-1]} asks to add this source. "
        "It can run programs with your rights, and reach the network.\n"
        f"Variables that it would read: {', '.join(variable_names(source)) or 'none'}\n\n{entry}"
    )


class Consent:
    """An answer holds for one entry in one project, until the entry changes."""

    def __init__(self, config: UserConfig, root: Path, source: Declaration) -> None:
        self._config = config
        self._root = root
        self._name = source.name
        self._hash = hashlib.sha256(json.dumps([source.kind, source.settings]).encode()).hexdigest()

    @property
    def answer(self) -> bool | None:
        stored = self._config.tool_consent(self._root, self._name)
        return {self._record(True): True, self._record(False): False}.get(stored)

    def save(self, is_allowed: bool) -> None:
        self._config.set_tool_consent(self._root, self._name, self._record(is_allowed))

    def _record(self, is_allowed: bool) -> str:
        return f"{'allow' if is_allowed else 'deny'} {self._hash}"
