"""What holds for a job after it has started: it stands still for an undo, and the files that it makes are its own."""

import os
import sqlite3
import sys
from contextlib import closing
from threading import Event

import psutil
import pytest
from support.web import wait_until

from pycoded.workspace import databases
from pycoded.workspace.git.repository import Repository
from pycoded.workspace.history.undoing.restorer import Restorer
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.sandbox.sandbox import SandboxSettings
from pycoded.workspace.workspace import Workspace

PYTHON = os.path.realpath(sys.executable)
LOCKING = """
import sqlite3, time
database = sqlite3.connect("app.db", isolation_level=None)
database.execute("BEGIN EXCLUSIVE")
open("begun.log", "w").close()
time.sleep(0.5)
database.execute("ROLLBACK")
time.sleep(300)
"""


@pytest.fixture
def workspace(sandboxed, project, make, git):
    make({".gitignore": "*.log\n*.db*\n", "job.py": LOCKING})
    git("add", ".")
    git("commit", "-m", "First")
    with closing(Project(project, os.environ, sandbox=SandboxSettings(sandboxed))) as opened:
        yield Workspace(opened)


def start(workspace, command):
    workspace.record.begin_turn("Start")
    job = workspace.start_job(command, Event(), print, Access())
    wait_until((workspace.root / "begun.log").exists)
    return job


def plan_to_undo(workspace, command):
    turn = workspace.record.begin_turn("Work")
    assert workspace.run_command(command, 30, Event(), print, access=Access(writes_git=True)).exit_code == 0
    return Restorer(workspace).plan([turn], Event())


def states_of_job():
    ours = (each for each in psutil.Process().children(recursive=True) if each.status() != psutil.STATUS_ZOMBIE)
    return {each.status() for each in ours if each.cmdline()[-1:] == ["job.py"]}


def test_a_job_is_paused_while_git_restores_an_index(workspace, git, monkeypatch):
    def run(self, arguments, *others):
        if arguments[0] == "update-index":
            seen.append(states_of_job())
        return real(self, arguments, *others)

    seen, real = [], Repository.run
    monkeypatch.setattr(Repository, "run", run)
    plan = plan_to_undo(workspace, "touch new; git add new")
    start(workspace, f"{PYTHON} job.py")

    Restorer(workspace).apply(plan, set(), "Undo")

    assert seen == [{psutil.STATUS_STOPPED}] and "new" not in git("ls-files")
    wait_until(lambda: states_of_job() == {psutil.STATUS_SLEEPING})


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_job_is_paused_while_a_database_is_restored_and_can_let_go_of_its_lock(workspace, project, monkeypatch, mode):
    def restore(*arguments):
        seen.append(states_of_job())
        return real(*arguments)

    with closing(sqlite3.connect(project / "app.db")) as database:
        database.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t AS SELECT 1;")
        plan = plan_to_undo(
            workspace, f"""{PYTHON} -c 'import sqlite3; sqlite3.connect("app.db").execute("DROP TABLE t")'"""
        )
        start(workspace, f"{PYTHON} job.py")
        seen, real = [], databases._write_through_sqlite
        monkeypatch.setattr(databases, "_write_through_sqlite", restore)

        Restorer(workspace).apply(plan, set(), "Undo")

        assert database.execute("SELECT * FROM t").fetchall() == [(1,)]
    assert seen and all(each == {psutil.STATUS_STOPPED} for each in seen)


def test_a_shell_with_job_control_does_not_notice_a_pause(workspace, project):
    job = start(workspace, "set -m; sh -c 'touch begun.log; until [ -e go.log ]; do sleep 0.1; done'; echo status $?")
    for _ in range(100):
        with workspace.project.sandbox.paused():
            pass
    (project / "go.log").touch()
    job.wait(20, Event(), for_output=False)

    assert job.take_output().ends() == "status 0\n"


@pytest.mark.parametrize("swapped", ["inner", "inner/.git"])
def test_no_index_is_restored_through_a_link_made_after_the_preview(workspace, project, tmp_path, git, swapped):
    for top in (project / "inner", tmp_path / "other"):
        git("init", str(top))
        (top / "a").write_text("text")
    git("-C", "inner", "add", "a")
    plan = plan_to_undo(workspace, "git -C inner rm --cached a")
    (project / swapped).rename(project / "moved")
    (project / swapped).symlink_to(tmp_path / swapped.replace("inner", "other"))

    _, done = Restorer(workspace).apply(plan, set(), "Undo")

    assert "inner/.git" in done.left and not (tmp_path / "other/.git/index").exists()


def test_a_job_can_write_and_read_an_env_file_of_its_own(workspace, project):
    job = start(workspace, "for key in A B; do echo $key=1 >> .env; sleep 0.1; done; cp .env begun.log")
    job.wait(20, Event(), for_output=False)

    assert (project / "begun.log").read_text() == (project / ".env").read_text() == "A=1\nB=1\n"
