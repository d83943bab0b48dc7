"""An exact, unique edit needs no read. All else still does."""

from threading import Event

import pytest
from support.front_ends import command

from pycoded.errors import SecretFileError, ToolError
from pycoded.workspace.edit.changes import Edit


def edit(old, new):
    return "edit_file", {"path": "a.py", "old_text": old, "new_text": new}


def test_text_seen_through_a_command_can_be_edited(front_end, project):
    (project / "a.py").write_text("x = 1\ny = 1\n")
    front_end.work([command("grep -n = a.py")], [edit("x = 1", "x = 2")], [edit("2:y = 1", "y = 2")])
    assert (project / "a.py").read_text() == "x = 2\ny = 2\n"


def test_the_models_own_formatter_does_not_call_for_another_read(front_end, project):
    (project / "a.py").write_text("x=1\ny=1\n")
    front_end.work(
        [("read_file", {"path": "a.py"})],
        [command("echo 'z = 1' >> a.py")],
        [edit("x=1", "x=2")],
        [edit("z = 1", "z = 2"), (front_end.replace_tool, {"path": "a.py", "content": ""})],
    )
    assert (project / "a.py").read_text() == "x=2\ny=1\nz = 2\n"


def test_a_command_does_not_cover_for_the_users_change(workspace, project):
    (project / "a.py").write_text("x = 1\n")
    workspace.files.read("a.py", 1, 10, 1000, Event())
    (project / "a.py").write_text("x = 1\nmine = 1\n")
    workspace.run_command("echo 'z = 1' >> a.py", 60, Event(), lambda text: None)
    with pytest.raises(ToolError, match="changed since you read it"):
        workspace.files.edit_all("a.py", [Edit("x = 1", "x = 2")])


def test_an_unread_edit_is_no_read(workspace, project):
    (project / "a.py").write_text("x = 1\ny = 1\n")
    files = workspace.files
    files.edit_all("a.py", [Edit("x", "z")])
    workspace.apply(workspace.staging.close())
    for change in (lambda: files.edit_all("a.py", [Edit("1", "2", replace_all=True)]), lambda: files.write("a.py", "")):
        with pytest.raises(ToolError, match=r"Read a\.py with read_file"):
            change()


@pytest.mark.parametrize("old", ["  limit = 17", "limit = 18"])
def test_a_miss_shows_nothing_of_an_unread_file(workspace, project, old):
    """A rule or a plugin may keep read_file from it."""
    (project / "a.py").write_text("limit = 17\n")
    with pytest.raises(ToolError, match="Read it with read_file") as refusal:
        workspace.files.edit_all("a.py", [Edit(old, "x")])
    assert "17" not in str(refusal.value)


def test_a_secret_file_answers_a_right_guess_like_a_wrong_one(workspace, project):
    (project / ".env").write_text("PIN=1234\n")

    def answers(kind):
        found = set()
        for guess in ("PIN=1", "PIN=2"):
            with pytest.raises(kind) as refusal:
                workspace.files.edit_all(".env", [Edit(guess, "PIN=0")])
            found.add(str(refusal.value))
        return found

    assert len(answers(SecretFileError)) == 1
    workspace.approved_secrets.add(".env")
    assert answers(ToolError) == {"Read .env with read_file before changing it."}
