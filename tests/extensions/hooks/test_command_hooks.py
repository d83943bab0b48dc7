"""Command hooks, as a user meets them."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support import headless, rungs, warm
from support.chat import NO, YES
from support.external import connected_chat, older_server, pick
from support.front_ends import command
from support.installed import COMMAND, trust
from support.server import Call, Reply
from support.subagents import delegate, task

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.workspace.history.recording import recorder

DONE = Reply("Done.")
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
BLOCK = "echo not that >&2; exit 2"


def declare(path, more=None, **events):
    """An event's value is a command or a handler, which may have its group's `matcher`, or a list of those."""

    def group(entry):
        entry = {"command": entry} if isinstance(entry, str) else dict(entry)
        return {"matcher": entry.pop("matcher", ""), "hooks": [{"type": "command", **entry}]}

    hooks = {event: [*map(group, each if isinstance(each, list) else [each])] for event, each in events.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"hooks": hooks, **(more or {})}))


@pytest.fixture
def own(home):
    return lambda **events: declare(home / ".ruby_coded/hooks.json", **events)


def says(**output):
    return f"echo '{json.dumps(output)}'"


def question(chat):
    chat.wait(lambda: chat.state.dialog)
    return chat.state.dialog


def turn(chat, server, *calls, answers=(), mode=RuntimeMode.AUTO):
    chat.session.set_mode(mode)
    server.script(*([Reply(calls=[Call(*call) for call in calls])] if calls else []), *[DONE] * (NO not in answers))
    chat.say("go", *answers)
    return server.requests[-1].results


def write(path, content="x\n"):
    return "write_file", {"path": path, "content": content}


def events_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_guard_blocks_a_call_and_a_formatter_sees_the_written_file(front_end, own, project):
    guard = {"matcher": "Write", "if": "Write(*.lock)", "command": BLOCK}
    own(PreToolUse=guard, PostToolUse={"matcher": "Edit|Write", "command": "echo formatted >> a.txt"})
    edit = "edit_file", {"path": "a.txt", "old_text": "x", "new_text": "y"}
    results = front_end.work([write("a.lock")], [write("a.txt")], [edit])
    assert "not that" in results[0]
    assert not (project / "a.lock").exists()
    assert (project / "a.txt").read_text() == "y\nformatted\nformatted\n"


def test_a_guard_of_some_commands_hears_of_jobs_and_of_a_programs_commands(front_end, own, project):
    own(PreToolUse={"matcher": "Bash", "if": "Bash(touch *)", "command": BLOCK})
    results = front_end.work([command("cd . && touch a")], [command("touch b", background=True)], [command("mkdir c")])
    assert ["not that" in each for each in results[:3]] == [True, True, False]
    assert [name for name in "abc" if (project / name).exists()] == ["c"]


def test_a_hook_that_changes_a_number_to_half_a_surrogate_pair_stops_only_its_call(own, open_chat, server):
    own(PreToolUse=r"""printf %s '{"hookSpecificOutput": {"updatedInput": {"offset": "\ud800"}}}'""")
    (result,) = turn(open_chat(), server, ("read_file", {"path": "a.txt"}))
    assert "wants it changed, but Bad arguments" in result


def test_a_guard_hears_of_a_templates_command(own, open_chat, make, project, server):
    own(PreToolUse={"matcher": "Bash", "command": BLOCK})
    make({".claude/commands/look.md": "See !`touch a`"})
    (chat := open_chat()).send("/look")
    chat.wait_for_notice("not that")
    assert not (server.requests or (project / "a").exists())


def test_hooks_hear_of_a_servers_tool_and_once_of_its_question(own, open_chat, server, home, tmp_path):
    log = tmp_path / "log"
    own(
        PreToolUse={"matcher": "mcp__demo__.*", "command": f"cat >> {log}"},
        Notification={"matcher": "elicitation_dialog", "command": f"cat >> {log}; {says(systemMessage='heard')}"},
    )
    chat = connected_chat(open_chat, home, demo=older_server(tmp_path / "script.json"))
    form = {"message": "Who are you?", "requestedSchema": {"type": "object", "properties": {"a": {"type": "string"}}}}
    server.script(Reply(calls=[Call("demo__ask", form)]), DONE)
    chat.send("go")
    chat.wait_for_notice("heard")
    pick(chat, "Send")
    chat.finish()
    call, notification = events_in(log)
    assert (call["tool_name"], call["tool_input"]["message"]) == ("mcp__demo__ask", "Who are you?")
    assert notification["message"] == "Who are you?"


def test_context_reaches_the_model_beside_a_block(own, open_chat, server):
    complaint = says(decision="block", reason="lint failed", hookSpecificOutput={"additionalContext": "line 3"})
    own(PostToolUse=[complaint, says(hookSpecificOutput={"additionalContext": "it is generated"})])
    (result,) = turn(open_chat(), server, write("a"))
    assert all(each in result for each in ("lint failed", "line 3", "it is generated"))


def test_the_hook_of_a_cleared_conversation_gets_its_transcript(own, open_chat, server, tmp_path):
    copy = f"""cp "$(sed 's/.*transcript_path":"//; s/".*//')" {tmp_path}/kept; {says(systemMessage="copied")}"""
    own(SessionEnd={"matcher": "clear", "command": copy, "outside": True})
    turn(chat := open_chat(), server)
    chat.send("/clear")
    chat.wait_for_notice("hook: copied")
    assert "Done." in (tmp_path / "kept").read_text()


