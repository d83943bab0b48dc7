import os
import sys
from contextlib import closing
from threading import Event
from typing import NamedTuple

import pytest
from support.rungs import open_rung

from pycoded.workspace.process.shell import Shell
from pycoded.workspace.sandbox.ladder import system_places
from pycoded.workspace.sandbox.plan import Place, Plan

collect_ignore_glob = [] if sys.platform == "linux" else ["*.py"]


class Ran(NamedTuple):
    exit_code: int
    output: str
    dropped: list[str]


class Box:
    """A rung, and a plan in which the project is writable, the home is empty and /tmp is private."""

    def __init__(self, rung, project, home, folder):
        self.rung = rung
        self.project = project
        self.shell = Shell(project, {"PATH": "/usr/bin:/bin", "HOME": str(home)})
        self.python = os.path.realpath(sys.executable)
        (folder / "tmp").mkdir(exist_ok=True)
        self.places = [
            *system_places(),
            Place("writable", "/tmp", str(folder / "tmp")),
            Place("scratch", str(home)),
            Place("readable", os.path.realpath(sys.base_prefix)),
            Place("writable", str(project)),
        ]

    def place(self, kind, path, source=""):
        return Place(kind, str(self.project / path), str(source))

    def launch(self, places=(), is_offline=False):
        def launch(arguments, env, merged):
            plan = Plan([*self.places, *places], str(self.project), env, is_offline)
            self.last = self.rung.start(plan, arguments, merged=merged)
            return self.last

        return launch

    def run(self, command, *places, is_offline=False):
        arguments = ["/bin/bash", "-c", command] if isinstance(command, str) else command
        result = self.shell.run(arguments, 120, Event(), merged=True, launch=self.launch(places, is_offline))
        return Ran(result.exit_code, result.stdout.text(60_000, ""), list(self.last.dropped))

    def run_python(self, code, *places, is_offline=False):
        return self.run([self.python, "-c", code], *places, is_offline=is_offline)

    def start(self, command, *places):
        """A command that has printed its first line."""
        process = self.shell.start(["/bin/bash", "-c", command], merged=True, launch=self.launch(places))
        process.first_line = process.stdout.readline().decode()
        return process


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path.resolve() / "run").mkdir()
    return path


@pytest.fixture
def open_box(project, home, folder):
    return lambda rung: Box(rung, project, home.resolve(), folder)


@pytest.fixture
def box(sandboxed, open_box, folder):
    with open_rung(sandboxed, folder) as rung, closing((box := open_box(rung)).shell):
        yield box
