"""What a plan leaves writable in the project, and what it locks or hides."""

import os
import socket
import sqlite3
import sys
import time
from contextlib import closing

import pytest
from support.plans import KEY, TOKEN, commit_all, denying, git, write

from pycoded.errors import ToolError
from pycoded.workspace.history.recording import capture, walk
from pycoded.workspace.sandbox.plan import NoSandbox
from pycoded.workspace.sandbox.planning import planner, survey

ACCESSES = [{}, {"only_reads": True}]


def test_the_project_and_added_folders_are_writable_unless_the_command_only_reads(planning, project, tmp_path):
    commit_all(project, {"a.py": ""})
    commit_all(tmp_path / "library", {"b.py": ""})
    write(tmp_path, {"library/.env": "A=1", "other/c.py": ""})
    opened = planning(added=[tmp_path / "library"])
    paths = ["a.py", "../library/b.py", ".git/HEAD", "../library/.git/HEAD", "../library/.env", "../other/c.py"]

    assert list(map(opened.show().kind, paths)) == ["writable"] * 2 + ["readable"] * 2 + ["hidden", "absent"]
    assert list(map(opened.show(only_reads=True, writable=["a.py"]).kind, paths[:4])) == ["readable"] * 4


@pytest.mark.parametrize("access", ACCESSES)
def test_untracked_secrets_are_hidden_by_name_link_or_content(planning, project, access):
    commit_all(project, {".gitignore": "data/\nnode_modules/\ndist/\n", "tests/test.key": KEY})
    secret = [".env", "api/.env.local", "data/deep/notes.txt", "settings", "dist/.env"]
    write(project, dict.fromkeys(secret, "A=1") | {"data/deep/notes.txt": KEY})
    write(project, {"node_modules/x/.npmrc": "a=1", "empty/.env": ""})
    (project / ".env.production").symlink_to("settings")
    opened = planning()

    shown = opened.show(**access)

    assert {shown.kind(path) for path in secret} == {"hidden"}
    assert "hidden" not in map(shown.kind, ["tests/test.key", "node_modules/x/.npmrc", "empty/.env"])
    assert sorted(opened.planner.secret_files()) == sorted(secret)


@pytest.mark.parametrize("access", ACCESSES)
def test_a_secret_that_appears_or_leaves_the_index_is_hidden_from_the_next_command(planning, project, access):
    commit_all(project, {"deep/er/server.txt": KEY})
    opened = planning()
    time.sleep(0.05)  # so that the folders' stamps are trusted
    assert opened.show(**access).kind("deep/er/server.txt") != "hidden"

    git(project, "rm", "--cached", "deep/er/server.txt")
    assert opened.show(**access).kind("deep/er/server.txt") == "hidden"
    write(project, {"deep/.env": "A=1"})
    assert opened.show(**access).kind("deep/.env") == "hidden"


def test_a_grant_shows_one_secret_and_consent_shows_all_but_keeps_locks(planning, project):
    write(project, {".env": "A=1", "api/.env": "B=1", ".envrc": "export C=1"})
    opened, paths = planning(), [".env", "api/.env", ".envrc"]

    assert list(map(opened.show(readable=[".env"]).kind, paths)) == ["readable", "hidden", "hidden"]
    assert list(map(opened.show(writable=["api"]).kind, paths)) == ["hidden"] * 3
    assert list(map(opened.show(sees_secrets=True).kind, paths)) == ["writable", "writable", "readable"]


def test_denied_paths_stay_hidden_whatever_is_granted(planning, project):
    write(project, {"private/a.txt": "a", "notes/b.md": "b", ".next/deep/c.map": "c"})
    opened = planning(denials=denying("private/", "notes/*.md", "*.map"))

    for access in ({}, {"named": []}, {"writable": ["private/a.txt", "notes/b.md"], "sees_secrets": True}):
        assert set(map(opened.show(**access).kind, ["private/a.txt", "notes/b.md", ".next/deep/c.map"])) == {"hidden"}


