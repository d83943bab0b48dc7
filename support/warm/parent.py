"""Imports pycoded once, and then forks a process for each command line that comes on standard input, a socket."""

import fcntl
import gc
import importlib
import os
import pickle
import resource
import runpy
import signal
import socket
import sys
import termios
import warnings
from pathlib import Path
from types import ModuleType

import pycoded

# Parts that few runs load, or that need an optional package.
LEFT_OUT = ("cli.questions", "bridges.litellm", "external.utcp.", "workspace.sandbox.linux.inside.")
LOADED_LATE = ("anyio._backends._asyncio", "yaml", "textual.pilot", "textual.scrollbar", "textual.layouts.factory")


def import_all():
    root = Path(pycoded.__file__).parent
    names = (".".join(path.relative_to(root).with_suffix("").parts) for path in sorted(root.rglob("[!_]*.py")))
    with warnings.catch_warnings(action="ignore"):
        for name in (*(f"pycoded.{name}" for name in names if not name.startswith(LEFT_OUT)), *LOADED_LATE):
            importlib.import_module(name)


def prepare():
    """What a run would work out on first use, and is the same in every run."""
    from pycoded.patterns import regex
    from pycoded.tools.tool import Tool
    from pycoded.tui.render.markdown import warm_up

    warm_up()
    first_uses = {type(regex("")): "search", Tool: "schema"}
    for each in gc.get_objects():
        if name := first_uses.get(type(each)):
            getattr(each, name)


def wait_for_fork(channel):
    """Returns only in a new process, which has the request's streams."""
    while True:
        request, streams, *_ = socket.recv_fds(channel, 2**20, 3)
        if not request:
            os._exit(0)
        *launch, limits, is_leader, takes_terminal = pickle.loads(request)
        reader, writer = os.pipe()
        if not (middle := os.fork()):
            if os.fork():
                os._exit(0)
            for own, given in enumerate(streams):
                os.dup2(given, own)
            for name, limit in limits.items():
                resource.setrlimit(name, (limit, limit))
            if is_leader:
                os.setsid()
            if takes_terminal:
                take_terminal()
            os.write(writer, b"%d" % os.getpid())
            return launch
        for each in (*streams, writer):
            os.close(each)
        os.waitpid(middle, 0)  # only then has the asker adopted it
        channel.send(os.read(reader, 32) or b"failed")
        os.close(reader)


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def main():
    gc.disable()
    import_all()
    prepare()
    gc.freeze()  # a collection in a child would copy every page
    with socket.socket(fileno=os.dup(0)) as channel:
        channel.send(b"ready")
        (kind, program, arguments), folder, environment = wait_for_fork(channel)
    os.closerange(3, 2**16)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__ = reopened_streams()
    os.chdir(folder)
    os.environ.update(environment)
    sys.argv = ["-c" if kind == "text" else program, *arguments]
    gc.enable()
    {"script": run_script, "text": run_text, "module": run_module}[kind](program)


def run_script(path):
    sys.path.insert(0, os.path.dirname(path))
    runpy.run_path(path, run_name="__main__")


def run_text(text):
    sys.path.insert(0, "")
    module = sys.modules["__main__"] = ModuleType("__main__")
    exec(text, vars(module))


def run_module(name):
    sys.modules.pop(name, None)
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def reopened_streams():
    """The old objects remember whether their old files could seek, and were terminals."""
    return [
        open(fd, old.mode, 1 if old.line_buffering or os.isatty(fd) else -1, old.encoding, old.errors, "\n", False)
        for fd, old in enumerate((sys.stdin, sys.stdout, sys.stderr))
    ]


if __name__ == "__main__":
    main()
