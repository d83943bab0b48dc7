"""The installed command, forked from a process that has made its imports, which are most of a short run's time.

It is still the installed script, in a process of its own that is the test's child. Where the start itself could
matter, it starts in the ordinary way. The same goes for `python -c`, and for two of the parsers.
"""

import ctypes
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
from pathlib import Path

from support.caps import LIMITS
from support.installed import COMMAND

# CI sets this, since imports that were made beforehand would hide a fault in their order.
COLD_VARIABLE = "PYCODED_TEST_COLD_STARTS"
is_wanted = sys.platform == "linux" and not os.environ.get(COLD_VARIABLE)  # read at import: tests clear the environment
capped_command = None  # a wrapper that sets the caps, and then runs the installed command
# Those that each assistant starts anew. A test that finds one by its command line takes `cold`.
PARSERS = ("pycoded.workspace.diagnostics.syntax.worker", "pycoded.workspace.search.symbols.worker")
PLAIN_OPTIONS = {"stdin", "stdout", "stderr", "text", "start_new_session"}
LANG = "C.UTF-8"
READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TEXTUAL", "ESCDELAY")
# Run in the child, as `preexec_fn` is unsafe beside the server's threads.
TAKE_TERMINAL = (
    "import fcntl, os, signal, sys, termios;"
    "fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
    "[signal.signal(each, signal.SIG_DFL) for each in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE)];"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)
PR_SET_CHILD_SUBREAPER = 36
_asking = threading.Lock()


class Process(subprocess.Popen):
    """A Popen that forks if it can. One that `takes_terminal` leads a session on the terminal that is its input."""

    def __init__(self, argv, *, cwd=None, env=None, takes_terminal=False, may_fork=True, **options):
        environment = {name: str(value) for name, value in (os.environ if env is None else env).items()}
        for_imports = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
        is_plain = options.keys() <= PLAIN_OPTIONS and for_imports == {"LANG": LANG}
        program = _program_of(argv)
        self.is_forked = bool(is_wanted and may_fork and is_plain and program)
        is_leader = options["start_new_session"] = takes_terminal or options.get("start_new_session", False)
        limits = LIMITS if argv[0] == capped_command else {}
        self._request = program, os.path.abspath(cwd or "."), environment, limits, is_leader, takes_terminal
        if takes_terminal and not self.is_forked:
            argv = [sys.executable, "-I", "-S", "-c", TAKE_TERMINAL, *argv]
        super().__init__(argv, cwd=cwd, env=env, **options)

    def _execute_child(self, argv, *rest):
        if not self.is_forked:
            return super()._execute_child(argv, *rest)
        pipes = rest[9:15]  # both ends of each stream, as Popen has made them
        streams = [own if given == -1 else given for own, given in enumerate((pipes[0], pipes[3], pipes[5]))]
        self.pid = _fork(self._request, streams)
        self._child_created = True
        return self._close_pipe_fds(*pipes)


def run(argv, input=None, timeout=None, check=False, **options):
    """As `subprocess.run`, with both outputs captured as text."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with Process(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            outputs = process.communicate(input, timeout)
        finally:
            process.kill()
    assert not (check and process.returncode), outputs
    return subprocess.CompletedProcess(argv, process.returncode, *outputs)


def _program_of(argv):
    """How the forked process is to run it, what it runs, and the arguments. None if it is none of ours."""
    words = list(map(os.fspath, argv))
    if argv[0] in (COMMAND, capped_command):
        return "script", str(COMMAND), words[1:]
    if words[:2] == [sys.executable, "-c"]:
        return "text", words[2], words[3:]
    if words[:3] == [sys.executable, "-P", "-m"] and words[3] in PARSERS:
        return "module", words[3], words[4:]
    return None


def _fork(request, streams):
    """The new process is orphaned at once, and for that moment this one adopts orphans."""
    prctl = ctypes.CDLL(None).prctl
    with _asking:
        _, channel = _parent()
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(channel, [pickle.dumps(request)], streams)
            return int(channel.recv(32))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@functools.cache
def _parent():
    """It ends when this process does, which closes the channel."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-P", Path(__file__).with_name("parent.py")]
        process = subprocess.Popen(argv, stdin=theirs, stdout=subprocess.DEVNULL, cwd="/", env={"LANG": LANG})
    assert ours.recv(32) == b"ready"
    return process, ours
