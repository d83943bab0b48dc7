"""`pycoded -p`: the assistant with no screen."""

import os
import signal
import subprocess
import time
from contextlib import closing

import pytest
from support import headless
from support.external import MCP, write_tools
from support.server import Call, Reply
from support.web import Site

from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.settings.config import UserConfig

ANSWER = Reply("It is fine.")
READ = Call("read_file", {"path": "a.txt"})
EDIT = Call("edit_file", {"path": "a.txt", "old_text": "one", "new_text": "two"})
AUTO = ("--mode", "auto")


def shell(command, **more):
    return Call("run_command", {"command": command, **more})


@pytest.fixture
def ask(project, server):
    (project / "a.txt").write_text("one\n")
    with closing(headless.Runner(project, server, command="-p", stdin=subprocess.DEVNULL)) as runner:
        yield runner


@pytest.fixture
def rule(project):
    def add(ruling, text):
        Rules(UserConfig(), project).add(Rule.parse(ruling, text))

    return add


def test_standard_output_has_the_answer_alone(ask, server):
    server.script(Reply("Looking.", calls=[READ]), ANSWER)

    assert ask(task="Is it fine?") == (0, "It is fine.\n", "")
    assert {"read_file", "run_command", "execute_code"} <= set(server.requests[0].tool_names)
    assert "one" in server.requests[1].results[0]


@pytest.mark.parametrize("way", ["argument", "flag", "pipe", "piped message"])
def test_a_host_is_granted_by_the_argument_or_a_flag_and_not_by_a_pipe(ask, server, tmp_path, way):
    with Site() as site:
        (piped := tmp_path / "piped").write_text(f"Read {site.url}")
        server.script(Reply(calls=[Call("web_fetch", {"url": site.url})]), ANSWER)
        task = {"argument": f"Read {site.url}", "piped message": "-"}.get(way, "Go")
        with piped.open() as stdin:
            _, _, errors = ask(*[f"--allow-host=localhost:{site.port}"] * (way == "flag"), task=task, stdin=stdin)

    assert bool(site.seen) is ("hello" in server.requests[1].results[0]) is (way in ("argument", "flag"))
    assert bool(site.seen) or f"`allow host 127.0.0.1:{site.port}` would allow it" in errors


def test_it_has_the_assistant_s_instructions_skills_and_commands(ask, server, project):
    (project / "AGENTS.md").write_text("Answer in Welsh.")
    (skill := project / ".rubycoded/skills/s.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidy\nmodes: agent\n---\nKeep it tidy.")
    (command := project / ".ruby_coded/commands/r.md").parent.mkdir(parents=True)
    command.write_text("---\ncommand: /look\ndescription: Look\n---\nLook hard at $ARGUMENTS.")
    server.script(ANSWER)

    assert ask(task="/look a.txt") == (0, "It is fine.\n", "")
    assert "Answer in Welsh." in server.requests[0].system
    assert "Keep it tidy." in server.requests[0].system
    assert server.requests[0].user_texts[-1].endswith("Look hard at a.txt.")


def test_a_claude_command_runs_what_needs_no_approval_and_is_not_sent_otherwise(sandboxed, ask, project, server):
    (folder := project / ".claude/commands").mkdir(parents=True)
    (folder / "look.md").write_text("Look at !`echo $0`.")
    (folder / "push.md").write_text("!`git push --force`")
    server.script(ANSWER)

    assert ask(task="/look a.txt")[:2] == (0, "It is fine.\n")
    assert server.requests[0].user_texts[-1].endswith("Look at a.txt.")
    status, _, errors = ask(task="/push")
    assert (status, len(server.requests)) == (1, 1) and "/push was not sent" in errors


@pytest.mark.parametrize(
    ("task", "cause"),
    [("/undo", "only on the screen"), ("/nope", "Unknown command"), ("/no:pe", "Nothing was sent"), (" ", "blank")],
)
def test_what_is_no_message_is_not_sent(ask, server, task, cause):
    ended = ask(task=task)

    assert (ended.status, ended.stdout, server.requests) == (1, "", [])
    assert cause in ended.stderr


