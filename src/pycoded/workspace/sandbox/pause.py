"""Holds all of a sandboxed command's processes still."""

import sys
import time
from contextlib import suppress

import psutil

PATIENCE_SECONDS = 0.5  # one that waits in the kernel, as for a child of `vfork`, stops only when it comes out
_LOOK_SECONDS = 0.0002
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


class Pause:
    """It begins when it is made. `pid` is that of a `Confined`."""

    def __init__(self, pid: int) -> None:
        self._stopped: list[psutil.Process] = []
        deadline = time.monotonic() + PATIENCE_SECONDS
        halfway = deadline - PATIENCE_SECONDS / 2  # the rest is for those that were started meanwhile
        # Until it has stopped, each may start another.
        while moving := [each for each in _processes_of(pid) if _is_moving(each)]:
            for process in moving:
                with suppress(psutil.Error):
                    process.suspend()
                    self._stopped.append(process)
                # A shell that is still in `wait` would see its child stop, and go on to its next command.
                while _is_moving(process) and time.monotonic() < halfway:
                    time.sleep(_LOOK_SECONDS)
            if time.monotonic() > deadline:
                break

    def resume(self) -> None:
        """Children first, so that no shell finds one stopped."""
        for process in self._taken():
            with suppress(psutil.Error):
                process.resume()

    def kill(self) -> None:
        """So that they never run again."""
        for process in self._taken():
            with suppress(psutil.Error):
                process.kill()

    def _taken(self) -> list[psutil.Process]:
        stopped, self._stopped = self._stopped, []
        return list(dict.fromkeys(stopped))[::-1]


def _processes_of(pid: int) -> list[psutil.Process]:
    """Parents first. On Linux the top one is ours, and must go on guarding."""
    with suppress(psutil.Error):
        below = (top := psutil.Process(pid)).children(recursive=True)
        return below if sys.platform == "linux" else [top, *below]
    return []


def _is_moving(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() not in _STILL
    return False
