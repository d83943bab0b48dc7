"""The model hears once of the errors that its edits brought, and only while they stand."""

import json
import os
import subprocess
import threading
from contextlib import closing

import psutil
import pytest
from support.chat import NO, YES
from support.findings import Words
from support.headless import DONE, Runner, program
from support.reviews import LINES, Turns, because, command, not_
from support.server import Call, Reply
from support.subagents import delegate, requests_of_subagents, task

from pycoded.agent.calls import new_errors
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.rules import Rule
from pycoded.messages import UserMessage


@pytest.fixture
def words(chat, project, monkeypatch):
    monkeypatch.setattr(new_errors, "WAIT_SECONDS", 60)  # a busy machine must not make it late
    chat.session.agent.workspace.project.diagnostics = [words := Words(project)]
    return words


@pytest.fixture
def late_words(words, monkeypatch):
    monkeypatch.setattr(new_errors, "WAIT_SECONDS", 0.01)
    words.is_free.clear()
    return words


@pytest.fixture
def turn(chat, server):
    return Turns(chat, server)


@pytest.fixture
def auto(chat):
    chat.session.agent.set_mode(RuntimeMode.AUTO)


def write(path, content):
    return Call("write_file", {"path": path, "content": content})


def edit(path, old, new):
    return Call("edit_file", {"path": path, "old_text": old, "new_text": new})


def read(path):
    return Call("read_file", {"path": path})


def notes(chat):
    messages = chat.session.agent.conversation.messages
    return [each.text for each in messages if isinstance(each, UserMessage) and "new error" in each.text]


def answering(words, reply=DONE):
    """The source answers while the model writes this reply."""

    def respond(request):
        words.answer_now()
        for thread in threading.enumerate():
            if thread.name == "pycoded-diagnostics":
                thread.join(60)
        return reply

    return respond


def test_the_review_has_the_errors_before_anything_is_written_and_the_last_result_has_them_once(turn, words, project):
    def approve(approval):
        words.answer_now()
        assert [str(each) for each in approval.errors.found] == ["a.w:2: y is undefined (words W1)"]
        assert not (project / "a.w").exists()
        return YES

    first, second, third = turn([write("a.w", "use x\nuse y\n"), write("b.w", "def x\n"), write("c.txt", "")], approve)
    assert second.endswith("\n[pycoded: 1 new error after this reply's edits]\na.w:2: y is undefined (words W1)")
    assert "error" not in first + third and len(words.judged) == 1 and not notes(turn.chat)
    assert "Told the model of 1 new error:\na.w:2: y is undefined" in turn.chat.notices


def test_old_errors_are_not_told_but_one_that_a_rename_brought_to_another_file_is(turn, words, auto, project):
    (project / "a.w").write_text("def x\nuse old\n")
    (project / "b.w").write_text("use older\nuse x\n")
    *_, result = turn([read("a.w"), edit("a.w", "def x", "top\ndef y")])
    assert result.endswith("1 new error after this reply's edits]\nb.w:2: x is undefined (words W1)")


def test_a_moved_file_keeps_its_errors_to_itself(turn, words, auto, project):
    (project / "a.w").write_text("use old\n")
    (result,) = turn([Call("move_file", {"source": "a.w", "destination": "b.w"})])
    assert "error" not in result and words.judged[0][0].moved_from == "a.w"


def test_after_a_partial_rejection_what_was_written_is_judged(turn, words, project):
    (project / "a.w").write_text(f"top\n{LINES}end\n")
    calls = [read("a.w"), edit("a.w", "top", "def x\nuse y"), edit("a.w", "end", "use x")]
    *_, result = turn(calls, not_(("a.w", 0)))
    assert json.loads(result)["new_errors"].splitlines()[1:] == ["a.w:22: x is undefined (words W1)"]


def test_nothing_is_told_of_rejected_changes(turn, words):
    assert "undefined" not in turn([write("a.w", "use x\n")], because("no"))[0]
    turn([write("a.w", "use x\n")], NO, ends=True)
    assert "undefined" not in turn([write("b.w", "fine\n")], YES)[0] + turn.chat.notices


@pytest.mark.parametrize("fix", [write("b.w", "def x\n"), command("echo 'def x' > b.w")])
def test_an_error_that_the_same_reply_fixes_is_not_told(turn, words, fix):
    results = turn([write("a.w", "use x\n"), command("touch c.txt"), fix], YES, YES, YES)
    assert "undefined" not in "".join(results) and words.judged[0][0].after == b"use x\n"


