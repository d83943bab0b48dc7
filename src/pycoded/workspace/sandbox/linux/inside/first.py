"""A command's first process, on both rungs. It starts the command and ends all that is left of it.

pycoded sends it the layout, and then a command. It answers once when the command has started or cannot start, and once
when nothing of it runs any more. Another command may follow, if this one left no trace. When pycoded stops sending, on
purpose or because it was killed, everything ends.
"""

from __future__ import annotations

import errno
import os
import select
import sys
import time

from pycoded.workspace.sandbox.linux.inside import kernel, limits
from pycoded.workspace.sandbox.linux.inside.channel import Channel, hand_out_socket
from pycoded.workspace.sandbox.linux.inside.guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any, NoReturn

    Enter = Callable[[dict[str, Any]], Callable[[str], None] | None]
else:
    import _signal as signal

_SHARED_MEMORY = "/dev/shm"
_RESET_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGTERM, signal.SIGXFSZ)


def serve(control: Channel, enter: Enter, network: Channel | None = None) -> NoReturn:
    """`enter` makes the layout true, and returns the way to mount a place again, if there is one."""
    try:
        kernel.forbid_inspection()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a first process gets only the signals that it handles
        setup, _ = control.receive()
        try:
            first = _FirstProcess(control, network, setup, enter)
            while True:
                first.run_command()
        except (OSError, ValueError) as error:
            control.send(str(error))
    finally:
        os._exit(0)  # and the kernel kills whatever else is in the namespace


def serve_in_bubblewrap() -> NoReturn:
    control, network = (Channel(int(number)) for number in sys.argv[-2:])
    serve(control, _check_mounts, network)


def _check_mounts(setup: dict[str, Any]) -> None:
    """bubblewrap mounts by path, and a job may have swapped one for a link meanwhile."""
    mounted = kernel.mount_points()
    for path, identity in setup["expected"].items():
        found = os.lstat(path) if path in mounted else None
        if not found or identity not in (None, (found.st_dev, found.st_ino)):
            raise OSError(f"cannot mount {path}: it was replaced meanwhile")


class _FirstProcess:
    def __init__(self, control: Channel, network: Channel | None, setup: dict[str, Any], enter: Enter) -> None:
        self._control, self._network = control, network
        self._grace: float = setup["grace"]
        self._guard = Guard(setup["guarded"], enter(setup))
        self._scratch = {folder: _entries_of(folder) for folder in (*setup["scratch"], _SHARED_MEMORY)}
        self._deaths, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        limits.restrict(setup["sockets"])
        self._command = 0
        self._exit_code: int | None = None

    def run_command(self) -> None:
        self._wait_for(self._control.fileno())
        (arguments, env, folder, input_count), descriptors = self._control.receive()
        inputs, outputs = descriptors[:input_count], descriptors[input_count:]
        streams = [*((each, 0) for each in inputs), (outputs[0], 1), (outputs[-1], 2)]
        self._guard.check()
        self._exit_code = None
        os.chdir(folder)
        self._command = os.posix_spawn(
            _find(arguments[0], env),
            arguments,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, descriptor, number) for descriptor, number in streams],
            setpgroup=0,  # conda's and uv's Pythons lack `setsid`; this process's session has no terminal
            setsigmask=(),
            setsigdef=_RESET_SIGNALS,
        )
        for each in inputs:
            os.close(each)
        self._control.introduce()
        self._see_to_its_end(outputs[-1])
        now = {folder: _entries_of(folder) for folder in self._scratch}
        dropped = [
            os.path.join(folder, name)
            for folder, before in self._scratch.items()
            for name in sorted(now[folder].keys() - before.keys())
            if folder != _SHARED_MEMORY
        ]
        self._control.send((self._exit_code, dropped, now == self._scratch and not self._guard.failure))
        for output in outputs:  # only now, so that the end of the output wakes pycoded when the result is there
            os.close(output)

    def _see_to_its_end(self, errors: int) -> None:
        while self._exit_code is None:
            if self._wait_for(self._deaths, self._control.fileno(), self._guard.alarm) != self._deaths:
                break
            self._reap()
        if not self._guard.failure:  # or every moment shows the command what it must not see
            self._end_all(signal.SIGTERM, time.monotonic() + self._grace)
        self._end_all(signal.SIGKILL, None)
        if self._guard.failure:
            os.write(errors, os.fsencode(f"\n[The sandbox ended the command: {self._guard.failure}.]\n"))

    def _end_all(self, number: int, deadline: float | None) -> None:
        if not self._reap():
            return
        try:
            os.kill(-1, number)
            os.kill(-1, signal.SIGCONT)
        except ProcessLookupError:
            pass
        while self._reap() and self._wait_for(self._deaths, deadline=deadline) is not None:
            pass

    def _reap(self) -> bool:
        """Return whether any process is left. Every orphan in the namespace becomes a child of this one."""
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.read(self._deaths, 65536)
        except BlockingIOError:
            pass
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command and self._exit_code is None:
                    self._exit_code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _wait_for(self, *descriptors: int, deadline: float | None = None) -> int | None:
        """The last of them that is readable, or None at the deadline. Requests about the network are met meanwhile."""
        while True:
            timeout = None if deadline is None else deadline - time.monotonic()
            if timeout is not None and timeout <= 0:
                return None
            poll = select.poll()
            for descriptor in (*descriptors, *([self._network.fileno()] if self._network else [])):
                poll.register(descriptor, select.POLLIN)
            ready = dict(poll.poll(timeout and timeout * 1000))
            if self._network and self._network.fileno() in ready:
                try:
                    hand_out_socket(self._network, self._network.receive()[0][1])
                except ConnectionError:
                    self._network = None
            for descriptor in reversed(descriptors):
                if descriptor in ready:
                    return descriptor


def _find(program: str, env: dict[str, str]) -> str:
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        if os.path.isfile(path := os.path.join(folder, program)) and os.access(path, os.X_OK):
            return path
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)


def _entries_of(folder: str) -> dict[str, int]:
    """Each one's inode, and for the folder itself its mode."""
    try:
        return {entry.name: entry.inode() for entry in os.scandir(folder)} | {".": os.stat(folder).st_mode}
    except OSError:
        return {}
