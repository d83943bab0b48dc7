"""Look-alike names, and line numbers that were about to be written."""

from threading import Event

import pytest
from support.slips import NUMBERINGS, numbered

from pycoded.errors import ToolError
from pycoded.workspace.edit.changes import Edit

LINES = ["def f():", "    a = 1", "", "    return a"]
# A real path, one that a model typed for it, and the real one as it is offered.
TWINS = [
    ("docs/README.md", "docs/readme.md", '"docs/README.md"'),
    ("Src/App.py", "src/app.py", '"Src/App.py"'),
    ("shot 9.41\u202fAM.txt", "shot 9.41 AM.txt", r'"shot 9.41\u202fAM.txt"'),
    ("a.py", "a\u200b.py", '"a.py"'),
    ("it\u2019s ", "it's", r'"it\u2019s "'),
    ("E\u0301te\u0301", "\u00e9t\u00e9", r'"E\u0301te\u0301"'),
]


@pytest.fixture
def files(workspace, project):
    (project / "a.py").write_text("\n".join([*LINES, ""]))
    workspace.files.read("a.py", 1, 10, 1000, Event())
    return workspace.files


def make(project, path):
    (project / path).parent.mkdir(exist_ok=True)
    (project / path).write_text("x")


@pytest.mark.parametrize(("real", "typed", "offered"), TWINS)
def test_the_real_name_is_offered_and_no_twin_is_made_unless_asked_twice(workspace, project, real, typed, offered):
    make(project, real)
    if (project / typed).exists():
        pytest.skip("this file system takes the two names for one")
    with pytest.raises(ToolError) as unread:
        workspace.files.read(typed, 1, 10, 1000, Event())
    assert str(unread.value).endswith(f"Did you mean {offered}?")
    with pytest.raises(ToolError, match="would be created beside"):
        workspace.files.write(typed, "y")
    assert workspace.files.write(typed, "y").before is None


def test_every_tool_offers_the_real_name(front_end, project):
    make(project, "Notes\u200b.txt")
    path = {"path": "notes.txt"}
    calls = [("read_file", path), ("grep", {"pattern": "x", **path})]
    results = front_end.work([*calls, ("edit_file", {**path, "old_text": "x", "new_text": "y"})])
    assert "".join(results).count("Did you mean") == 3


def test_a_file_can_be_renamed_to_its_own_twin(files):
    files.move("a.py", "A.py")
    files.write("b.py", "")
    with pytest.raises(ToolError, match="beside"):
        files.move("b.py", "a.PY")


@pytest.mark.parametrize("path", ["a.py", "copy.py"])
@pytest.mark.parametrize("style", NUMBERINGS)
def test_a_numbered_read_is_not_written_back(files, style, path):
    content = "\n".join(numbered([*LINES[:3], "    return 2"], 1, style))
    with pytest.raises(ToolError, match=r"numbered listing of a\.py"):
        files.write(path, content)
    assert files.write(path, content).after.content == content.encode()


def test_numbers_in_new_text_alone_are_refused(files):
    with pytest.raises(ToolError, match="without the line numbers"):
        files.edit_all("a.py", [Edit("    a = 1", "2\t    a = 2")])


def test_numbered_data_is_written_and_edited(files):
    files.write("ids.tsv", "1\tann\n2\tbob\n")
    files.edit_all("ids.tsv", [Edit("2\tbob\n", "2\tbo\n3\tcy\n")])
    assert files.write("ids.tsv", "1\tdi\n2\ted\n").after.content == b"1\tdi\n2\ted\n"