@pytest.mark.parametrize("mode", [(), ("--mode", "agent"), ("--mode", "plan")])
def test_without_auto_mode_nothing_changes_whatever_the_config_allows(
    ask, server, project, sandboxed, rule, mode, home
):
    rule("allow", "edits")
    rule("allow", "command sed")
    commands = [shell("sed -i s/one/two/ a.txt; touch b"), shell("cat a.txt"), shell("git add -A")]
    server.script(Reply(calls=[READ]), *(Reply(calls=[call]) for call in [EDIT, *commands]), ANSWER)

    ended = ask(*mode)

    assert (ended.status, ended.stdout) == (0, "It is fine.\n")
    assert (os.listdir(project), (project / "a.txt").read_text()) == (["a.txt"], "one\n")
    _, edit, sed, cat, _ = server.requests[-1].results
    assert "--no-sandbox" not in sed  # it would not help
    assert ("only reads" in edit, "Read-only file system" in sed, cat.startswith("one")) == (True, True, True)
    assert "Refused edit_file" in ended.stderr
    assert "--mode auto" in ended.stderr
    assert "Refused `git add -A`" in ended.stderr


def test_a_go_ahead_for_a_saved_plan_allows_no_change(ask, server, project):
    server.script(Reply("# Plan\n## Objective\nChange it.\n## Steps\n1. Edit a.txt\n2. Check"))
    assert ask("--mode", "plan").status == 0
    server.script(Reply(calls=[READ, EDIT]), ANSWER)

    assert "Refused edit_file" in ask("--mode", "plan", "--continue", task="go ahead").stderr
    assert (project / "a.txt").read_text() == "one\n"


def test_with_no_sandbox_no_command_runs_unasked(ask, server, project):
    server.script(Reply(calls=[shell("touch b")]), ANSWER, Reply(calls=[shell("touch b")]), ANSWER)

    assert "Refused run_command" in ask().stderr
    assert "Refused `touch b`" in (stderr := ask(*AUTO).stderr)
    assert "`allow command touch` would allow it" in stderr
    assert not (project / "b").exists()


def test_auto_mode_changes_files_and_says_which(ask, server, project, sandboxed):
    server.script(Reply(calls=[READ, EDIT, shell("echo new > b.txt")]), ANSWER)

    ended = ask(*AUTO)

    assert (ended.status, ended.stdout, (project / "a.txt").read_text()) == (0, "It is fine.\n", "two\n")
    assert "modified  a.txt" in ended.stderr
    assert "created   b.txt" in ended.stderr


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (shell("git init -q && git add -A"), "`git init -q && git add -A`"),
        (Call("git_commit", {"message": "x", "add_all": True}), "git_commit"),
        (shell("touch out", needs="outside"), "outside the sandbox"),
        (Call("write_file", {"path": ".envrc", "content": "x"}), ".envrc"),
        (shell("echo x > .envrc"), ".envrc"),
        (Call("read_file", {"path": ".env"}), ".env may hold secrets"),
        (Call("read_file", {"path": "../other.txt"}), "other.txt"),
        (shell("python3 -c 'print(open(\".env\").read())'"), "secret files"),
    ],
)
def test_auto_mode_refuses_and_names_what_it_would_ask(ask, server, project, sandboxed, call, named):
    (project / ".env").write_text("NAME=hidden-value\n")
    (project.parent / "other.txt").write_text("hidden-value")
    server.script(Reply(calls=[call]), ANSWER)

    ended = ask(*AUTO)

    assert (ended.status, ended.stdout) == (0, "It is fine.\n")
    assert named in ended.stderr
    assert sorted(os.listdir(project)) == [".env", "a.txt"]
    assert "hidden-value" not in server.requests[1].results[0]
    assert "rejected" not in server.requests[1].results[0]


def test_a_rule_answers_for_the_user(ask, server, project, rule):
    rule("allow", "command touch")
    server.script(Reply(calls=[shell("touch b")]), ANSWER)

    assert "Refused" not in ask(*AUTO).stderr
    assert (project / "b").exists()


