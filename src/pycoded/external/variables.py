"""Fills `${NAME}` and `${NAME:-default}` in from the environment. `$${` stands for a plain `${`."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

from pycoded.errors import PycodedError
from pycoded.external.declarations import Declaration
from pycoded.external.source import Entry
from pycoded.workspace.environment import ALLOWED_VARIABLES, allowed_environment

_VARIABLE = re.compile(r"\$(\$\{)|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}")


def variable_names(declaration: Declaration) -> list[str]:
    names: set[str] = set()

    def note(found: re.Match[str]) -> str:
        names.add(found[2] or "")
        return ""

    _replace(declaration.settings, note)
    return sorted(names - {""})


def secret_values(declaration: Declaration) -> set[str]:
    """A path is no secret, and masking one would spoil every result that holds it."""
    values = (os.environ.get(name, "").strip() for name in variable_names(declaration) if name not in ALLOWED_VARIABLES)
    return {value for value in values if not os.path.exists(value)}


def filled_entry(declaration: Declaration) -> Entry:
    settings = _replace(declaration.settings, _value)
    own = {name: each if isinstance(each, str) else json.dumps(each) for name, each in settings.get("env", {}).items()}
    settings |= {"env": own} if own else {}
    return Entry(declaration.name, declaration.kind, settings, declaration.origin.folder, allowed_environment(()) | own)


def _value(found: re.Match[str]) -> str:
    plain, name, default = found.groups()
    if plain:
        return plain
    if default is None and name not in os.environ:
        raise PycodedError(f"The variable {name} is not set.")
    return os.environ.get(name) or default or ""


def _replace(value: Any, replacement: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, dict):
        return {key: _replace(item, replacement) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, replacement) for item in value]
    return _VARIABLE.sub(replacement, value) if isinstance(value, str) else value
