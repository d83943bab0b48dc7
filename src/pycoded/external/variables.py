"""Fills `${NAME}` and `${NAME:-default}` in from the environment. `$${` stands for a plain `${`."""

import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from pycoded.errors import PycodedError
from pycoded.external.declarations import Declaration
from pycoded.external.source import SourceEntry
from pycoded.messages import Json
from pycoded.workspace.process.shell import ALLOWED_VARIABLES, allowed_environment

# CMD_n_OUTPUT belongs to the cli transport.
_VARIABLE = re.compile(r"\$(\$\{)|\$\{(?!CMD_[0-9]+_OUTPUT\b)([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}")


def variable_names(declaration: Declaration) -> list[str]:
    return sorted({found[2] for found in _references(declaration.settings)})


def secret_values(declaration: Declaration) -> set[str]:
    """The values of the variables that the source reads. Paths are left out: masking them would spoil results."""
    values = (os.environ.get(name, "").strip() for name in variable_names(declaration) if name not in ALLOWED_VARIABLES)
    return {value for value in values if not os.path.exists(value)}


def filled_entry(declaration: Declaration) -> SourceEntry:
    settings = _filled(declaration.settings)
    own = {name: each if isinstance(each, str) else json.dumps(each) for name, each in settings.get("env", {}).items()}
    settings |= {"env": own} if own else {}
    origin = declaration.origin
    # With a working_dir, the user has chosen the project's folder for the manual's tools as well.
    outside = None if settings.get("working_dir") else origin.outside
    return SourceEntry(
        declaration.name, declaration.kind, settings, origin.folder, allowed_environment(()) | own, outside
    )


def _value(found: re.Match[str]) -> str:
    plain, name, default = found.groups()
    if plain:
        return plain
    if default is None and name not in os.environ:
        raise PycodedError(f"The variable {name} is not set.")
    return os.environ.get(name) or default or ""


def _references(value: Any) -> Iterator[re.Match[str]]:
    if isinstance(value, str):
        yield from (found for found in _VARIABLE.finditer(value) if found[2])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def _filled(value: Any, fill: Callable[[re.Match[str]], str] = _value) -> Any:
    if isinstance(value, dict):
        if value.get("call_template_type") == "cli" and isinstance(value.get("env_vars") or {}, dict):
            return _filled_cli(value)
        return {key: _filled(item, fill) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, fill) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _filled_cli(template: Json) -> Json:
    """Commands get their variables through the environment, so that no value is read as shell text."""
    filled = {
        key: _filled(item, (lambda found: found[1] or found[0]) if key == "commands" else _value)
        for key, item in template.items()
    }
    own = filled.get("env_vars") or {}
    used = (found for found in _references(template.get("commands")) if found[2] not in own)
    given = {found[2]: _value(found) for found in used if found[3] is None or os.environ.get(found[2])}
    return filled | {"env_vars": given | own}