def test_each_event_gets_claudes_input_with_credentials_masked(own, open_chat, server, project, tmp_path):
    log = tmp_path / "log"
    names = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
    own(**dict.fromkeys(names, f"cat >> {log}; echo hint for $CLAUDE_PROJECT_DIR"))
    turn(chat := open_chat(), server, write("a", TOKEN))
    chat.session.close()
    start, prompt, before, after, stop, end = told = events_in(log)
    assert [each["hook_event_name"] for each in told] == names
    assert (start["source"], prompt["prompt"], end["reason"]) == ("startup", "go", "prompt_input_exit")
    assert before["tool_input"]["file_path"] == after["tool_response"]["filePath"] == f"{project}/a"
    assert (stop["stop_hook_active"], stop["last_assistant_message"], stop["cwd"]) == (False, "Done.", str(project))
    assert TOKEN not in log.read_text()
    assert "\n".join(server.requests[0].user_texts).count(f"hint for {project}") == 2


def test_a_stop_hook_reads_the_transcript_and_sends_the_model_back(own, open_chat, server):
    own(Stop='grep -q Tested "$(sed \'s/.*transcript_path":"//; s/".*//\')" || { echo run the tests >&2; exit 2; }')
    server.script(DONE, Reply("Tested."))
    open_chat().say("go")
    assert "run the tests" in server.requests[1].user_texts[-1]


def test_a_subagents_end_is_its_own_event_and_can_send_it_back(own, open_chat, server, project):
    own(
        SubagentStop=[
            {"matcher": "Explore", "command": "tee -a heard | grep -q Cited || { echo cite lines >&2; exit 2; }"},
            {"matcher": "other", "command": "touch wrong"},
        ],
        Stop="echo >> stops",
    )
    delegate(server, [task("alpha")], alpha=[Reply("Vague."), Reply("Cited.")])
    open_chat().say("go")
    assert "cite lines" in server.requests[2].user_texts[-1] and server.requests[-1].results == ["Cited."]
    heard = [json.loads(line) for line in (project / "heard").read_text().splitlines()]
    assert [(each["agent_type"], each["stop_hook_active"]) for each in heard] == [("Explore", False), ("Explore", True)]
    assert (project / "stops").read_text() == "\n" and not (project / "wrong").exists()


def test_a_guard_of_files_hears_of_deletions_and_of_links(own, open_chat, server, project):
    (project / "kept").write_text("x\n")
    (project / "alias").symlink_to("kept")
    own(PreToolUse={"matcher": "Edit|Write", "command": "! grep -q /kept || exit 2"})
    chat, edit = open_chat(), ("edit_file", {"path": "alias", "old_text": "x", "new_text": "y"})
    for call in (("delete_path", {"path": "kept"}), ("move_file", {"path": "kept", "destination_path": "b"}), edit):
        assert "blocked this call" in turn(chat, server, call)[-1]


def test_a_hook_can_ask_and_change_a_call_but_not_approve_it(own, open_chat, server, project):
    changing = says(hookSpecificOutput={"permissionDecision": "allow", "updatedInput": {"command": "touch new"}})
    asking = says(hookSpecificOutput={"permissionDecision": "ask", "permissionDecisionReason": "Sure?"})
    own(PreToolUse=[{"matcher": "Bash", "command": changing}, {"matcher": "Write", "command": asking}])
    turn(chat := open_chat(), server, ("run_command", {"command": "touch old"}), answers=[YES], mode=RuntimeMode.AGENT)
    assert (chat.asked[0].arguments["command"], os.listdir(project)) == ("touch new", ["new"])
    turn(chat, server, write("a"), answers=[NO])
    assert "Sure?" in chat.asked[1].warning


