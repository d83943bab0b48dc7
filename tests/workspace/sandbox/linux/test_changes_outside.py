"""The user goes on working while commands run: they save files and fill caches."""

import os
import shutil
import time

import psutil
import pytest
from support.rungs import open_rung

from pycoded.workspace.sandbox.linux.bubblewrap import Bubblewrap
from pycoded.workspace.sandbox.plan import Place

only_namespaces = pytest.mark.parametrize("sandboxed", ["namespaces"], indirect=True)
only_bubblewrap = pytest.mark.parametrize("sandboxed", ["bubblewrap"], indirect=True)


def rename_over(path):
    path.with_name("saving").write_text("new secret")
    path.with_name("saving").rename(path)


def move_aside(path):
    path.rename(path.with_name("backup"))
    path.write_text("new secret")


def remove_first(path):
    path.unlink()
    time.sleep(0.05)
    path.write_text("new secret")


def replace_folder(path):
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_text("new secret")


SAVES = [rename_over, move_aside, remove_first, replace_folder]


def wait_until_mounted(job, path):
    with open(f"/proc/{job.pid}/mountinfo") as table:
        while f" {path} " not in table.read():
            table.seek(0)
            assert job.poll() is None
            time.sleep(0.01)


@only_namespaces
@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize(
    ("kind", "source", "seen"), [("hidden", "", ""), ("readable", "", "new secret"), ("readable", "copy", "clean")]
)
def test_a_file_that_the_user_saves_stays_hidden_or_locked(box, make, project, save, kind, source, seen):
    make({"app/.env": "secret", "copy": "clean"})
    script = "echo up; until [ -e go ]; do sleep .01; done; cat app/.env; exec 2>&-; : > app/.env || mv app b || echo ."
    job = box.start(script, box.place(kind, "app/.env", source and project / source))

    for _ in range(2):
        save(project / "app/.env")
        wait_until_mounted(job, project / "app/.env")
    (project / "go").touch()

    assert job.stdout.read().decode() == f"{seen}.\n"


@only_bubblewrap
@pytest.mark.parametrize("save", SAVES)
def test_a_command_is_ended_if_a_saved_file_cannot_be_hidden_again(box, make, project, save):
    make({"app/.env": "secret"})
    job = box.start("echo up; sleep 300", box.place("hidden", "app/.env"))

    save(project / "app/.env")

    assert f"ended the command: {project}/app/.env was replaced from outside" in job.stdout.read().decode()
    assert job.wait() == -9


def test_a_command_is_ended_if_a_hidden_file_becomes_a_link(box, make, project):
    make({".env": "secret"})
    job = box.start("echo up; sleep 300", box.place("hidden", ".env"))

    (project / "link").symlink_to("elsewhere")
    (project / "link").rename(project / ".env")

    assert "could not be hidden or locked again" in job.stdout.read().decode()


@pytest.fixture
def cache(home, tmp_path):
    (home / "a,b:c").mkdir()
    (home / "a,b:c/package").write_text("real\n")
    (home / "a,b:c/login").write_text("token\n")
    return Place("overlaid", str(home / "a,b:c"), str(tmp_path / "store,1"))


@pytest.fixture
def overlaid(box, cache):
    """Runs a command in the cache."""
    if box.run("cat ~/a*/package", cache).exit_code:
        pytest.skip("no overlays here")
    return lambda command, *places: box.run(f"cd ~/a*; {command}", cache, *places).output


def test_a_cache_is_warm_and_writable_and_the_real_one_never_changes(overlaid, cache):
    assert (
        overlaid("cat package login; echo poison > package; mkdir new", Place("hidden", f"{cache.path}/login"))
        == "real\n"
    )

    assert overlaid("cat package; ls") == "poison\nlogin\nnew\npackage\n"
    assert sorted(os.listdir(cache.path)) == ["login", "package"]
    with open(f"{cache.path}/package") as package:
        assert package.read() == "real\n"


def test_what_the_user_adds_to_a_cache_shows_in_the_next_command(overlaid, cache):
    for n in range(5):
        assert overlaid(f"test -e {n} || echo missing") == "missing\n"
        os.mkdir(f"{cache.path}/{n}")
        assert overlaid(f"test -e {n} && echo there") == "there\n"


def test_a_command_can_use_a_cache_while_a_job_does(box, overlaid, cache):
    job = box.start("cd ~/a*; touch job; echo up; sleep 300", cache)

    assert overlaid("echo mine > file; cat file package") == "mine\nreal\n"
    box.shell.end(job)
    assert overlaid("ls job") == "job\n"


def test_the_next_run_has_what_commands_wrote_to_a_cache(box, overlaid, cache, sandboxed, folder, open_box):
    overlaid("echo kept > file")
    box.rung.close()

    with open_rung(sandboxed, folder) as rung:
        assert open_box(rung).run("cat ~/a*/file", cache).output == "kept\n"


@only_namespaces
def test_what_commands_wrote_to_a_cache_is_dropped_after_a_crash(box, overlaid, cache):
    job = box.start("cd ~/a*; mkdir half; touch half/written; chmod 500 half; echo up; sleep 300", cache)

    psutil.Process(job.pid).parent().kill()
    job.wait()

    assert overlaid("ls") == "login\npackage\n"


def test_a_cache_that_cannot_be_overlaid_is_empty_and_writable(box, cache):
    shutil.rmtree(cache.path)

    assert box.run("cd ~/a*; ls; echo kept > file", cache) == (0, "", [])
    assert box.run("cat ~/a*/file", cache).output == "kept\n"


@only_bubblewrap
def test_a_bubblewrap_without_overlays_gives_an_empty_cache(sandboxed, cache, folder, open_box, tmp_path):
    old = tmp_path / "bwrap"
    old.write_text(f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n')
    old.chmod(0o755)
    box = open_box(Bubblewrap(str(old), lambda _: lambda: None, folder))

    assert box.run("cd ~/a*; ls; echo kept > file", cache, Place("hidden", f"{cache.path}/none")).output == ""
    assert box.run("cat ~/a*/file", cache).output == "kept\n"