def test_a_program_gets_the_errors_of_all_its_edits_once(turn, words, auto):
    code = "for n in range(30):\n    workspace.write_file(path=f'{n}.w', content='use x\\n' * (1 if n else 20))"
    (result,) = turn([Call("execute_code", {"code": code})])
    heading, *listed, rest = result[result.index("[pycoded:") :].splitlines()
    assert "49 new errors" in heading and rest == "… and 39 more"
    assert len({line.partition(":")[0] for line in listed}) == 10


def test_a_review_opens_without_a_slow_source_and_its_errors_follow_as_one_note(chat, server, late_words):
    looking = Reply(calls=[read("a.w")])
    server.script(Reply(calls=[write("a.w", "use x\n")]), answering(late_words, looking), looking, DONE)
    chat.say("go", YES)
    assert "undefined" not in server.requests[1].results[-1]
    assert notes(chat) == ["[pycoded: 1 new error from your earlier edits]\na.w:1: x is undefined (words W1)"]


def test_errors_that_arrive_during_the_last_reply_send_the_model_back(chat, server, late_words, auto):
    server.script(Reply(calls=[write("a.w", "use x\n")]), answering(late_words), Reply("It is meant."))
    chat.say("go")
    assert len(notes(chat)) == 1 and chat.replies[-1] == "It is meant."


def test_late_errors_do_not_send_back_a_model_that_may_not_edit(turn, chat, server, late_words, auto):
    turn([write("a.w", "use x\n")])
    chat.session.agent.set_mode(RuntimeMode.PLAN)
    server.script(answering(late_words, Reply("The plan.")))
    chat.say("what next?")
    assert chat.replies[-1] == "The plan." and not notes(chat)


def test_a_late_source_does_not_repeat_what_another_said_of_a_line(chat, server, late_words, auto, project):
    chat.session.agent.workspace.project.diagnostics.append(slower := Words(project, "slower"))
    slower.is_free.clear()
    looking = Reply(calls=[read("a.w")])

    def answer_first(request):
        late_words.answer_now()
        return looking

    server.script(Reply(calls=[write("a.w", "use x\n")]), answer_first, answering(slower, looking), DONE)
    chat.say("go")
    assert [note.splitlines()[1:] for note in notes(chat)] == [["a.w:1: x is undefined (words W1)"]]


def test_a_slow_source_judges_two_replies_edits_together(chat, server, late_words, auto):
    second = Reply(calls=[edit("a.w", "use x", "def x\nuse x")])
    server.script(Reply(calls=[write("a.w", "use x\nuse y\n")]), second, answering(late_words), DONE)
    chat.say("go")
    assert [note.splitlines()[1:] for note in notes(chat)] == [["a.w:3: y is undefined (words W1)"]]


@pytest.mark.parametrize("meanwhile", ["undo", "own fix", "fix elsewhere", "denial", "clear"])
def test_a_late_error_that_no_longer_stands_is_not_told(turn, chat, server, late_words, auto, project, meanwhile):
    (project / "a.w").write_text("def x\n")
    (project / "b.w").write_text("use x\n")
    turn([read("a.w"), edit("a.w", "def x", "def y")])
    answering(late_words)(None)
    {
        "undo": turn.undo,
        "own fix": lambda: (project / "a.w").write_text("def x\ndef y\n"),
        "fix elsewhere": lambda: (project / "b.w").write_text("use y\n"),
        "denial": lambda: turn.policy.rules.add(Rule.parse("deny", "path b.w")),
        "clear": lambda: chat.run("/clear"),
    }[meanwhile]()
    server.script(DONE)
    chat.say("and now?")
    assert not notes(chat)


def test_a_source_is_warmed_by_the_first_read_and_never_hears_of_other_files(turn, words, project):
    (project / "a.w").write_text("fine\n")
    (project / "a.txt").write_text("use x\n")
    turn([read("a.w"), read("a.w"), read("a.txt"), edit("a.txt", "x", "y")], YES)
    assert words.warmed == ["a.w"] and not words.judged and turn.chat.asked[0].errors is None


