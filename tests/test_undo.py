import subprocess
from contextlib import closing

import pytest
from support.chat import YES
from support.headless import DONE, Runner, program
from support.installed import COMMAND
from support.server import Call, Reply

from pycoded.workspace.checkpoints.steps import MAX_FILE_BYTES


@pytest.fixture
def work(chat, server):
    """A turn in which the model makes these calls; a string is a command."""

    def turn(text, *calls):
        calls = [Call("run_command", {"command": call}) if isinstance(call, str) else call for call in calls]
        server.script(*(Reply(calls=[call]) for call in calls), Reply(f"Did {text}."))
        chat.send(text)
        while chat.wait(lambda: chat.state.activity is None or chat._is_asking()) or chat.state.activity:
            chat.session.decide(chat.next_approval(), YES)

    return turn


def write(path, content):
    return Call("write_file", {"path": path, "content": content})


def preview(chat, typed):
    chat.state.ask(None)
    chat.say(typed)
    assert chat.state.dialog, chat.notices
    return chat.state.dialog


def choose(chat, label):
    (choice,) = (each for each in chat.state.dialog.choices if label in each.label)
    choice.choose()
    chat.finish()


def undo(chat):
    preview(chat, "/undo")
    choose(chat, "Undo")


def redo(chat):
    preview(chat, "/redo")
    choose(chat, "Redo")


def rewind(chat, turn, reach):
    preview(chat, "/rewind")
    for label in (turn, reach, "Undo"):
        choose(chat, label)


def turns(chat):
    return [turn.text for turn in chat.session.agent.conversation.turns()]


def told(chat, server):
    server.script(Reply("Ok."))
    chat.say("go on")
    return "\n".join(server.requests[-1].user_texts)


def names(project):
    return sorted(path.name for path in project.iterdir())


def shell_undo(project, *arguments):
    command = [COMMAND, "undo", *arguments]
    return subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def test_undo_walks_back_turn_by_turn_and_redo_walks_forward(chat, work, project):
    work("one", write("a", "1\n"))
    work("talk")
    work("two", "mv a b")
    states = [(["one", "talk", "two"], ["b"]), (["one", "talk"], ["a"]), (["one"], ["a"]), ([], [])]
    for state in states[1:]:
        undo(chat)
        assert (turns(chat), names(project)) == state
    for state in states[-2::-1]:
        redo(chat)
        assert (turns(chat), names(project)) == state
    assert chat.replies == ["Did one.", "Did talk.", "Did two."]


@pytest.mark.parametrize("reach", ["Files and", "Files only", "Conversation only"])
def test_a_new_turn_ends_redo(chat, work, reach):
    work("one", write("a", "1\n"))
    rewind(chat, "one", reach)
    work("two")
    chat.say("/redo")
    assert "Nothing to redo" in chat.notices


@pytest.mark.parametrize(
    ("reach", "kept_turns", "kept_files"),
    [("Files and", 1, ["a"]), ("Files only", 3, ["a"]), ("Conversation only", 1, ["a", "b", "c"])],
)
def test_a_rewind_takes_back_what_was_chosen_and_can_be_redone(chat, work, project, reach, kept_turns, kept_files):
    for text, name in [("one", "a"), ("two", "b"), ("three", "c")]:
        work(text, write(name, "1\n"))
    rewind(chat, "two", reach)
    assert (len(turns(chat)), names(project)) == (kept_turns, kept_files)
    redo(chat)
    assert (len(turns(chat)), names(project)) == (3, ["a", "b", "c"])


def test_the_model_is_told_of_a_rewind_of_files_alone(chat, work, server):
    work("one", write("a.txt", "1\n"))
    rewind(chat, "one", "Files only")
    assert "took back your changes to a.txt" in told(chat, server)


def test_the_users_work_is_spared_and_reported(chat, work, project, server):
    for name in ("apart", "overlap"):
        (project / name).write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree")
    work("edit", "sed -i s/one/ONE/ apart overlap; mkdir new; touch new/agent")
    (project / "apart").write_bytes(b"\xef\xbb\xbfONE\r\ntwo\r\nmine")
    (project / "overlap").write_bytes(b"mine\r\ntwo\r\nthree")
    (project / "new/mine").touch()
    undo(chat)
    assert (project / "apart").read_bytes() == b"\xef\xbb\xbfone\r\ntwo\r\nmine"
    assert (project / "overlap").read_bytes() == b"mine\r\ntwo\r\nthree"
    assert names(project / "new") == ["mine"]
    assert "overlap (a later edit overlaps)" in chat.notices
    assert "new (the folder holds other files)" in chat.notices
    assert "overlap may still hold" in told(chat, server)


def test_a_moved_file_stays_when_it_cannot_go_back(chat, work, project):
    (project / ".gitignore").write_text("*.log\n")
    (project / "a").write_text("first")
    (project / "run.log").write_text("ignored")
    work("move", "mv a b; mv run.log c", "mv b d")
    (project / "a").write_text("mine")
    undo(chat)
    assert [(project / name).read_text() for name in "acd"] == ["mine", "ignored", "first"]


def test_only_files_that_changed_during_a_command_can_be_deselected(chat, work, project):
    work("make", write("tool", "1\n"), "mkdir d; touch d/kept gone")
    assert [each.label for each in preview(chat, "/undo").choices if each.tick] == ["remove d/kept", "remove gone"]
    choose(chat, "d/kept")
    choose(chat, "Undo")
    assert (names(project), names(project / "d")) == (["d"], ["kept"])


