"""An edit works on text and names in whatever form they were saved."""

from threading import Event
from unicodedata import normalize

import pytest
from support.forms import forms, save

from pycoded.agent.permissions.rules import Rule
from pycoded.errors import ToolError
from pycoded.workspace.edit.changes import Edit


def edit(workspace, path, old, new):
    workspace.files.read(path, 1, 100, 10_000, Event())
    workspace.files.edit_all(path, [Edit(old, new)])
    workspace.apply(workspace.staging.close())


@forms
def test_an_edit_changes_only_its_own_bytes(form, workspace, project):
    path = save(project / "menu.py", form("# déjà vu, 漢字\nname = 'café'\nprice = 1\n"))
    edit(workspace, "menu.py", "'café'", "'tea'")
    assert path.read_bytes() == form("# déjà vu, 漢字\nname = 'tea'\nprice = 1\n").encode()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
def test_new_lines_end_as_the_files_own_do(ending, workspace, project):
    path = save(project / "a.txt", ending.join("abc") + ending)
    edit(workspace, "a.txt", "a\nb", "a\nx\nb")
    workspace.files.append("a.txt", "d\n", path.stat().st_size)
    workspace.apply(workspace.staging.close())
    assert path.read_bytes() == (ending.join("axbcd") + ending).encode()


@pytest.mark.parametrize(("saved", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_found_however_its_accents_are_composed(saved, typed, workspace, project):
    name = "études/한글.txt"
    path = save(project / normalize(saved, name), "old")

    edit(workspace, normalize(typed, name), "old", "new")

    assert path.read_text() == "new"
    with pytest.raises(ToolError, match="already exists"):
        workspace.files.create(normalize(typed, name), "a twin")
    assert Rule.parse("deny", normalize(typed, "path Études/")).covers_path(normalize(saved, name))
