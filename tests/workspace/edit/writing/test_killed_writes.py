"""SIGKILL in the middle of a change to many files: the next start finishes it or takes it back, and says which."""

import asyncio
import os

import pytest
from support import warm
from support.headless import DONE
from support.installed import COMMAND
from support.workspaces import open_workspace

from pycoded.client import CodeModeClient
from pycoded.errors import ToolError
from pycoded.workspace.disk import node_at
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.writing.recovery import Intent, SoleWriter
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace

FINISHED, TAKEN_BACK = "It has now been finished", "It has been taken back"
OLD = {"a": "old", "b": "old", "c": "old", "twin": "old", "gone": "old", "source": "moved", "swap": "old", "z/x": "old"}
NEW = {"a": "new", "b": "new", "c": "new", "twin": "new", "target/file": "moved", "swap/inner": "new", "z": "new"}
ACTIONS = 12


def lay_out(project, files):
    for path, text in files.items():
        (project / path).parent.mkdir(exist_ok=True)
        (project / path).write_text(text)


def files_in(project):
    return {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()}


def kill_after(project, count, wanted, added=()):
    """Apply `wanted` in a process that dies after `count` actions, or with None before its files are ready."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 9
        return
    try:
        carry_out, done = Intent.carry_out, []

        def die(*_):
            os.kill(os.getpid(), 9)

        def counted(*arguments):
            done.append(carry_out(*arguments) if count else None)
            if len(done) >= count:
                die()

        Intent.carry_out = counted
        if count is None:
            SoleWriter.mark_ready = die
        workspace = Workspace(Project(project, {}, added=added))
        workspace.record.begin_turn("Change them")
        workspace.apply(ChangeSet(tuple(FileChange(path, node_at(project, path), new) for path, new in wanted.items())))
    finally:
        os._exit(1)


@pytest.fixture
def kill(project):
    """Kills a change with every kind of action in it."""
    lay_out(project, OLD)
    (project / "twin").unlink()
    os.link(project / "b", project / "twin")
    mode = node_at(project, "a").mode
    wanted = {path: Node("file", text.encode(), mode) for path, text in NEW.items() if path != "twin"}
    wanted |= {"gone": None, "source": None, "z/x": None, "swap": Node("directory")}
    return lambda count: kill_after(project, count, wanted)


def start(project):
    with open_workspace(project, {}) as workspace:
        return "\n".join(workspace.project.notices)


def undo(project):
    return warm.run([COMMAND, "undo", "--yes"], cwd=project).stdout


@pytest.mark.parametrize("count", [None, *range(ACTIONS + 1)])
def test_wherever_the_kill_falls_the_next_start_leaves_all_or_nothing(project, kill, count):
    kill(count)
    notice = start(project)
    assert (f"{FINISHED}." if count else TAKEN_BACK) in notice
    assert files_in(project) == (NEW if count else OLD)
    assert not start(project)


@pytest.mark.parametrize("count", [pytest.param(None, marks=pytest.mark.exhaustive), 5])
def test_undo_says_so_and_still_takes_back_a_change_to_300_files(project, count):
    old = {f"src/{number}.py": "old" for number in range(300)}
    lay_out(project, old)
    kill_after(project, count, {path: Node("file", b"new", node_at(project, path).mode) for path in old})
    assert (FINISHED if count else TAKEN_BACK) in undo(project)
    assert files_in(project) == old


@pytest.mark.parametrize("path", ["a", "c", "gone", "twin"])
def test_what_the_user_saved_since_stays(project, kill, path):
    kill(4)
    (project / path).write_text("mine")
    notice = start(project)
    saved = dict.fromkeys(["b", "twin"] if path == "twin" else [path], "mine")
    assert files_in(project) == NEW | saved
    assert ("left as it is" in notice) == (path != "a")  # `a` had been written before the kill


def test_a_move_whose_temporary_file_was_cleaned_away_keeps_its_source(project, kill):
    kill(4)
    for temporary in project.rglob(".pycoded-*"):
        temporary.unlink()
    assert "left as it is" in start(project)
    assert files_in(project)["source"] == "moved"


def test_nothing_is_finished_through_a_link_that_took_a_folders_place(project, kill, tmp_path):
    kill(4)
    (tmp_path / "outside").mkdir()
    (project / "target").symlink_to(tmp_path / "outside")
    assert "target/file" in start(project) and not os.listdir(tmp_path / "outside")


def test_an_instance_that_was_already_open_finishes_it_before_it_writes(project, kill):
    with open_workspace(project, {}) as workspace:
        kill(4)
        with pytest.raises(ToolError, match=FINISHED):
            workspace.apply(ChangeSet((FileChange("other", None, Node("file")),)))
    assert files_in(project) == NEW


def test_it_is_finished_where_the_project_has_moved_to(project, kill):
    kill(4)
    moved = project.rename(project.with_name("moved"))
    assert f"{FINISHED}." in start(moved) and files_in(moved) == NEW


def test_the_screen_says_so(kill, open_chat):
    kill(4)
    open_chat().wait_for_notice(FINISHED)


def test_a_run_says_so(kill, run, server):
    kill(4)
    server.script(DONE)
    assert FINISHED in run("--no-require-changes").stderr


def test_pycoded_tools_says_so_apart_from_its_result(project, kill):
    kill(4)
    argv = [COMMAND, "tools", "call", "read_file", "--arg", "path=c"]
    called = warm.run(argv, cwd=project)
    assert FINISHED in called.stderr and called.stdout.startswith("{") and "new" in called.stdout


def test_the_python_client_logs_it(project, kill, caplog):
    async def open_and_close():
        await (await CodeModeClient.create(workspace=project)).close()

    kill(4)
    asyncio.run(open_and_close())
    assert FINISHED in caplog.text


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_write_to_an_added_folder_is_never_finished_in_another(project, has_moved):
    lib, elsewhere = project.parent / "lib", project.parent / "elsewhere"
    for folder in (lib, elsewhere / "lib"):
        folder.mkdir(parents=True)
    wanted = {"../lib/a": Node("file", b"new"), "../lib/b": Node("directory"), "../lib/c": Node("file", b"new")}
    kill_after(project, 1, wanted, [lib])

    notice = start(project.rename(elsewhere / "project") if has_moved else project)

    assert sorted(os.listdir(lib)) == (["a"] if has_moved else ["a", "b", "c"])
    assert ("../lib/c" in notice) == has_moved and not os.listdir(elsewhere / "lib")