def test_a_file_saved_after_the_preview_is_not_overwritten(chat, work, project):
    work("make", write("a", "1\n"), write("b", "1\n"))
    preview(chat, "/undo")
    (project / "b").write_text("mine\n")
    choose(chat, "Undo")
    assert "b changed after the preview" in chat.notices
    assert (turns(chat), names(project), (project / "b").read_text()) == (["make"], ["a", "b"], "mine\n")


def test_the_preview_says_what_cannot_be_restored(chat, work, project):
    (project / ".gitignore").write_text("*.log\n")
    (project / "run.log").write_text("old")
    (project / "big").write_bytes(bytes(MAX_FILE_BYTES + 1))
    work("clean", "rm big; echo new > run.log")
    text = preview(chat, "/undo").text
    assert all(part in text for part in ("big (over 8 MiB", "run.log (ignored", "outside the project"))


def test_once_head_has_moved_the_default_is_no(chat, work, project):
    subprocess.run("git init -q; git commit -q --allow-empty -m one", shell=True, cwd=project, check=True)
    work("make", write("a", "1\n"))
    assert preview(chat, "/undo").selected == 0
    subprocess.run("git add a; git commit -qm two", shell=True, cwd=project, check=True)
    dialog = preview(chat, "/undo")
    assert "HEAD has moved" in dialog.text
    assert dialog.choices[dialog.selected].label == "Cancel"


def test_a_secret_file_is_restored_but_never_drawn(chat, work, project):
    (project / ".env").write_text("TOKEN=1\n")
    work("move", "mv .env settings", "echo MORE=2 >> settings")
    assert not preview(chat, "/diff").changes
    assert not preview(chat, "/undo").changes
    choose(chat, "Undo")
    assert (project / ".env").read_text() == "TOKEN=1\n"


def test_diff_adds_up_the_turns_without_the_users_edits(chat, work, project):
    (project / "a").write_text("1\n2\n3\n")
    work("one", "sed -i s/1/one/ a")
    (project / "a").write_text("one\nmine\n3\n")
    work("two", "sed -i s/3/three/ a")
    (change,) = preview(chat, "/diff").changes
    assert (change.before.content, change.after.content) == (b"1\nmine\n3\n", b"one\nmine\nthree\n")


def test_undo_leaves_another_instances_turn_alone(work, open_chat, project):
    work("make", write("a", "1\n"))
    other = open_chat()
    other.say("/undo")
    assert "Nothing to undo in this conversation" in other.notices
    assert names(project) == ["a"]


def test_the_shell_command_previews_without_a_terminal_and_walks_back_with_yes(chat, work, project):
    work("one", write("a", "1\n"))
    work("two", "touch b")
    chat.session.close()
    asked = shell_undo(project)
    assert (asked.returncode, names(project)) == (1, ["a", "b"])
    assert "remove b" in asked.stdout
    assert "--yes" in asked.stderr
    for left in (["a"], []):
        assert (shell_undo(project, "--yes").returncode, names(project)) == (0, left)
    assert "Nothing to undo" in shell_undo(project, "--yes").stderr


def test_files_are_deselected_in_the_shell_and_redo_survives_a_restart(chat, work, project, launch, server):
    work("make", "touch a b")
    chat.session.close()
    shell = launch("undo")
    shell.wait_for("Which of those?")
    shell.type(" ")
    shell.press("enter")
    shell.wait_for("(Y/n)")
    shell.type("y")
    shell.wait_for_exit()
    assert names(project) == ["a"]
    screen = launch("--continue", "--model", server.model("openrouter"))
    screen.wait_for("project")
    screen.say("/redo")
    screen.wait_for("Redo “make”?")
    screen.press("enter")
    screen.wait_for("Redone")
    assert names(project) == ["a", "b"]


def test_a_headless_run_is_undone_from_the_shell(project, server):
    server.script(program('tool("write_file", path="a", content="1"); tool("read_file", path="a")'), DONE)
    with closing(Runner(project, server)) as run:
        assert run().status == 0
    assert names(project) == ["a"]
    assert (shell_undo(project, "--yes").returncode, names(project)) == (0, [])


def test_yes_in_the_shell_refuses_once_head_has_moved(work, project):
    subprocess.run("git init -q; git commit -q --allow-empty -m one", shell=True, cwd=project, check=True)
    work("make", write("a", "1\n"))
    subprocess.run("git add a; git commit -qm two", shell=True, cwd=project, check=True)
    assert shell_undo(project, "--yes").returncode != 0
    assert (project / "a").exists()


def test_a_file_moved_out_of_an_ignored_folder_starts_unticked(chat, work, project):
    (project / ".gitignore").write_text("out/\n")
    (project / "out").mkdir()
    (project / "out/data").write_text("only copy\n")
    work("move", "mv out/data data", "echo new > made")
    assert "1 file will change" in preview(chat, "/undo").text
    undo(chat)
    assert names(project) == [".gitignore", "data", "out"]


def test_a_pruned_turn_says_that_its_files_cannot_be_restored(chat, work, monkeypatch):
    work("one", write("a", "1\n"))
    monkeypatch.setattr("pycoded.workspace.checkpoints.journal.PRUNE_ABOVE_BYTES", 0)
    work("two", write("b", "2\n"))
    monkeypatch.setattr("pycoded.workspace.checkpoints.journal.PRUNE_ABOVE_BYTES", 1 << 30)
    undo(chat)
    assert "dropped to save space" in preview(chat, "/undo").text
