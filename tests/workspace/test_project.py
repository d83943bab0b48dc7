"""Two agents in one Project share its files and its record of changes, and nothing that is pending."""

from threading import Event

import pytest

from pycoded.errors import SecretFileError, ToolError
from pycoded.workspace.edit.changes import Edit
from pycoded.workspace.search.scan import Scan
from pycoded.workspace.workspace import Workspace


@pytest.fixture
def other(workspace):
    return Workspace(workspace.project)


def read(workspace, path):
    return workspace.files.read(path, 1, 100, 10_000, Event()).text.removeprefix("1\t")


def test_one_agent_discarding_its_edits_leaves_the_others_staged(workspace, other, project):
    workspace.files.write("a.txt", "mine\n")
    other.files.write("b.txt", "theirs\n")
    assert list(other.scanner.files(Scan())) == ["b.txt"]

    other.staging.close()
    workspace.apply(workspace.staging.close())

    assert [path.name for path in project.iterdir()] == ["a.txt"]
    assert read(other, "a.txt") == "mine\n"


def test_the_second_of_two_edits_to_one_file_is_refused(workspace, other, project):
    (project / "a.txt").write_text("old\n")
    for agent, text in ((workspace, "mine"), (other, "theirs")):
        read(agent, "a.txt")
        agent.files.edit_all("a.txt", [Edit("old", text)])

    workspace.apply(workspace.staging.close())

    with pytest.raises(ToolError, match="changed on disk"):
        other.apply(other.staging.close())
    assert (project / "a.txt").read_text() == "mine\n"


def test_one_agents_read_does_not_let_another_replace_all(workspace, other, project):
    (project / "a.txt").write_text("old\n")
    read(workspace, "a.txt")

    workspace.files.edit_all("a.txt", [Edit("old", "new")])
    with pytest.raises(ToolError, match=r"Read a\.txt with read_file"):
        other.files.edit_all("a.txt", [Edit("old", "new", replace_all=True)])


def test_a_secret_approved_for_one_agent_stays_closed_to_another(workspace, other, project, git):
    (project / ".env").write_text("KEY=hush\n")
    workspace.approved_secrets.add(".env")

    assert read(workspace, ".env") == "KEY=hush\n"
    with pytest.raises(SecretFileError):
        read(other, ".env")
    with pytest.raises(SecretFileError):
        other.stage_in_git([".env"], Event())
    workspace.stage_in_git([".env"], Event())
    assert git("ls-files") == ".env\n"


def test_each_agents_turn_holds_only_its_own_changes(workspace, other):
    turns = [agent.record.begin_turn("work") for agent in (workspace, other)]

    workspace.files.write("a.txt", "mine\n")
    workspace.apply(workspace.staging.close())
    other.run_command("echo theirs > b.txt", 60, Event(), print)

    reported = [[change.path for change in agent.record.report().changes] for agent in (workspace, other)]
    with workspace.project.recorder.journal() as journal:
        stored = [[change.path for step in journal.steps(turn) for change in step.changes] for turn in turns]
    assert reported == stored == [["a.txt"], ["b.txt"]]
