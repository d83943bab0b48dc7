import errno
import os

import pytest

from pycoded.errors import ToolError
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


def test_a_move_that_fails_halfway_keeps_its_source(project, monkeypatch):
    def disk_is_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    (project / "a").write_bytes(b"\0x")
    workspace = Workspace(Project(project, {}))
    workspace.files.move("a", "b")
    monkeypatch.setattr(os, "replace", disk_is_full)
    with pytest.raises(ToolError, match="No space"):
        workspace.apply(workspace.staging.close())
    assert os.listdir(project) == ["a"]
