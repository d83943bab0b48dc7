"""Where the details of an unexpected failure go, so that the user sees one line instead of a traceback."""

import os
import time
import traceback

from pycoded import __version__
from pycoded.errors import LOGIN_IN_ASSISTANT, PycodedError
from pycoded.settings.config import user_directory
from pycoded.text.masking import Gate


def explain(error: BaseException, gate: Gate, how_to_log_in: str = LOGIN_IN_ASSISTANT) -> str:
    """What to say of any failure. An unexpected one has its traceback logged."""
    if isinstance(error, PycodedError):
        return gate.mask(error.advising(how_to_log_in))
    path = user_directory() / "crash.log"
    summary = gate.mask(f"Unexpected error: {type(error).__name__}: {error}")
    if isinstance(error, ImportError):  # much is loaded late
        summary += ". If pycoded was upgraded meanwhile, start it again"
    details = gate.mask("".join(traceback.format_exception(error)))
    try:
        with open(
            os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600), "a", encoding="utf-8"
        ) as log:
            log.write(f"--- {time.strftime('%Y-%m-%d %H:%M:%S')} pycoded {__version__}\n{details}")
    except OSError:
        return summary
    return f"{summary} (details in {path})"
