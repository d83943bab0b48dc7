"""The review of what outlasts a reply: a cancel, a quit, a kill, and background jobs."""

import os
import signal
import sys
import time

import pytest
from support import warm
from support.chat import NO, PATIENCE, YES
from support.headless import DONE
from support.random_changes import tree
from support.reviews import LINES, Turns, because, command, paths_of, recovered
from support.server import Call, Failure, Reply

from pycoded.agent.permissions.approval import Decision, Remark, RuntimeMode
from pycoded.workspace.history.store import store_directory

CHANGE_AND_HANG = "echo more >> a.py; touch begun.log; sleep 300"
# A watcher: it runs each script that appears under the name `orders.log`, and then removes that.
WATCHER = "while :; do [ -e orders.log ] && { sh orders.log; rm orders.log; }; sleep 0.02; done"
ANOTHER_PYCODED = """
import pathlib, sys, time
sys.path.append(sys.argv[3])
from support.chat import Chat
chat = Chat(pathlib.Path.cwd(), sys.argv[1])
chat.session.set_mode(type(chat.session.mode)(sys.argv[2]))
chat.send("go")
chat.next_approval()
pathlib.Path("asking.log").touch()
time.sleep(300)
"""


@pytest.fixture(autouse=True)
def source(make, git, project):
    make({"a.py": LINES, ".gitignore": "*.log\n"})
    git("add", ".")
    git("commit", "-m", "First")
    return project / "a.py"


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def restart(open_chat, server):
    def restart(*answers):
        """A new start, at which these answers are given."""
        turns = Turns(open_chat(), server)
        if answers:
            turns.chat.wait(lambda: turns.chat.state.approval)
        turns.answer(*answers)
        turns([command("true")])  # its end would bring up whatever is left
        return turns.chat

    return restart


@pytest.fixture
def another(sandboxed, server, project, request):
    """Starts a pycoded in a process of its own, on one command, and waits for a sign of it. Returns what kills it."""
    processes = []

    def kill():
        for process in processes:
            process.send_signal(signal.SIGKILL)
            process.wait()

    def another(text, sign, mode="agent"):
        server.script(Reply(calls=[command(text)]))
        argv = [sys.executable, "-c", ANOTHER_PYCODED, server.model("openrouter"), mode, request.config.rootpath]
        processes.append(warm.Process(argv, cwd=project, env=os.environ | server.env("openrouter")))
        wait_for((project / sign).exists)
        return kill

    yield another
    kill()


@pytest.fixture
def order(turn, project):
    """Starts the watcher as a job. Returns what makes it run a script, and waits for that."""
    turn([command(WATCHER, background=True)])

    def order(script):
        (project / "draft.log").write_text(script)
        (project / "draft.log").rename(project / "orders.log")
        wait_for(lambda: not (project / "orders.log").exists())

    return order


def start_hanging(turn, server, project):
    server.script(Reply(calls=[command(CHANGE_AND_HANG)]))
    turn.chat.send("go")
    wait_for((project / "begun.log").exists)


@pytest.mark.parametrize("answer", [YES, NO, because("not so")])
def test_after_a_cancel_the_question_still_comes_and_the_turn_then_ends(turn, server, project, source, answer):
    start_hanging(turn, server, project)
    turn.chat.session.cancel()
    turn.answer(answer)
    assert "Cancelled." in turn.chat.notices and (source.read_text() == LINES) != answer.approved
    turn([command("true")])
    result = server.requests[-1].results[0]
    assert "Cancelled by the user" in result and ("Changed: a.py" if answer.approved else "Put back as it") in result


def test_a_cancel_does_not_dismiss_the_open_question(turn, server, source):
    server.script(Reply(calls=[command("echo more >> a.py")]))
    turn.chat.send("go")
    turn.chat.next_approval()
    turn.chat.session.cancel()
    turn.answer(NO)
    assert source.read_text() == LINES