@pytest.mark.parametrize("access", [*ACCESSES, {"named": []}])
def test_a_secret_stays_hidden_when_its_folder_is_passed_off_as_a_cache_or_a_repository(planning, project, access):
    write(project, {"data/.env": "A=1", "api/.env": "B=1"})
    opened = planning()
    opened.show()

    write(project, {"data/CACHEDIR.TAG": ""})
    commit_all(project / "api", {})

    for shown in (opened.show(**access), opened.show(**access)):
        assert list(map(shown.kind, ["data/.env", "api/.env"])) == ["hidden", "hidden"]


def test_a_command_that_names_its_files_is_planned_with_no_walk(planning, project, monkeypatch):
    commit_all(project, {"tracked.key": KEY, "a.py": ""})
    write(project, {"deep/key.txt": KEY, "deep/.env": "A=1"})
    (project / "link").symlink_to("deep/.env")
    monkeypatch.delattr(survey.Survey, "refresh")

    shown = planning().show(named=["deep/key.txt", "link", "tracked.key", "a.py", "missing"])

    assert (
        list(map(shown.kind, ["deep/key.txt", "deep/.env", "tracked.key", "a.py"])) == ["hidden"] * 2 + ["readable"] * 2
    )


@pytest.mark.parametrize("access", ACCESSES)
def test_only_a_folder_that_changed_is_judged_again(planning, project, monkeypatch, access):
    commit_all(project, {f"folder{number}/inner/a.py": "" for number in range(20)})
    opened, judged, judge = planning(), [], survey.Survey._judge
    time.sleep(0.05)
    opened.show(**access)
    monkeypatch.setattr(survey.Survey, "_judge", lambda *arguments: judged.append(arguments[2]) or judge(*arguments))

    write(project, {"folder3/inner/.env": "A=1", "folder3/inner/b.py": ""})
    git(project, "add", "folder3/inner/b.py")

    assert opened.show(**access).kind("folder3/inner/.env") == "hidden"
    assert judged == ["", "folder3", "inner"]


def test_untracked_files_that_start_programs_are_locked_and_tracked_ones_are_not(planning, project):
    commit_all(project, {".husky/pre-commit": "true", ".pre-commit-config.yaml": "", "tools/hooks/pre-push": ""})
    locked = [".husky/_/h", ".mcp.json", "web/.vscode/tasks.json", "tools/hooks/post-merge", "linked.sh"]
    write(project, dict.fromkeys(locked, "true"))
    (project / ".zshrc").symlink_to("linked.sh")
    git(project, "config", "core.hooksPath", "tools/hooks")
    opened = planning()

    shown = opened.show()

    assert {shown.kind(path) for path in locked} == {"readable"}
    assert set(map(shown.kind, [".husky/pre-commit", ".pre-commit-config.yaml", "tools/hooks/pre-push"])) == {
        "writable"
    }
    granted = opened.show(writable=[".mcp.json", "web/.vscode/tasks.json"])
    assert list(map(granted.kind, [".mcp.json", "web/.vscode/tasks.json", "web/.vscode"])) == ["writable"] * 2 + [
        "readable"
    ]


