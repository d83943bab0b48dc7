"""A Planner on a real Project, and what its plans show."""

import os
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.layout import Layout
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.sandbox.planner import Planner

KEY = "-----BEGIN PRIVATE KEY-----\n" + "bWFkZS11cA" * 7 + "\n-----END PRIVATE KEY-----\n"
TOKEN = "q7Zk2Lm9Xw4Rt8Vb3Nc6Hy1"


def write(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder, files):
    write(folder, files)
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        git(folder, *arguments)


class Shown:
    """What a command would find under one plan. Paths are absolute, or relative to the root."""

    def __init__(self, plan):
        self.plan = plan
        self._layout = Layout({place.path: place for place in plan.places})

    def place(self, path):
        return self._layout.at(os.path.realpath(Path(self.plan.folder, path)))

    def kind(self, path):
        place = self.place(path)
        if not place or place.kind == "scratch" or (place.kind == "writable" and place.source):
            return "absent"
        return place.kind

    def text(self, path):
        assert self.kind(path) != "absent"
        place = self.place(path)
        return "" if place.kind == "hidden" else Path(self.plan.folder, place.source or path).read_text()


class Planning:
    def __init__(self, project, planner, folder):
        self.project, self.planner, self.folder = project, planner, folder

    def show(self, **access):
        """Takes a checkpoint first, unless the command only reads."""
        tree = None
        if not (access.get("only_reads") or "named" in access):
            self.project.recorder.unsaved(Event(), lambda text: None)
            with self.project.recorder.journal() as journal:
                tree = journal.tree()
        paths = {
            name: tuple(str(self.project.root / path) for path in access[name])
            for name in access.keys() & {"named", "readable", "writable"}
        }
        return Shown(self.planner.plan(Access(**access | paths), self.project.shell.env, tree))


@contextmanager
def open_planning(root, *, added=(), denials=tuple, passed=()):
    with TemporaryDirectory() as name, closing(Project(root, os.environ, added=added, denials=denials)) as project:
        folder = Path(name).resolve()
        with closing(
            Planner(project.root, project.added, project.inventory, project.secrets, folder, passed)
        ) as planner:
            yield Planning(project, planner, folder)
