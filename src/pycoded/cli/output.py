"""Standard output for the subcommands."""

import sys

from pycoded.errors import PycodedError
from pycoded.streams import Stream
from pycoded.text.terminal_text import visible


def write_out(text: str | bytes) -> bool:
    """Return False if the reader has gone."""
    (stream := Stream(sys.stdout)).write(text)
    if stream.problem:
        raise PycodedError(f"cannot write to standard output: {stream.problem}.")
    return not stream.is_broken


def say(*lines: str) -> None:
    """For a person to read. The work goes on if nobody does."""
    write_out("".join(f"{visible(line)}\n" for line in lines))


def print_line(text: str) -> int:
    """In UTF-8 whatever the locale, as it may be JSON. Return the exit status."""
    return 0 if write_out(f"{text}\n".encode()) else 1