def test_what_the_checkpoint_could_not_keep_is_read_only_until_granted(planning, project, monkeypatch):
    commit_all(project, {".gitignore": "data/\nmany/\n"})
    write(project, {"data/small.csv": "1", **{f"many/{number}": "" for number in range(30)}, "many/.env": "A=1"})
    monkeypatch.setattr(capture, "MAX_KEPT_FILE_BYTES", 1000)
    monkeypatch.setattr(walk, "MAX_DATA_ENTRIES", 20)
    with closing(sqlite3.connect(project / "data/app.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (a);")
        opened, unkept = planning(), ["data/app.db", "data/app.db-wal", "data/app.db-shm", "many/3"]

        shown = opened.show()

        assert {shown.kind(path) for path in unkept} == {"readable"}
        assert (shown.kind("data/small.csv"), shown.kind("many/.env")) == ("writable", "hidden")
        assert set(map(opened.show(writable=["data/app.db", "many"]).kind, unkept)) == {"writable"}


def test_a_crowd_of_locked_or_hidden_files_takes_one_place(planning, project, monkeypatch):
    commit_all(project, {".gitignore": "data/\nkeys/\n", "a.py": ""})
    write(project, {f"data/{number}/big.bin": "x" * 200 for number in range(30)})
    write(project, {f"keys/{number}.key": "x" for number in range(30)})
    monkeypatch.setattr(capture, "MAX_KEPT_FILE_BYTES", 100)
    monkeypatch.setattr(planner, "MAX_MOUNTS", 10)

    shown = planning().show()

    inside = [(place.kind, os.path.basename(place.path)) for place in shown.plan.places if f"{project}/" in place.path]
    assert inside == [("readable", ".git"), ("readable", "data"), ("hidden", "keys")]


@pytest.mark.parametrize("access", ACCESSES)
def test_sockets_and_pipes_in_the_project_are_hidden(planning, project, monkeypatch, access):
    os.mkfifo(project / "pipe")
    monkeypatch.chdir(project)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server.sock")

        assert set(map(planning().show(**access).kind, ["pipe", "server.sock"])) == {"hidden"}


def test_files_shared_with_a_cache_are_parted_before_a_command_that_writes(planning, project, home):
    write(home, {"cache/module.py": "#!original", "cache/later.py": "later"})
    write(project, {".venv/pyvenv.cfg": "", ".venv/lib/python3/site-packages/own.py": ""})
    packages = project / ".venv/lib/python3/site-packages"
    (packages / "module.py").hardlink_to(home / "cache/module.py")
    (packages / "again.py").hardlink_to(home / "cache/module.py")
    (packages / "twin.py").hardlink_to(packages / "own.py")
    opened = planning()
    opened.show(only_reads=True)
    assert (home / "cache/module.py").stat().st_nlink == 3

    opened.show()
    time.sleep(0.02)
    (packages / "later.py").hardlink_to(home / "cache/later.py")
    opened.show()

    assert [path.stat().st_nlink for path in (home / "cache").iterdir()] == [1, 1]
    assert (packages / "module.py").read_text() == "#!original" and os.access(packages / "module.py", os.X_OK)
    assert (packages / "twin.py").samefile(packages / "own.py")


def test_pycodeds_own_installation_is_read_only_in_the_project(planning, project, monkeypatch):
    write(project, {".venv/pyvenv.cfg": ""})
    monkeypatch.setattr(sys, "prefix", str(project / ".venv"))

    assert planning().show().kind(".venv/pyvenv.cfg") == "readable"


def test_pycodeds_own_files_and_the_keys_stay_hidden_when_the_home_is_granted(planning, project, home):
    write(home, {".ssh/id_rsa": KEY, ".netrc": TOKEN, ".bashrc": "", "notes.txt": "", ".ruby_coded/auth": TOKEN})
    write(project, {"dotfiles/pycoded.yaml": TOKEN})
    (home / ".ruby_coded/tools.yaml").symlink_to(project / "dotfiles/pycoded.yaml")

    shown = planning().show(writable=[home, home / ".ruby_coded", home / ".ruby_coded/auth"], sees_secrets=True)

    hidden = [home / ".ssh/id_rsa", home / ".netrc", home / ".ruby_coded/auth", "dotfiles/pycoded.yaml"]
    assert {shown.kind(path) for path in hidden} == {"hidden"}
    assert (shown.kind(home / "notes.txt"), shown.kind(home / ".bashrc")) == ("writable", "readable")


def test_a_grant_for_the_whole_machine_is_refused(planning):
    with pytest.raises(ToolError, match="cannot be granted"):
        planning().show(readable=["/"])


def test_a_project_that_holds_the_home_has_no_sandbox(planning, home):
    with pytest.raises(NoSandbox, match="holds your home folder"):
        planning(home)


def test_a_failure_is_explained_by_a_link_that_leads_through_a_folder_outside(inside, project, home):
    (home / "envs/app/bin").mkdir(parents=True)
    (home / "envs/app/bin/python").symlink_to("/bin/sh")
    (project / ".venv").symlink_to(home / "envs/app")

    ran = inside().run(".venv/bin/python -c :")

    assert (ran.code, [place.path for place in ran.explained]) == (127, [f"{home}/envs/app/bin"])


def test_a_failure_is_explained_by_the_paths_that_the_plan_hides_locks_or_lacks(planning, project, home):
    commit_all(project, {"a.py": ""})
    write(project, {".env": "A=1", ".mcp.json": "{}"})
    write(home, {"my data/input.csv": ""})
    opened = planning()
    output = f"""Traceback (most recent call last):
  File "/usr/lib/os-release", line 1, in a.py
  File "{project}/.mcp.json", line 1
FileNotFoundError: [Errno 2] No such file or directory: '{home}/my data/input.csv'
cat: {home}/never-there: No such file or directory
no DATABASE_URL in .env.
/bin/sh: 1: cannot create /dev/stdout: Permission denied
fatal: Unable to create '{project}/.git/index.lock': Read-only file system
"""

    places = opened.planner.explain(opened.show().plan, output)

    assert {place.path for place in places} == {f"{project}/.git", f"{project}/.env", f"{home}/my data/input.csv"}
    assert all(place.why for place in places)


def test_a_command_cannot_write_through_a_hard_link_to_a_file_outside(inside, project, home):
    commit_all(project, {".gitignore": "data/\n", "a.py": "mine", "own.py": "", "data/small.csv": ""})
    write(home, {"table.csv": "mine"})
    (project / "twin.py").hardlink_to(project / "own.py")
    opened = inside()
    opened.output("true")
    (home / "a.py").hardlink_to(project / "a.py")
    (project / "data/table.csv").hardlink_to(home / "table.csv")

    ran = opened.run("echo new > own.py; echo new > a.py; echo new > data/table.csv")

    assert [(home / name).read_text() for name in ("a.py", "table.csv")] == ["mine", "mine"]
    assert ["hard link" in place.why for place in ran.explained] == [True, True]
    assert (project / "twin.py").read_text() == "new\n" and (home / "a.py").samefile(project / "a.py")
    opened.output("echo granted > a.py", writable=["a.py"])
    assert (home / "a.py").read_text() == "granted\n"


def test_a_file_is_locked_once_its_other_name_has_moved_out_of_the_project(inside, project, home):
    write(project, {"own.py": "mine"})
    (project / "twin.py").hardlink_to(project / "own.py")
    opened = inside()
    opened.output("true")
    (project / "twin.py").rename(home / "twin.py")

    opened.run("echo new > own.py")

    assert (home / "twin.py").read_text() == "mine"


def test_a_project_that_was_copied_with_hard_links_gets_files_of_its_own(planning, project, home, monkeypatch):
    names = [f"{number}.py" for number in range(4)]
    write(home, dict.fromkeys(names, "text"))
    with closing(sqlite3.connect(home / "app.db")) as database:
        database.execute("create table rows (a)")
    for name in (*names, "app.db"):
        (project / name).hardlink_to(home / name)
    monkeypatch.setattr(planner, "MAX_MOUNTS", 3)

    shown = planning().show()

    found = {(shown.kind(name), (project / name).read_text(), (home / name).stat().st_nlink) for name in names}
    assert found == {("writable", "text", 1)}
    assert shown.kind("app.db") == "readable"  # a program that has it open would go on with the old file


def test_a_repository_at_the_top_of_a_build_folder_is_read_only(planning, project):
    commit_all(project, {".gitignore": "dist/\n"})
    commit_all(project / "dist", {"index.html": ""})
    opened = planning()

    assert list(map(opened.show().kind, ["dist/.git/HEAD", "dist/index.html"])) == ["readable", "writable"]
    assert opened.show(writes_git=True).kind("dist/.git/HEAD") == "writable"
