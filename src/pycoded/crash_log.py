"""Where the details of an unexpected failure go, so that the user sees one line instead of a traceback."""

import os
import time
import traceback
from collections.abc import Callable

from pycoded import __version__
from pycoded.config import user_directory


def report_crash(error: BaseException, clean: Callable[[str], str]) -> str:
    """Log the traceback, with secrets taken out by `clean`, and return what to tell the user."""
    path = user_directory() / "crash.log"
    summary = clean(f"Unexpected error: {type(error).__name__}: {error}")
    details = clean("".join(traceback.format_exception(error)))
    try:
        with open(
            os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600), "a", encoding="utf-8"
        ) as log:
            log.write(f"--- {time.strftime('%Y-%m-%d %H:%M:%S')} pycoded {__version__}\n{details}")
    except OSError:
        return summary
    return f"{summary} (details in {path})"