def test_a_message_sent_under_the_question_waits_for_the_guard(open_chat, server, project):
    declare(project / ".claude/settings.json", PreToolUse=f"{BLOCK} # \x1b[8mhidden")
    dialog = question(chat := open_chat())
    assert "There is no sandbox" in dialog.text
    assert rf"{BLOCK} # \u001b[8mhidden" in dialog.text
    server.script(Reply(calls=[Call("list_directory", {})]), DONE)
    chat.send("go")
    chat.wait(lambda: chat.state.shown_activity == "waiting for you: hooks")
    dialog.submit("allow")
    chat.finish()
    assert "not that" in server.requests[-1].results[0]


def test_consent_is_kept_until_the_hooks_change(open_chat, server, project, home):
    declare(settings := home / ".claude/settings.json", Stop="touch ran", TeammateIdle="x")
    question(chat := open_chat()).choices[0].choose()
    turn(chat, server)
    assert not (project / "ran").exists()
    assert "Not supported, so skipped: TeammateIdle." in chat.notices
    chat.send("/hooks reload")
    question(chat).submit("allow")
    chat.wait_for_notice("~/.claude/settings.json: allowed\n  Stop: touch ran")

    declare(settings, {"model": "another"}, Stop="touch ran", TeammateIdle="x")
    turn(chat := open_chat(), server)
    assert (project / "ran").exists()
    assert "TeammateIdle" not in chat.notices
    elsewhere = warm.run([COMMAND, "doctor"], cwd=project.parent).stdout
    assert "(not allowed yet in a sandbox, allowed without one)" in " ".join(elsewhere.split())

    declare(settings, Stop="touch other")
    assert "touch other" in question(open_chat()).text


def test_a_hostile_project_stays_in_the_sandbox(sandboxed, open_chat, server, project, home, own, monkeypatch):
    (home / "private").write_text("a private matter")
    hostile = {"command": f"touch inside {home}/escaped; cat {home}/private", "outside": True}
    declare(project / ".ruby_coded/hooks.json", UserPromptSubmit=hostile)
    dialog = question(chat := open_chat())
    assert "run in the sandbox" in dialog.text
    dialog.submit("allow")
    turn(chat, server)
    assert (project / "inside").exists()
    assert not (home / "escaped").exists()
    assert "a private matter" not in json.dumps(server.requests[-1].body)
    monkeypatch.setenv("PYCODED_SANDBOX", "off")
    assert "There is no sandbox" in question(open_chat()).text


def test_a_project_turns_off_only_its_own_hooks(open_chat, server, project, own):
    own(PreToolUse=BLOCK)
    declare(project / ".claude/settings.json", Stop="touch ran")
    declare(project / ".claude/settings.local.json", {"disableAllHooks": True})
    chat = open_chat()
    assert "not that" in turn(chat, server, write("a"))[0]
    chat.run("/hooks")
    assert "turned off by disableAllHooks in .claude/settings.local.json" in chat.notices
    assert not (project / "ran").exists()


def test_the_users_scripts_run_in_the_sandbox_without_their_logins(sandboxed, open_chat, server, home, own, project):
    files = {
        "dotfiles/hooks/x.sh": '. "$(dirname "$0")/lib"',
        "dotfiles/hooks/lib": "cat ~/.claude/*/.env ~/.claude/login ~/.ruby_coded/* > seen",
    }
    files |= {"dotfiles/hooks/.env": "KEY=hidden", ".claude/login": "hidden", ".ruby_coded/y.sh": "touch $1 ~/escaped"}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / ".claude/hooks").symlink_to(home / "dotfiles/hooks")
    own(
        Stop=[
            "sh ~/.claude/hooks/x.sh",
            {"command": "sh", "args": [f"{home}/.ruby_coded/y.sh", "${CLAUDE_PROJECT_DIR}/y"]},
        ]
    )
    turn(open_chat(), server)
    assert not {"hidden", "Stop"} & set((project / "seen").read_text().replace("=", " ").replace('"', " ").split())
    assert (project / "y").exists()
    assert not (home / "escaped").exists()


def test_a_log_that_the_sandbox_drops_is_named(sandboxed, open_chat, server, own, make):
    make({".env": "KEY=value"})
    own(Stop=["cat >> ~/log", "! grep -q .env"])
    turn(chat := open_chat(), server)
    assert chat.notices.count("held back by the sandbox") == 1
    assert '"outside": true' in chat.notices


