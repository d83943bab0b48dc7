import os
import subprocess
import sys
from contextlib import closing

import pytest
from support import warm
from support.chat import NO, YES
from support.headless import DONE, Runner, program
from support.installed import COMMAND
from support.server import Call, Reply
from support.subagents import delegate, task

from pycoded.workspace.disk import MAX_KEPT_FILE_BYTES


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
    return warm.run(command, cwd=project, stdin=subprocess.DEVNULL)


def recover(project, *arguments):
    return warm.run([COMMAND, "recover", *arguments], cwd=project)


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


@pytest.mark.parametrize(
    ("reach", "returned"), [("Files and", "two"), ("Files only", ""), ("Conversation only", "two")]
)
def test_the_first_message_that_leaves_the_conversation_returns_to_the_prompt(chat, work, reach, returned):
    for text in ("one", "two", "three"):
        work(text, write(text, "1\n"))
    rewind(chat, "two", reach)
    assert chat.state.returned == returned
    redo(chat)
    assert chat.state.returned == returned


def test_a_turn_that_changed_no_file_is_not_said_to_be_restored_after_a_rewind(chat, work, server):
    work("one", write("a.txt", "1\n"))
    work("two")
    rewind(chat, "one", "Files only")
    work("three")
    told = "\n".join(server.requests[-1].user_texts)
    assert "took back your changes to a.txt" in told and "your changes for" not in told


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
    assert [(project / name).read_text() for name in ("a", "run.log", "d")] == ["mine", "ignored", "first"]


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


def test_the_approval_and_the_preview_say_what_cannot_be_restored(chat, work, project):
    with (project / "big").open("wb") as file:
        file.truncate(MAX_KEPT_FILE_BYTES + 1)
    work("clean", "rm big")
    assert chat.asked[0].arguments["undo cannot bring back"] == "big (over 1 GiB)"
    text = preview(chat, "/undo").text
    assert all(part in text for part in ("big (over 1 GiB", "outside the project"))


def test_caches_and_dependencies_go_unmentioned(chat, work, project):
    (project / ".gitignore").write_text("node_modules/\ndist/*\n")
    subprocess.run("git init -q; mkdir node_modules; touch node_modules/a", shell=True, cwd=project, check=True)
    test = "mkdir pkg; echo 'def test(): pass' > pkg/test_a.py"
    work("test", test, f"{sys.executable} -m pytest; rm -r node_modules; mkdir dist; touch dist/app.js")
    assert (project / "pkg/__pycache__").is_dir() and (project / ".pytest_cache").is_dir()
    assert all(approval.arguments.keys() == {"command"} for approval in chat.asked)
    chat.say("/diff", NO)
    assert ([each.path for each in chat.asked[-1].changes], chat.asked[-1].warning) == (["pkg/test_a.py"], "")
    assert "Left alone" not in preview(chat, "/undo").text
    undo(chat)
    assert chat.notices.endswith("Undone: 1 file changed.")


def test_what_a_job_or_a_command_beside_it_changed_starts_unticked_and_can_be_taken_back(chat, work, project):
    for name in ("by_job", "by_command", "by_tool"):
        (project / name).write_text("old\n")
    job = Call("run_command", {"command": "rm by_job; sleep 300", "background": True})
    edit = Call("edit_file", {"path": "by_tool", "old_text": "old", "new_text": "new"})
    work("serve", job, Call("read_file", {"path": "by_tool"}), edit, "echo new > by_command")
    ticks = {each.label: each.tick.is_on for each in preview(chat, "/undo").choices if each.tick}
    assert ticks == {"restore by_job": False, "change by_command": False}
    choose(chat, "All of it")
    assert {path.name: path.read_text() for path in project.iterdir()} == dict.fromkeys(names(project), "old\n")
    assert len(names(project)) == 3


def test_a_job_that_has_ended_casts_no_doubt(chat, work, project):
    work("try", Call("run_command", {"command": "true", "background": True}), "touch made")
    undo(chat)
    assert names(project) == []


def test_what_an_undo_replaced_can_be_copied_out_after_redo_has_ended(chat, work, project, tmp_path):
    work("make", write("a", "1\n"), "head -c 9000000 /dev/urandom > big")
    big = (project / "big").read_bytes()
    undo(chat)
    work("other", write("b", "2\n"))
    listed = recover(project).stdout
    assert "Undo “make”" in listed and "a, big" in listed
    assert recover(project, listed.split()[0], "--to", tmp_path / "out").returncode == 0
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {"a": b"1\n", "big": big}
    assert "File exists" in recover(project, listed.split()[0], "--to", tmp_path / "out").stderr
    assert "No turn or undo" in recover(project, "zz").stderr
    assert "no earlier version of b" in recover(project, "--path", "b").stderr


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
    chat.say("/diff", NO)
    assert [(each.path, each.hunks) for each in chat.asked[-1].changes] == [(".env", ()), ("settings", ())]
    assert not preview(chat, "/undo").changes
    choose(chat, "Undo")
    assert (project / ".env").read_text() == "TOKEN=1\n"


def test_diff_adds_up_the_turns_without_the_users_edits(chat, work, project):
    (project / "a").write_text("1\n2\n3\n")
    work("one", "sed -i s/1/one/ a")
    (project / "a").write_text("one\nmine\n3\n")
    work("two", "sed -i s/3/three/ a")
    chat.say("/diff", NO)
    (change,) = chat.asked[-1].changes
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


def test_a_file_moved_in_from_outside_starts_unticked(chat, work, project):
    (project.parent / "download").write_text("only copy\n")
    os.utime(project.parent / "download", (1, 1))
    work("move", "python3 -c \"import os; os.rename('../download', 'data')\"", "echo new > made")
    assert "1 file will change" in preview(chat, "/undo").text
    undo(chat)
    assert names(project) == ["data"]


def test_a_pruned_turn_says_that_its_files_cannot_be_restored(chat, work, monkeypatch):
    work("one", write("a", "1\n"))
    monkeypatch.setattr("pycoded.workspace.history.journal.PRUNE_ABOVE_BYTES", 0)
    work("two", write("b", "2\n"))
    monkeypatch.setattr("pycoded.workspace.history.journal.PRUNE_ABOVE_BYTES", 1 << 30)
    undo(chat)
    assert "dropped to save space" in preview(chat, "/undo").text


def test_rewind_and_redo_cover_what_a_subagent_wrote_and_ran(open_chat, server, project, make):
    make({".claude/agents/fixer.md": "Fix.", "a.txt": "one\n"})
    chat = open_chat()
    steps = [Reply(calls=[write("b.txt", "new")]), Reply(calls=[Call("run_command", {"command": "rm a.txt"})]), DONE]
    delegate(server, [task("alpha", "fixer")], alpha=steps)
    chat.say("go", YES, YES)
    rewind(chat, "1. go", "Files and")
    assert [path.name for path in project.glob("*.txt")] == ["a.txt"] and turns(chat) == []
    redo(chat)
    assert [path.name for path in project.glob("*.txt")] == ["b.txt"] and turns(chat) == ["go"]
