"""The environment of commands that nobody approves one by one."""

import os
from collections.abc import Iterable, Mapping

ALLOWED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TEMP", "TMP", "VIRTUAL_ENV")


def allowed_environment(passed: Iterable[str]) -> dict[str, str]:
    env = {name: os.environ[name] for name in (*ALLOWED_VARIABLES, *passed) if name in os.environ}
    return env | {"PATH": absolute_search_path(env)}


def absolute_search_path(env: Mapping[str, str]) -> str:
    """PATH without its relative and empty entries, through which a project could supply any program."""
    folders = map(os.path.expanduser, os.get_exec_path(env))
    return os.pathsep.join(filter(os.path.isabs, folders)) or os.defpath
