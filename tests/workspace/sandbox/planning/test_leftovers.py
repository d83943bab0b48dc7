"""A run's own folder goes, whatever commands have put in their /tmp. Root never meets a closed folder, so these
tests prove most when they are run as a plain user."""

import os
import subprocess
import tempfile
from contextlib import closing
from threading import Event

import pytest

from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.planning import caches
from pycoded.workspace.sandbox.sandbox import SandboxSettings
from pycoded.workspace.workspace import Workspace

CLOSED_FOLDERS = "mkdir a b && touch a/file && ln -s {} b/link && chmod 0 a && chmod 500 b"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def run_once(project, rung, command):
    with closing(Project(project, os.environ, sandbox=SandboxSettings(rung))) as opened:
        assert Workspace(opened).run_command(command, 60, Event(), lambda text: None).exit_code == 0


def test_the_folder_goes_at_the_end_and_no_link_in_it_is_followed(sandboxed, project, home, temporary):
    (outside := home / "notes").touch()
    outside.chmod(0o444)

    run_once(project, sandboxed, "cd $TMPDIR && " + CLOSED_FOLDERS.format(outside))

    assert (os.listdir(temporary), outside.stat().st_mode & 0o777) == ([], 0o444)


def test_the_folder_of_a_run_that_was_killed_goes_when_the_next_starts(sandboxed, project, temporary):
    (left := temporary / "pycoded-sandbox-left").mkdir()
    subprocess.run(CLOSED_FOLDERS.format("nowhere"), shell=True, cwd=left, check=True)
    os.utime(left, (0, 0))

    run_once(project, sandboxed, ":")

    assert os.listdir(temporary) == []


def test_folders_too_deep_to_remove_are_no_crash(sandboxed, project, temporary):
    try:
        run_once(project, sandboxed, f"mkdir -p $TMPDIR/{'a/' * 1500}")
    finally:
        subprocess.run(["rm", "-rf", temporary], check=True)


def test_a_dependency_folder_too_deep_to_search_is_locked_and_a_cache_as_deep_is_no_crash(planning, project, tmp_path):
    deep = [project / "node_modules", tmp_path / "stores/one"]
    try:
        subprocess.run(["mkdir", "-p", *(f"{each}/{'a/' * 1500}" for each in deep)], check=True)

        caches.prune(deep[1])
        assert planning().show().kind("node_modules") == "readable"
    finally:
        subprocess.run(["rm", "-rf", *deep], check=True)
