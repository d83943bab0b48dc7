"""A process that is hard to end, and a wait for its end."""

import contextlib

import psutil

# Prints the pid of a child that ignores TERM, in a process group of its own.
STUBBORN = "set -m; sh -c 'trap \"\" TERM; echo $$; exec sleep 300' & sleep 300 | cat"


def assert_ends(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        while process.status() != psutil.STATUS_ZOMBIE:
            with contextlib.suppress(psutil.TimeoutExpired, FileNotFoundError):  # the latter if it has just ended
                process.wait(0.01)
