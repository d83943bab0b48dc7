"""Standard output for the subcommands, whose reader may go away, as `| head` does."""

import os
import sys


def write_out(data: bytes) -> bool:
    """Return False if the reader has just gone. Later output is then dropped."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return False
    return True
