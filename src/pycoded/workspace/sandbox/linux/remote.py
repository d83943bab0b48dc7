"""pycoded's side of the processes in `inside/`: how they are started, a command, and a private network."""

import contextlib
import locale
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import IO, Any

import pycoded
from pycoded.workspace.cancellation import TICK_SECONDS
from pycoded.workspace.process.reaper import GRACE_SECONDS
from pycoded.workspace.sandbox.linux import inside
from pycoded.workspace.sandbox.linux.inside.channel import Channel, maker_of
from pycoded.workspace.sandbox.plan import Loopback, Plan

PYTHON = os.path.realpath(sys.executable)  # not by way of a virtual environment, which a command may be able to write
_IS_UTF8 = sys.getfilesystemencoding() == "utf-8"
PYTHON_ENV = {} if _IS_UTF8 else {"LC_ALL": locale.setlocale(locale.LC_CTYPE)}  # both sides must spell a path alike
PACKAGE = os.path.dirname(os.path.realpath(pycoded.__file__))
PATIENCE_SECONDS = GRACE_SECONDS + 5  # a killed process can be stuck in the kernel
_LISTENING = "0A"


def python_calling(module: str, function: str, package: str = PACKAGE) -> list[str]:
    code = f"import sys; sys.path.append(sys.argv[1]); from {inside.__name__}.{module} import {function}; {function}()"
    return [PYTHON, "-I", "-S", "-X", f"utf8={_IS_UTF8:d}", "-c", code, os.path.dirname(package)]


class Command:
    """A `Confined` process, by way of the channel to its first process."""

    def __init__(
        self,
        control: Channel,
        loopback: Loopback,
        plan: Plan,
        arguments: Sequence[str],
        *,
        merged: bool,
        on_end: Callable[[], None],
    ) -> None:
        """Start it, or raise OSError. Either way it takes over `control`, and `on_end` is called once."""
        self.dropped: Sequence[str] = ()
        self.loopback = None if plan.is_offline else loopback
        self._control = control
        self._on_end = on_end
        self._exit_code: int | None = None
        self._receiving, self._closing = Lock(), Lock()
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as always:
            on_failure.callback(on_end)
            on_failure.callback(control.close)
            pipes, ends = [], []
            for _ in range(1 if merged else 2):
                ours, theirs = os.pipe()
                pipes.append(on_failure.enter_context(open(ours, "rb", buffering=0)))
                ends.append(theirs)
                always.callback(os.close, theirs)
            with contextlib.suppress(ConnectionError):  # it has left its reason
                control.send((list(arguments), _environment(plan), plan.folder), ends)
            problem, proof = control.receive()
            if not proof:
                raise OSError(problem or "too many open files")
            self.pid = maker_of(proof[0])
            on_failure.pop_all()
        self.stdout: IO[bytes] | None = pipes[0]
        self.stderr: IO[bytes] | None = None if merged else pipes[1]

    def poll(self) -> int | None:
        return self._result_within(0)

    def wait(self, timeout: float | None = None) -> int:
        if (exit_code := self._result_within(timeout)) is None:
            raise subprocess.TimeoutExpired("the command", timeout or 0)
        return exit_code

    def end(self, wait: Callable[[float], object] = time.sleep) -> None:
        if self._exit_code is not None:
            return
        with self._closing, contextlib.suppress(OSError):
            self._control.stop_sending()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.poll() is None and time.monotonic() < deadline:
            wait(TICK_SECONDS)

    def _result_within(self, timeout: float | None) -> int | None:
        if self._exit_code is None and self._receiving.acquire(timeout=-1 if timeout is None else timeout):
            try:
                if self._exit_code is None:
                    poll = select.poll()
                    poll.register(self._control, select.POLLIN)
                    if poll.poll(timeout and timeout * 1000):
                        self._finish()
            finally:
                self._receiving.release()
        return self._exit_code

    def _finish(self) -> None:
        try:
            exit_code, self.dropped = self._control.receive()[0]
        except ConnectionError:  # the first process was killed, and the command with it
            exit_code = -signal.SIGKILL.value
        with self._closing:
            self._control.close()
        try:
            self._on_end()
        finally:
            self._exit_code = exit_code


def _environment(plan: Plan) -> dict[str, str]:
    # As root, tar would give files to their owners in the archive, and fail for want of the capability.
    return {"TAR_OPTIONS": "--no-same-owner", **plan.env} if os.getuid() == 0 else dict(plan.env)


class Remote:
    """A process that takes requests from any thread, and the `Loopback` that it lives in."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = Lock()

    def tell(self, request: str, subject: Any, descriptors: Sequence[int]) -> None:
        with self._lock:
            self._channel.send((request, subject), descriptors)

    def ask(self, request: str, subject: Any) -> tuple[Any, list[int]]:
        with self._lock:
            self._channel.send((request, subject))
            return self._channel.receive()

    def close(self) -> None:
        with self._lock:
            self._channel.close()

    def listening(self) -> Mapping[int, int]:
        ports = {}
        for table, family in (("tcp6", socket.AF_INET6), ("tcp", socket.AF_INET)):
            with contextlib.suppress(OSError), open(self._descriptor("table", table)) as rows:
                for _, address, _, state, _ in (row.split(maxsplit=4) for row in rows):
                    if state == _LISTENING:
                        ports[int(address.rpartition(":")[2], 16)] = family
        return ports

    def _descriptor(self, request: str, subject: Any) -> int:
        error, descriptors = self.ask(request, subject)
        if not descriptors:
            raise OSError(*error or ["too many open files"])
        return descriptors[0]

    def socket(self, family: int) -> socket.socket:
        return socket.socket(fileno=self._descriptor("socket", int(family)))
