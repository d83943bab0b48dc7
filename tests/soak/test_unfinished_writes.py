"""Kills and failures at the moments that chance seldom hits."""

import os
import sys
from pathlib import Path

import pytest
from support import warm
from support.workspaces import open_workspace

from pycoded.errors import ToolError
from pycoded.workspace.disk import node_at
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.writing.recovery import Overwrite
from pycoded.workspace.history.recording.recorder import Recorder
from pycoded.workspace.project import Project

OLD = b"old " * 10
KILLED_IN_AN_OVERWRITE = """
import os, sys
from pathlib import Path
from pycoded.workspace.edit.writing.recovery import Overwrite
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace
from tests.soak.test_unfinished_writes import rewriting

def die(overwrite):
    os.write(os.open(overwrite.location, os.O_WRONLY), overwrite.new[: int(sys.argv[3])])
    os.kill(os.getpid(), 9)

Overwrite.carry_out, root = die, Path(sys.argv[1])
Workspace(Project(root, {})).apply(rewriting(root, sys.argv[2].encode()))
"""


def rewriting(root, content):
    before = node_at(root, "file")
    return ChangeSet((FileChange("file", before, Node("file", content, before.mode)),))


@pytest.fixture
def linked(project):
    (project / "file").write_bytes(OLD)
    os.link(project / "file", project / "twin")
    return project / "twin"


def kill_after(project, new, count):
    argv = [sys.executable, "-c", KILLED_IN_AN_OVERWRITE, project, new, str(count)]
    assert warm.run(argv, cwd=Path(__file__).parents[2]).returncode == -9


@pytest.mark.parametrize(("new", "count"), [("short", 5), ("long " * 20, 7), ("long " * 20, 60)])
def test_a_hard_linked_file_torn_by_a_kill_is_whole_after_the_next_start(project, linked, new, count):
    kill_after(project, new, count)
    assert linked.read_bytes() not in (OLD, new.encode())
    Project(project, {}).close()
    assert linked.read_bytes() == OLD and linked.samefile(project / "file")


def test_what_the_user_saved_after_the_kill_is_left_alone(project, linked):
    kill_after(project, "short", 5)
    linked.write_text("mine")
    Project(project, {}).close()
    assert linked.read_text() == "mine"


def test_a_hard_linked_file_whose_write_fails_halfway_is_put_back(project, linked, monkeypatch):
    def run_out_of_room(overwrite):
        linked.write_bytes(overwrite.new[:60])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Overwrite, "carry_out", run_out_of_room)
    with open_workspace(project, {}) as workspace, pytest.raises(ToolError, match="No space"):
        workspace.apply(rewriting(project, b"long " * 20))
    assert linked.read_bytes() == OLD


def test_a_save_while_the_checkpoint_is_taken_is_kept_and_not_recorded_as_ours(project, linked, monkeypatch):
    record = Recorder.write

    def save_first(self, turn, changes, write, done):
        record(self, turn, changes, lambda: linked.write_text("mine") and write(), done)

    monkeypatch.setattr(Recorder, "write", save_first)
    with open_workspace(project, {}) as workspace:
        with pytest.raises(ToolError, match="changed on disk"):
            workspace.apply(rewriting(project, b"ours"))
        with workspace.project.recorder.journal() as journal:
            assert linked.read_text() == "mine" and not journal.turns()
