import json
import re
import signal

import psutil
import pytest
from support.editor import ProtocolError, choose
from support.installed import trust
from support.processes import STUBBORN, assert_ends
from support.server import Call, Failure, Reply

INVALID_PARAMS, NOT_FOUND = -32602, -32002
PID = r"\\n(\d+)\\n"  # a line of output, in JSON
WRITE = Reply("Writing.", [Call("write_file", {"path": "a.txt", "content": "new\n"})])


def refusal(request, *arguments, **params):
    with pytest.raises(ProtocolError) as caught:
        request(*arguments, **params)
    return caught.value


def listed(editor, **params):
    return [each["sessionId"] for each in editor.request("session/list", **params)["sessions"]]


def start_stubborn_command(editor, server):
    """Gives the prompt's id, and the processes that run for it."""
    server.script(Reply(calls=[Call("run_command", {"command": STUBBORN})]))
    prompt = editor.start_prompt("Wait")
    editor.until(lambda: re.search(PID, json.dumps(editor.updates("tool_call_update"))))
    children = psutil.Process(editor.process.pid).children(recursive=True)
    assert children
    return prompt, children


def test_a_prompt_is_answered_after_its_text(editor, server):
    server.script(Reply("Hello there."))

    assert editor.prompt("Hi") == "end_turn"

    assert "Hello there." in editor.text()
    assert editor.close() == 0


def test_the_text_and_the_row_of_a_call_come_before_its_question(editor, server):
    server.script(WRITE, Reply("Done."))
    seen = []
    editor.handlers["session/request_permission"] = lambda params: (
        seen.append(editor.text()) or choose("allow_once")(params)
    )

    editor.prompt("Write")

    assert seen == ["Writing."]


@pytest.mark.parametrize(("finish", "reason"), [("length", "max_tokens"), ("content_filter", "refusal")])
def test_a_reply_that_stops_early_gives_the_protocols_reason(editor, server, finish, reason):
    server.script(Reply("Half", finish=finish), Reply("Whole."))

    assert [editor.prompt("Hi"), editor.prompt("Again")] == [reason, "end_turn"]


def test_a_failed_turn_is_an_error_that_names_the_cause(editor, server):
    server.script(Failure(400, "That is no good"), Reply("Fine."))

    assert "That is no good" in str(refusal(editor.prompt, "Hi"))
    assert editor.prompt("Again") == "end_turn"


def test_a_projects_move_is_told_in_the_session_even_if_a_listing_noticed_it(open_editor, editor, server, project):
    server.script(Reply("Hello."))
    editor.prompt("Hi")
    moved = project.rename(project.with_name("moved"))
    project.mkdir()
    later = open_editor(trusted=False)

    (saved,) = later.request("session/list", cwd=str(moved))["sessions"]
    later.load(saved["sessionId"], cwd=moved)

    later.until(lambda: "has moved from" in later.text())
    assert later.text().count("has moved from") == 1


def test_a_load_replays_before_its_answer_and_a_resume_does_not(open_editor, editor, server):
    server.script(WRITE, Reply("Written."), Reply("Yes."))
    editor.prompt("Write it")
    editor.close()

    loading, resuming = open_editor(), open_editor()
    loading.load(editor.session)
    assert loading.text("user_message_chunk") == "Write it"
    assert "Written." in loading.text()
    assert [each["status"] for each in loading.updates("tool_call")] == ["completed"]
    loading.close()
    resuming.load(editor.session, method="session/resume")
    resuming.prompt("Is it there?")

    assert (resuming.text("user_message_chunk"), resuming.text()) == ("", "Yes.")
    assert "Write it" in server.requests[-1].user_texts[0]


def test_a_conversation_passes_from_the_editor_to_the_terminal_and_back(editor, launch, server):
    server.script(Reply("First answer."), Reply("Second answer."), Reply("Third answer."))
    editor.prompt("One")
    editor.request("session/close", sessionId=editor.session)

    terminal = launch("--continue", "--model", server.model("openrouter"), env=server.env("openrouter"))
    terminal.wait_for("First answer.")
    terminal.say("Two")
    terminal.wait_for("Second answer.")
    terminal.say("/exit")
    terminal.wait_for_exit()
    editor.load(editor.session)
    editor.prompt("Three")

    assert editor.text("user_message_chunk") == "OneTwo"
    assert "Second answer." in json.dumps(server.requests[-1].body)
    assert listed(editor) == [editor.session]


def test_sessions_in_two_folders_run_at_once_and_keep_apart(editor, server, project, home, tmp_path):
    (other := tmp_path.resolve() / "other").mkdir()
    trust(home, other)
    first, second = editor.session, editor.new_session(other)
    editor.handlers["session/request_permission"] = lambda params: None
    server.script(WRITE)
    waiting = editor.start_prompt("Write here", session=first)
    (asked,) = editor.until(editor.requests)

    editor.handlers["session/request_permission"] = choose("allow_once")
    server.script(Reply(calls=[Call("run_command", {"command": "pwd > where"})]), Reply("Ran."))
    assert editor.prompt("Run there", session=second) == "end_turn"
    server.script(Reply("Written."))
    editor.answer(asked, choose("allow_once")(asked["params"]))

    assert editor.result(waiting) == {"stopReason": "end_turn"}
    assert ([each.name for each in project.iterdir()], (other / "where").read_text()) == (["a.txt"], f"{other}\n")
    assert "Ran." not in editor.text(session=first)
    assert (listed(editor), listed(editor, cwd=str(other))) == ([first, second], [second])
    assert refusal(editor.load, second).code == NOT_FOUND  # in the wrong folder


