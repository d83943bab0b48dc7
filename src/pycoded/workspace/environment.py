"""The environment of commands that nobody approves one by one."""

import os
from collections.abc import Iterable

ALLOWED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TEMP", "TMP", "VIRTUAL_ENV")


def allowed_environment(passed: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in (*ALLOWED_VARIABLES, *passed) if name in os.environ}