@pytest.mark.parametrize("is_asking", [False, True])
def test_quitting_leaves_it_to_the_next_start(turn, restart, server, project, source, is_asking):
    start_hanging(turn, server, project)
    if is_asking:
        turn.chat.session.cancel()
        turn.chat.next_approval()
    turn.chat.session.close()
    assert "yet to review" in turn.chat.session.agent.conversation.messages[-1].text
    [asked] = restart(NO).asked
    assert asked.arguments["command"] == CHANGE_AND_HANG and "stopped before you had reviewed" in asked.warning
    assert source.read_text() == LINES and not list(store_directory(project).glob("*review-*"))
    restart()


def test_after_a_kill_the_next_start_offers_it_as_perhaps_the_users(another, restart, server, project, source):
    another(CHANGE_AND_HANG, "begun.log")()
    (project / "mine.py").write_text("mine\n")
    [asked] = restart(NO).asked
    assert not any("rejected" in text for text in server.requests[-1].user_texts)  # it is a new conversation
    assert paths_of(asked) == ["a.py", "mine.py"] and "may be your own" in asked.warning
    assert source.read_text() == LINES and recovered(project, "Put back")["mine.py"] == b"mine\n"


def test_what_was_set_aside_comes_back_after_a_kill_and_what_was_waived_is_not_asked(another, restart, project):
    another("echo {} > .mcp.json; echo more >> a.py", "asking.log", "auto")()
    assert not (project / ".mcp.json").exists()
    [asked] = restart(YES).asked
    assert paths_of(asked) == [".mcp.json"] and (project / ".mcp.json").read_text() == "{}\n"


def test_what_the_user_has_taken_back_since_is_not_asked(another, restart, source):
    another("echo more >> a.py", "asking.log")()
    source.write_text(LINES)
    restart()


@pytest.mark.parametrize(("text", "sign"), [(CHANGE_AND_HANG, "begun.log"), ("echo more >> a.py", "asking.log")])
def test_a_review_that_is_another_live_pycodeds_is_not_offered(another, restart, text, sign):
    kill = another(text, sign)
    restart()
    kill()
    assert paths_of(restart(YES).asked[0]) == ["a.py"]


def test_a_jobs_changes_are_reviewed_once_at_the_turns_end_without_the_agents_own(turn, order, project):
    order("echo more >> a.py; echo 1 > out.log")
    turn([Call("write_file", {"path": "b.py", "content": "b"}), command("echo c > c.py")], YES, YES, YES)
    edit, ran, job = turn.chat.asked
    assert [paths_of(each) for each in (edit, ran, job)] == [["b.py"], ["c.py"], ["a.py"]]
    assert job.arguments["command"] == WATCHER and "may be your own work" in job.warning
    turn([command("true")])


def test_what_a_job_makes_of_a_tools_write_can_be_rejected_alone_and_a_reason_goes_on(turn, order, server, project):
    write = Reply(calls=[Call("write_file", {"path": "b.py", "content": LINES})])
    server.script(write, lambda request: (order("echo formatted >> b.py"), DONE)[1], DONE)
    turn.chat.send("go")
    turn.answer(YES, because("stop that"))
    assert [change.count("+") for change in turn.chat.asked[1].changes] == [1]
    assert (project / "b.py").read_text() == LINES
    assert "Their reason: stop that\nPut back as it was: b.py." in server.requests[-1].user_texts[-1]
    turn([command("true")])


def test_a_comment_on_what_a_job_changed_goes_on_though_all_is_kept(turn, order, server, source):
    order("echo more >> a.py")
    server.script(DONE, DONE)
    turn.chat.say("go", Decision(True, remarks=(Remark("a.py", 21, 21, "why?"),)))
    assert "a.py:21: why?" in server.requests[-1].user_texts[-1] and source.read_text().endswith("more\n")