def test_a_read_starts_no_parser(turn, project, cold):
    def parsers():
        ours = (each for each in psutil.process_iter(["ppid", "cmdline"]) if each.info["ppid"] == os.getpid())
        return [each for each in ours if "syntax.worker" in " ".join(each.info["cmdline"] or ())]

    (project / "a.json").write_text("[1]\n")
    others = parsers()
    turn([read("a.json")])
    assert parsers() == others


def test_findings_name_no_denied_or_secret_file_and_no_credential(turn, words, auto, project):
    (project / ".env").write_text("API_TOKEN=q8Zr41kLmn5TuVw7xY02\n")
    (project / "a.w").write_text("def x\ndef q8Zr41kLmn5TuVw7xY02\n")
    (project / "private").mkdir()
    (project / "private/b.w").write_text("use x\n")
    (project / ".env.w").write_text("use x\n")
    (project / "c.w").write_text("use q8Zr41kLmn5TuVw7xY02\n")
    turn.policy.rules.add(Rule.parse("deny", "path private/**"))
    uses = "use private/b.w\nuse .env\nuse self.key\n"
    *_, result = turn([Call("delete_file", {"path": "a.w"}), write("d.w", uses)])
    told = result[result.index("[pycoded:") :]
    assert "c.w:1" in told and "d.w:1: [a hidden file] is undefined" in told and "self.key" in told
    assert not any(word in told + turn.chat.notices for word in ("private", ".env", "q8Zr"))


def test_a_source_that_crashes_is_named_once_and_edits_go_on(turn, words, auto, project):
    words.judge = lambda *given: 1 / 0
    turn([write("a.w", "use x\n")])
    turn([write("b.w", "use x\n")])
    assert turn.chat.notices.count("A check for new errors has stopped") == 1 and (project / "b.w").exists()


def test_esc_does_not_wait_for_a_source_and_the_result_is_kept(chat, server, words, auto):
    words.is_free.clear()
    server.script(Reply(calls=[write("a.w", "use x\n")]))
    chat.send("go")
    chat.wait(lambda: chat.calls and chat.calls[0].status == "done")
    chat.cancel()
    words.is_free.set()
    chat.session.close()
    assert chat.session.agent.conversation.messages[-1].outcome == "done" and words.is_closed


@pytest.fixture
def writer(make):
    """It goes before `chat`, which reads the agents as it starts."""
    make({".claude/agents/writer.md": "---\nname: writer\ndescription: Writes\n---\nWrite.\n"})


def test_a_subagent_is_told_and_what_comes_after_its_end_goes_to_its_parent(writer, chat, server, late_words, auto):
    def slow_again(request):
        late_words.is_free.clear()
        return Reply(calls=[write("b.w", "use y\n")])

    steps = [Reply(calls=[write("a.w", "use x\n")]), answering(late_words), slow_again, Reply("Written.")]
    delegate(server, [task("alpha", "writer")], then=[answering(late_words), DONE], alpha=steps)
    chat.say("go")
    assert b"a.w:1: x is undefined" in requests_of_subagents(server)[-1].raw
    assert [note.splitlines()[1:] for note in notes(chat)] == [["b.w:1: y is undefined (words W1)"]]


@pytest.mark.parametrize("arguments", [("run", "--no-require-changes"), ("-p", "--mode", "auto")])
def test_with_nobody_to_ask_a_replys_edits_are_judged_together(server, project, arguments):
    (project / "fixed.json").write_text("[1]\n")
    calls = [read("fixed.json"), edit("fixed.json", "1]", "2"), edit("fixed.json", "2", "2]"), write("a.json", "{")]
    code = "\n".join(f"workspace.{call.name}(**{call.arguments!r})" for call in calls)
    rounds = iter(range(100))

    def until_told(request):
        """A busy machine makes the check late."""
        if b"new error" in request.raw:
            return DONE
        server.script(until_told)
        return program(f"print({next(rounds)})")

    server.script(program(code) if arguments[0] == "run" else Reply(calls=calls), until_told)
    with closing(Runner(project, server, arguments[0], subprocess.DEVNULL)) as run:
        ended = run(*arguments[1:])
    assert ended.status == 0 and "Told the model of 1 new error:" in ended.stderr
    assert server.requests[-1].raw.count(b"a.json:1: ") == 1 and b"fixed.json:1" not in server.requests[-1].raw