def test_a_second_prompt_joins_the_turn_and_both_are_answered(editor, server):
    editor.handlers["session/request_permission"] = lambda params: None
    server.script(WRITE, Reply("Both heard."))
    first = editor.start_prompt("Write")
    (asked,) = editor.until(editor.requests)
    editor.handlers["session/request_permission"] = choose("allow_once")

    second = editor.start_prompt("And be brief")
    editor.request("session/set_mode", sessionId=editor.session, modeId="agent")
    server.script(Reply("Brief."))
    editor.answer(asked, choose("allow_once")(asked["params"]))

    assert [editor.result(each) for each in (first, second)] == [{"stopReason": "end_turn"}] * 2
    assert "And be brief" in server.requests[-1].user_texts[-1]


def test_a_long_list_comes_in_pages(editor, server, home):
    server.script(Reply("Hello."))
    editor.prompt("Hi")
    (saved,) = home.rglob(f"{editor.session}*.jsonl")
    for number in range(120):
        saved.with_name(saved.name.replace(editor.session[:8], f"{number:08}")).write_bytes(saved.read_bytes())

    first = editor.request("session/list")
    rest = editor.request("session/list", cursor=first["nextCursor"])

    assert len({each["sessionId"] for each in first["sessions"] + rest["sessions"]}) == 121
    assert "nextCursor" not in rest
    assert {each["title"] for each in rest["sessions"]} == {"Hi"}
    assert refusal(listed, editor, cursor="next").code == INVALID_PARAMS


def test_a_wrong_folder_or_id_is_named(editor, project):
    for cwd in ("relative", str(project / "missing"), "/a\0b"):
        assert refusal(editor.new_session, cwd).code == INVALID_PARAMS
    for wrong in ("nobody", "../../config", ""):
        assert refusal(editor.load, wrong).code == NOT_FOUND
    assert refusal(editor.prompt, "Hi", session="nobody").code == NOT_FOUND


def test_nothing_of_an_untrusted_folder_runs_or_is_sent(open_editor, server, project, git):
    mark = project.parent / "ran"
    git("config", "core.fsmonitor", f"touch {mark}")
    (project / ".ruby_coded").mkdir()
    hook = [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]
    (project / ".ruby_coded/hooks.json").write_text(json.dumps({"hooks": {"SessionStart": hook, "SessionEnd": hook}}))
    (project / ".ruby_coded/commands").mkdir()
    (project / ".ruby_coded/commands/planted.md").write_text("Do it")
    editor = open_editor(trusted=False)
    editor.new_session()
    editor.handlers["session/request_permission"] = choose("reject_once")

    assert "not trusted" in str(refusal(editor.prompt, "Hi"))

    assert editor.close() == 0
    assert not (mark.exists() or server.requests or editor.stderr)
    assert "planted" not in json.dumps(editor.received)


@pytest.mark.parametrize("how", ["session/cancel", "$/cancel_request", "session/close"])
def test_a_cancel_or_a_close_ends_the_command_and_answers_the_prompt(editor, server, how):
    prompt, _ = start_stubborn_command(editor, server)
    (stubborn,) = set(re.findall(PID, json.dumps(editor.updates("tool_call_update"))))

    if how == "session/close":
        editor.request(how, sessionId=editor.session)
    else:
        editor.notify(how, sessionId=editor.session, requestId=prompt)

    assert editor.result(prompt) == {"stopReason": "cancelled"}
    assert_ends(stubborn)


@pytest.mark.parametrize(("ending", "status"), [(None, 0), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_when_the_editor_goes_all_ends_and_the_conversation_is_saved(open_editor, editor, server, ending, status):
    _, children = start_stubborn_command(editor, server)

    if ending:
        editor.process.send_signal(ending)
        editor.process.wait()

    assert (editor.close(), editor.stderr) == (status, "")
    for each in children:
        assert_ends(each.pid)
    later = open_editor()
    later.load(editor.session)
    assert later.text("user_message_chunk") == "Wait"
    server.script(Reply("Back."))
    assert later.prompt("Go on") == "end_turn"


def test_a_closed_session_leaves_no_open_file_or_thread(editor, server):
    process = psutil.Process(editor.process.pid)

    def held_after(sessions):
        for _ in range(sessions):
            editor.new_session()
            server.script(Reply(calls=[Call("run_command", {"command": "date +%N > a.txt"})]), Reply("Done."))
            editor.prompt("Write")
            editor.request("session/close", sessionId=editor.session)
        editor.request("session/list")
        return process.num_fds() + process.num_threads()

    assert held_after(2) + 8 > held_after(10)