@pytest.mark.parametrize("ending", ["cancel", "rejection", "failure"])
def test_it_comes_however_the_turn_ends(turn, order, server, project, source, ending):
    order("echo more >> a.py")
    if ending == "cancel":
        server.script(Reply(calls=[command("touch begun.log; sleep 300")]))
        turn.chat.send("go")
        wait_for((project / "begun.log").exists)
        turn.chat.session.cancel()
        turn.answer(NO)
    elif ending == "rejection":
        turn([Call("write_file", {"path": "b.py", "content": "b"})], NO, NO, ends=True)
    else:
        server.script(Failure(400))
        turn.chat.say("go", NO)
    assert source.read_text() == LINES


def test_it_comes_before_a_commit(turn, order, git):
    order("echo more >> a.py")
    turn([Call("git_commit", {"message": "Second", "add_all": True})], because("no"))
    assert "Second" not in git("log") and not git("status", "--short")


def test_in_auto_mode_only_what_starts_programs_is_asked_about_and_before_the_next_call(turn, order, project):
    def answer(approval):
        assert paths_of(approval) == [".mcp.json"] and not (project / "next.py").exists()
        assert not (project / ".mcp.json").exists()
        return YES

    turn.chat.session.set_mode(RuntimeMode.AUTO)
    order("echo more >> a.py; echo {} > .mcp.json")
    turn([command("touch first.py"), command("cp .mcp.json next.py")], answer)
    assert (project / "next.py").exists() and "a.py" in turn.unreviewed
    turn([command("true")])


@pytest.mark.parametrize("path", [".envrc", "old/.envrc", "old/new/deep/.envrc"])
def test_what_a_job_makes_to_start_programs_is_set_aside_after_a_reply_that_only_reads(
    turn, order, project, server, path
):
    def answer(approval):
        assert paths_of(approval)[-1] == path and not (project / path).exists()
        assert len(server.requests) == asked + 1
        return because("no")

    turn([command("mkdir old; touch old/b.py")], YES)
    order(f"mkdir -p $(dirname {path}); echo true > {path}")
    asked = len(server.requests)
    turn([Call("read_file", {"path": "a.py"})], answer)
    assert not (project / path).exists()


def test_a_git_folder_in_the_place_of_one_that_was_moved_away_is_new(turn, order, project, shell):
    shell("git init -q sub; echo m > sub/m.py")  # after the job has started, so nothing locks it there
    turn([command("true")], YES)
    before = tree(project / "sub")
    order("mv sub old; mkdir -p sub/.git; echo '[core]' > sub/.git/config")
    turn([command("true")], NO)
    assert "Set aside until you keep it: sub/.git." in turn.chat.asked[-1].warning
    assert tree(project / "sub") == before and not (project / "old").exists()
    assert "Not put back" not in turn.chat.notices


@pytest.mark.parametrize("path", [".mcp.json", "sub/.git/config"])
def test_what_a_job_makes_again_while_it_is_set_aside_is_asked_about_again(turn, order, project, path):
    order(making := f"mkdir -p $(dirname {path}); echo x > {path}")
    turn([command("true")], lambda approval: (order(making), NO)[1], *[NO] * (".git" in path))
    if (project / path).exists():
        turn([command("true")], NO)
    assert not (project / path).exists()


def test_a_job_that_changed_nothing_leaves_nothing_for_the_next_start(turn, order, restart, project):
    turn.chat.session.close()
    restart()
    assert not list(store_directory(project).glob("*review-*"))


def test_a_job_cannot_hide_new_code_by_marking_its_folder_as_a_cache(turn, order, project):
    order("mkdir pkg; echo x > pkg/m.py; touch pkg/CACHEDIR.TAG; echo '*' > pkg/.gitignore")
    turn([command("true"), command("touch out.log")], NO)
    assert "pkg/m.py" in paths_of(turn.chat.asked[0]) and not (project / "pkg/m.py").exists()
    turn([command("true")])
