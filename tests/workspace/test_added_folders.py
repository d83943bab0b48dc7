"""`--add-dir`: another folder is worked in like the project, with the same review and undo."""

import os
import subprocess

import pytest
from support.front_ends import command
from support.installed import COMMAND


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def pycoded(folder, *arguments):
    ended = subprocess.run([COMMAND, *arguments], cwd=folder, env=os.environ, capture_output=True, text=True)
    assert "Traceback" not in ended.stderr and "Unexpected" not in ended.stderr
    return ended.stdout + ended.stderr


ORIGINAL = {"x.py": "def helper():\n    return 1\n", "sub/old.txt": "old\n"}


@pytest.fixture
def lib(project):
    return fill(project.parent / "lib", ORIGINAL)


def test_edits_and_commands_there_are_undone_by_a_run_without_the_flag(front_end, project, lib):
    front_end.added = [lib]
    front_end.work(
        [("read_file", {"path": str(lib / "x.py")})],
        [("edit_file", {"path": "../lib/x.py", "old_text": "1", "new_text": "2"})],
        [("write_file", {"path": "../lib/new/made.txt", "content": "made\n"})],
        [command("mv ../lib/sub ../lib/moved && echo more >> ../lib/moved/old.txt")],
    )
    changed = {"x.py": "def helper():\n    return 2\n", "new/made.txt": "made\n", "moved/old.txt": "old\nmore\n"}
    assert contents(lib) == changed

    assert "change ../lib/x.py" in pycoded(project, "undo", "--yes")

    assert contents(lib) == ORIGINAL and sorted(os.listdir(lib)) == ["sub", "x.py"]
