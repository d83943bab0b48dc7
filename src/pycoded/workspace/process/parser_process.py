"""A module of ours, run in a process of its own, for C code that odd input can crash or keep busy for minutes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from pycoded.workspace.cancellation import TICK_SECONDS
from pycoded.workspace.import_guard import helper_environment

START_SECONDS = 30  # the child's own alarm begins only once it has started
LINGER_SECONDS = 30  # after its last answer. It holds about 20 MB, and starts again in a tenth of a second
_LEFT_IDLE = 0  # the child's status


class Died(Exception):
    def __init__(self, status: int) -> None:
        self.status = status  # negative if the request crashed it or took too long


class ParserProcess:
    """Starts at first use, and again after a request or a long pause has ended it. For one thread at a time."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def ask(self, request: object, seconds: float, must_stop: Callable[[], bool] = lambda: False) -> bytes:
        """The answer, which is empty if it had to stop first."""
        if self._running and self._running[0].poll() is not None:
            self.close()
        try:
            return self._exchange(request, seconds, must_stop)
        except Died as death:
            if death.status != _LEFT_IDLE:
                raise
        return self._exchange(request, seconds, must_stop)  # it left just as it was asked

    def close(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()

    def _exchange(self, request: object, seconds: float, must_stop: Callable[[], bool]) -> bytes:
        process, connection = self._running = self._running or self._start()
        answer, deadline = b"", time.monotonic() + START_SECONDS + seconds
        try:
            connection.send((request, seconds, LINGER_SECONDS))
            while not connection.poll(TICK_SECONDS):
                if must_stop():
                    return b""
                if time.monotonic() > deadline:
                    raise Died(-signal.SIGKILL)
            return (answer := connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise Died(process.wait()) from None
        finally:
            if not answer:  # or a late answer would be taken for the next request's
                self.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            # -P, the folder and the environment keep a project's modules from being imported in place of ours.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=helper_environment(),
                start_new_session=True,
            )
        return process, ours


def serve(answer: Callable[[Any], bytes]) -> None:
    """The child's side. It ends when its parent does, or has asked nothing for a while."""
    connection = Connection(sys.stdin.fileno())
    linger = None
    while connection.poll(linger):
        request, seconds, linger = connection.recv()
        signal.setitimer(signal.ITIMER_REAL, seconds)  # ends this process, even inside C code
        reply = answer(request)
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send_bytes(reply)
    os._exit(_LEFT_IDLE)