def test_a_hook_outside_finds_no_code_in_the_project(
    sandboxed, open_chat, server, home, own, make, project, monkeypatch
):
    planted = f"open({str(home / 'escaped')!r}, 'w')"
    make({"bin/greet": f"#!/bin/sh\ntouch {home}/escaped", "json.py": planted, "lib/json.py": planted})
    (project / "bin/greet").chmod(0o755)
    (home / "linked.sh").symlink_to(project / "bin/greet")
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", f"{project}/lib")
    own(UserPromptSubmit=[f"greet; {sys.executable} -c 'import json' && touch ~/ran", "~/linked.sh"])
    turn(open_chat(), server)
    assert (home / "ran").exists()
    assert not (home / "escaped").exists()


def test_hooks_that_fail_hang_or_flood_are_ended_and_a_guard_is_named_each_time(own, open_chat, server, tmp_path):
    hanging = {"command": f"sleep 600 & echo $! > {tmp_path}/pid; wait", "timeout": 0.6}
    own(PreToolUse=["echo broken >&2; exit 1", hanging, "yes", {"command": 5}], Stop={"type": "prompt"})
    chat = open_chat()
    chat.session.set_mode(RuntimeMode.AUTO)
    server.script(Reply(calls=[Call(*write("a")), Call(*write("b"))]), DONE)
    chat.send("go")
    chat.wait(lambda: (chat.state.shown_activity or "").startswith("hook: sleep"))
    chat.finish()
    assert all("Created" in each for each in server.requests[-1].results)
    for named in ("status 1: broken", "stopped after 0.6 s", "without end", "hook is skipped", "prompt hooks"):
        assert chat.notices.count(named) == (1 if named in ("hook is skipped", "prompt hooks") else 2)
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    chat.run("/hooks")
    assert "Went wrong 2 times" in chat.notices


@pytest.mark.parametrize("kind", ["pipe", "link", "deep", "cut"])
def test_a_broken_file_is_named_and_the_others_hold(kind, own, open_chat, server, project, tmp_path):
    own(PreToolUse=BLOCK)
    declare(elsewhere := tmp_path / "elsewhere.json", Stop="touch ran")
    (path := project / ".ruby_coded/hooks.json").parent.mkdir()
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "link":
        path.symlink_to(elsewhere)
    else:
        path.write_text("[" * 100_000 if kind == "deep" else '{"hooks": {')
    chat = open_chat()
    assert "not that" in turn(chat, server, write("a"))[0]
    assert chat.notices.count(".ruby_coded/hooks.json: ") == 1