def test_it_waits_for_the_user_s_servers_and_starts_none_of_the_project_s(ask, server, project, home):
    write_tools(home / ".ruby_coded/tools.yaml", {"demo": MCP})
    write_tools(project / ".mcp.json", {"theirs": {"command": "touch", "args": [str(project / "started")]}})
    server.script(ANSWER)

    ended = ask()

    assert "demo (" in server.requests[0].system
    assert "Refused" in ended.stderr
    assert "theirs" in ended.stderr
    assert not (project / "started").exists()


def test_json_has_each_call_and_ends_with_the_result(ask, server):
    server.script(Reply("Looking.", calls=[READ]), ANSWER)

    events = ask("--json").events

    kinds = [event["type"] for event in events if event["type"] != "notice"]
    assert kinds == ["start", "turn", "response", "remark", "call", "turn", "response", "result"]
    call, result = next(event for event in events if event["type"] == "call"), events[-1]
    assert (call["tool"], call["arguments"], call["outcome"]) == ("read_file", {"path": "a.txt"}, "done")
    assert (result["status"], result["report"], result["turns"]) == ("completed", "It is fine.", 2)


def test_continue_goes_on_with_the_latest_conversation(ask, server):
    assert "no saved conversation" in ask("--continue").stderr
    server.script(Reply("Forty-two."), ANSWER)
    ask(task="Pick a number")

    assert ask("--continue", task="Is it even?").status == 0
    assert b"Forty-two." in server.requests[1].raw


def test_a_pipe_goes_with_the_message_as_masked_text(ask, server, project, tmp_path):
    (project / ".env").write_text("API_TOKEN=s3cr3t-value-of-length\n")
    (piped := tmp_path / "diff").write_text("+see @a.txt\n+API_TOKEN=s3cr3t-value-of-length\n")
    server.script(ANSWER)

    with piped.open() as stdin:
        assert ask(task="Review this", stdin=stdin) == (0, "It is fine.\n", "")
    sent = "\n".join(server.requests[0].user_texts)
    assert ("+see @a.txt" in sent, "s3cr3t" in sent, "Attached" in sent) == (True, False, False)
    assert sent.endswith("Review this")


def test_a_pipe_alone_is_the_message(ask, server, tmp_path):
    (tmp_path / "task").write_text("\ufeffExplain café\r\n")
    server.script(ANSWER)

    with (tmp_path / "task").open() as stdin:
        assert ask(task="", stdin=stdin).status == 0
    assert server.requests[0].user_texts[-1].endswith("Explain café")


def test_a_silent_pipe_is_left_out_aloud(ask, server):
    server.script(ANSWER)

    ended = ask(stdin=subprocess.PIPE)

    assert (ended.status, ended.stdout) == (0, "It is fine.\n")
    assert "Nothing came on standard input" in ended.stderr


@pytest.mark.parametrize(("first", "options"), [("", ["--wait-for-input"]), ("early ", [])])
def test_a_slow_pipe_is_waited_for(ask, server, first, options):
    server.script(ANSWER)
    with subprocess.Popen(f"printf '{first}'; sleep 6; echo late", shell=True, stdout=subprocess.PIPE) as slow:
        assert ask(*options, stdin=slow.stdout) == (0, "It is fine.\n", "")
    assert f"{first}late" in "".join(server.requests[0].user_texts)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"\x89PNG\0", "not UTF-8 text"), (b"x" * (2**20 + 1), "larger than")], ids=["binary", "large"]
)
def test_input_that_cannot_be_sent_stops_it(ask, server, tmp_path, data, cause):
    (tmp_path / "input").write_bytes(data)

    with (tmp_path / "input").open() as stdin:
        ended = ask(stdin=stdin)

    assert (ended.status, cause in ended.stderr, server.requests) == (1, True, [])


def test_run_says_when_it_ignores_a_pipe_and_leaves_it_unread(run, server, tmp_path):
    (tmp_path / "input").write_text("the next task\n")
    server.script(headless.DONE)

    with (tmp_path / "input").open() as stdin:
        assert "Standard input was not read" in run("--no-require-changes", "--quiet", stdin=stdin).stderr
        assert stdin.read() == "the next task\n"


