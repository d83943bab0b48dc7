"""Ends every process of a command's session: on request, or through a watcher when pycoded is killed."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from threading import Lock

from pycoded.workspace.cancellation import TICK_SECONDS
from pycoded.workspace.import_guard import helper_environment

GRACE_SECONDS = 0.5  # between TERM and KILL
# Each line names the live sessions. The pipe closes however pycoded ends, and only then does Python start.
_WATCH = 'while read -r line; do live=$line; done; [ -z "$live" ] || exec "$@" $live'


class SessionReaper:
    """One sleeping shell, started with the first command, that ends the live sessions if pycoded is killed."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._sessions: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, session: int) -> None:
        with self._lock:
            self._sessions.add(session)
            self._tell()

    def discard(self, session: int) -> None:
        with self._lock:
            self._sessions.discard(session)
            self._tell()

    def _tell(self) -> None:
        with contextlib.suppress(OSError):  # commands run without it, and the next change tries again
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCH, "pycoded-watcher", sys.executable, "-P", "-m", __name__],
                    bufsize=0,
                    cwd="/",
                    env=helper_environment(),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            assert self._process.stdin
            self._process.stdin.write(" ".join(map(str, self._sessions)).encode() + b"\n")


REAPER = SessionReaper()


def end_sessions(sessions: Collection[int], wait: Callable[[float], object] = time.sleep) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    sessions = _with_offshoots(sessions)
    is_alive = bool(sessions) and _signal(sessions, signal.SIGTERM)
    while is_alive and time.monotonic() < deadline:
        wait(TICK_SECONDS)
        is_alive = _signal(sessions, 0)
    if is_alive:
        _signal(sessions, signal.SIGKILL)


def _with_offshoots(sessions: Collection[int]) -> set[int]:
    """Those that still have a process, and the sessions of its descendants, such as a test runner's browser."""
    if not sessions:
        return set()
    session_of = {}
    for pid in _pids():
        with contextlib.suppress(OSError):
            session_of[pid] = os.getsid(pid)
    if not (found := set(session_of.values()).intersection(sessions)):
        return found
    import psutil

    births = set()  # each a parent's session and its child's
    for pid, session in session_of.items():
        with contextlib.suppress(psutil.Error):
            births.add((session_of.get(psutil.Process(pid).ppid()), session))
    while offshoots := {child for parent, child in births if parent in found} - found:
        found |= offshoots
    return found


def _pids() -> list[int]:
    """psutil is slow to load, and git's status ends before the first request."""
    if sys.platform == "linux":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import psutil

    return psutil.pids()


def _signal(sessions: Collection[int], number: int) -> bool:
    """Return whether anything still runs. `timeout` and job control make more than one group in a session."""
    import psutil

    groups = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) in sessions and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                groups.add(os.getpgid(pid))
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
    return bool(groups)


if __name__ == "__main__":
    end_sessions([int(session) for session in sys.argv[1:]])