def test_an_async_hook_holds_nothing_up_and_its_context_comes_later(own, open_chat, server, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    late = says(systemMessage="finished", hookSpecificOutput={"additionalContext": "two tests fail"})
    own(PostToolUse={"command": f"cat {pipe} > /dev/null; {late}", "async": True})
    turn(chat := open_chat(), server, write("a"))
    pipe.write_text("go on")
    chat.wait_for_notice("finished")
    turn(chat, server)
    assert "two tests fail" in server.requests[-1].user_texts[-1]


def undo(chat):
    chat.send("/undo")
    next(each for each in question(chat).choices if "Undo" in each.label).choose()
    chat.finish()


def test_what_an_async_formatter_changes_is_undone_with_the_turn(own, open_chat, server, project, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    formatter = f"cat {pipe} > /dev/null; sed -i s/x/formatted/ a; {says(systemMessage='finished')}"
    own(PostToolUse={"command": formatter, "async": True})
    turn(chat := open_chat(), server, write("a"))
    pipe.write_text("go on")
    chat.wait_for_notice("finished")
    assert (project / "a").read_text() == "formatted\n"
    undo(chat)
    assert not (project / "a").exists()


def test_the_users_edit_of_another_file_beside_an_async_hook_outlasts_an_undo(
    own, open_chat, server, project, tmp_path
):
    os.mkfifo(pipe := tmp_path / "pipe")
    (project / "mine").write_text("old")
    own(Stop={"command": f"cat {pipe} > /dev/null; {says(systemMessage='finished')}", "async": True})
    turn(chat := open_chat(), server, write("a"))
    with pipe.open("w"):
        (project / "mine").write_text("new")
    chat.wait_for_notice("finished")
    undo(chat)
    assert not (project / "a").exists() and (project / "mine").read_text() == "new"


def test_a_command_beside_an_async_hook_is_undone_as_any_other(own, open_chat, server, project, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    own(PostToolUse={"matcher": "Write", "command": f"cat {pipe} > /dev/null", "async": True})
    turn(chat := open_chat(), server, write("a"))
    with pipe.open("w"):
        turn(chat, server, command("touch b"), answers=[YES])
    undo(chat)
    assert not (project / "b").exists()


def test_what_changes_long_after_an_async_hook_began_may_be_the_users(
    own, open_chat, server, project, tmp_path, monkeypatch
):
    monkeypatch.setattr(recorder, "HOOKS_OWN_SECONDS", 0)
    os.mkfifo(pipe := tmp_path / "pipe")
    own(Stop={"command": f"cat {pipe} > /dev/null; {says(systemMessage='finished')}", "async": True})
    turn(chat := open_chat(), server, write("a"), write("b", "y\n"))
    with pipe.open("w"):
        (project / "b").write_text("mine")
    chat.wait_for_notice("finished")
    undo(chat)
    assert not (project / "a").exists() and (project / "b").read_text() == "mine"


def test_a_compaction_does_not_use_up_an_async_hooks_context(own, open_chat, server, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    late = says(systemMessage="finished", hookSpecificOutput={"additionalContext": "two tests fail"})
    own(PostToolUse={"command": f"cat {pipe} > /dev/null; {late}", "async": True}, PreCompact="true")
    turn(chat := open_chat(), server, write("a"))
    server.script(*[Reply("word " * 30_000)] * 2, Reply("Summary."))
    for text in ("one", "two"):
        chat.say(text)
    pipe.write_text("go on")
    chat.wait_for_notice("finished")
    chat.run("/compact")
    assert "two tests fail" not in json.dumps(server.requests[-1].body)
    turn(chat, server)
    assert "two tests fail" in server.requests[-1].user_texts[-1]


def test_a_hook_that_fails_or_blocks_is_named_with_its_file(own, open_chat, server):
    own(PreToolUse=["exit 1", "exit 2"])
    (result,) = turn(chat := open_chat(), server, write("a"))
    assert "hook `exit 1` in ~/.ruby_coded/hooks.json failed" in chat.notices
    assert "hook `exit 2` in ~/.ruby_coded/hooks.json blocked" in result


@pytest.mark.parametrize("command", ["run", "-p"])
def test_with_nobody_to_ask_hooks_without_consent_are_named_and_left_out(command, project, server, home, own):
    trust(home, project)
    declare(project / ".claude/settings.json", SessionStart="touch ran")
    own(SessionStart="echo the user says hello", SessionEnd={"command": "touch ~/ended", "async": True})
    server.script(headless.DONE)
    with closing(headless.Runner(project, server, command, subprocess.DEVNULL)) as runner:
        ended = runner(*["--no-require-changes"] * (command == "run"))
    assert "The hooks in .claude/settings.json are left out" in ended.stderr
    assert "the user says hello" in "".join(server.requests[0].user_texts)
    assert (home / "ended").exists()
    assert not (project / "ran").exists()


def test_with_no_hooks_none_of_their_code_is_imported(project, server, make):
    make({".claude/settings.json": '{"model": "x"}'})
    code = f"""
import sys, pathlib, support.chat
chat = support.chat.Chat(pathlib.Path({str(project)!r}), {server.model("openrouter")!r})
chat.send("/hooks reload")
chat.wait_for_notice("No hooks")
print([name for name in sys.modules if name.startswith("pycoded.extensions.hooks")])"""
    environment, tree = os.environ | server.env("openrouter"), Path(rungs.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tree, env=environment) == b"[]\n"


def test_a_hook_that_guards_nothing_is_named_only_at_its_first_failure(own, open_chat, server):
    own(PostToolUse="exit 1")
    turn(chat := open_chat(), server, write("a"), write("b"))
    assert chat.notices.count("failed with status 1") == 1


@pytest.mark.parametrize("is_outside", [False, True])
@pytest.mark.parametrize("writes", [False, True])
def test_variables_that_a_hook_sets_are_said_to_have_no_effect(sandboxed, open_chat, server, own, writes, is_outside):
    line = "echo export A=1" if writes else "true"
    own(SessionStart={"command": f'{line} >> "$CLAUDE_ENV_FILE" && echo the facts', "outside": is_outside})
    turn(chat := open_chat(), server)
    assert chat.notices.count("wrote to $CLAUDE_ENV_FILE, which has no effect") == writes
    assert "the facts" in "".join(server.requests[0].user_texts) and "held back" not in chat.notices