def test_the_budget_ends_it_with_a_report(ask, server):
    server.script(Reply(calls=[READ]), Reply("UNFINISHED: b.txt remains."))

    ended = ask("--max-turns", "2")

    assert (ended.status, ended.stdout) == (1, "UNFINISHED: b.txt remains.\n")
    assert "--max-turns" in ended.stderr


def test_max_cost_stops_it(ask, server):
    server.script(Reply(calls=[READ], usage={"input": 100_000, "output": 100_000}))

    ended = ask("--model", "gpt-6.2-sol", "--max-cost", "0.01", route="openai-responses")

    assert (ended.status, len(server.requests)) == (1, 1)
    assert "the cost limit is $0.01" in ended.stderr


def test_a_cut_answer_is_printed_and_fails(ask, server):
    server.script(Reply("It is", finish="length"))

    ended = ask()

    assert (ended.status, ended.stdout) == (1, "It is\n")
    assert "cut off" in ended.stderr


def test_an_interrupt_ends_its_command_and_reports_the_changes(ask, server, project, sandboxed):
    server.script(Reply(calls=[shell("touch started; sleep 600")]))
    process = ask.start(*AUTO, "--json")
    while not (project / "started").exists() and process.poll() is None:
        time.sleep(0.02)

    process.send_signal(signal.SIGINT)
    ended = ask.finish(process)

    assert (ended.status, ended.events[-1]["status"]) == (130, "interrupted")
    assert ended.events[-1]["changes"] == [{"path": "started", "status": "created"}]


@pytest.mark.parametrize("option", [["--json"], ["--max-cost", "1"], ["--allow-secrets"]])
def test_its_options_need_it(project, server, option):
    with closing(headless.Runner(project, server, command="--continue")) as runner:
        assert f"{option[0]} goes with -p" in runner(*option).stderr


def test_the_model_is_told_its_budget_and_its_replies_have_a_ceiling(ask, server):
    server.script(ANSWER)

    ask("--max-turns", "7")

    assert "Your budget is 7 replies" in server.requests[0].system
    assert server.requests[0].body["max_tokens"] == 32_000


def test_after_a_budget_ran_out_the_model_is_told_once_that_it_has_a_new_one(ask, server):
    server.script(Reply("UNFINISHED: all of it."), ANSWER, ANSWER)

    assert [ask(*options).status for options in (["--max-turns", "1"], ["--continue"], ["--continue"])] == [1, 0, 0]
    assert [request.raw.count(b"a new run begins") for request in server.requests] == [0, 1, 1]
    assert b"Your budget is 50 replies" in server.requests[1].raw


def test_a_question_with_options_is_printed_without_its_tags(ask, server):
    server.script(
        Reply("Hm.<clarification><question>Which?</question><option>A</option><option>B</option></clarification>")
    )

    assert ask() == (0, "Hm.\n\nWhich?\n1. A\n2. B\n", "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_an_answer_that_cannot_be_written_is_not_lost_without_a_word(ask, server):
    server.script(ANSWER)

    with open("/dev/full", "w") as full:
        ended = ask(stdout=full)

    assert ended.status == 1
    assert "Cannot write to standard output: No space left" in ended.stderr


def test_a_program_s_write_is_refused_for_the_mode_and_named(ask, server):
    server.script(Reply(calls=[Call("execute_code", {"code": "workspace.write_file('n', 'x')"})]), ANSWER)

    assert "Refused workspace.write_file" in ask().stderr
    assert "which only reads" in server.requests[1].results[0]


def test_what_a_job_wrote_is_among_the_changes(ask, server, sandboxed):
    job = shell("sleep 2; echo 1 > made; echo ready; sleep 600", background=True)
    server.script(Reply(calls=[job]), Reply(calls=[Call("job", {"id": 1, "wait": 60})]), ANSWER)

    assert ask(*AUTO, "--json", "--max-turns", "3").events[-1]["changes"] == [{"path": "made", "status": "created"}]
