"""Every way in which a run can end says why, and what it changed."""

import os
import signal
import subprocess

import pytest
from support.headless import DONE, NO_CHANGES, program
from support.server import Call, Failure, Reply

WRITE = program('tool("write_file", path="new.txt", content="a")')
CREATED = "Receipt: 1 file changed +1 −0 · no checks were run\nWorkspace file changes:\n  created   new.txt\n"


@pytest.mark.parametrize(
    ("steps", "options", "cause"),
    [
        ([Failure(402, "No credit")], [], "No credit"),
        ([Failure(503, retry_after=0)] * 9, [], "Gave up after 9 tries"),
        ([Reply("FINAL: never", fault="stall")], ["--request-timeout", "1"], "timed out"),
        (
            [Failure(429, retry_after=90)],
            ["--request-timeout", "60"],
            "in 90 s, the request would have timed out. Raise --request-timeout",
        ),
        ([Reply("Hm.")], ["--max-turns", "2"], "turn limit of 2"),
        ([Reply("Hm", finish="length")], ["--max-turns", "2", "--max-tokens", "99"], "limit (--max-tokens 99)"),
        ([Reply("Hm.")] * 3, [], "3 replies in a row"),
        ([Reply("No.", finish="content_filter")], [], "content policy"),
    ],
)
def test_a_failed_run_exits_1_with_its_cause_and_its_changes(run, server, steps, options, cause):
    server.script(WRITE, *steps)

    ended = run("--quiet", *options)

    assert ended[:2] == (1, CREATED)
    assert cause in ended.stderr
    assert len(server.requests) == 1 + len(steps)


def test_bad_replies_never_enter_history_and_feedback_replaces_feedback(run, server, project):
    cut = Reply(WRITE.text, finish="length")
    server.script(cut, program("BROKEN ("), program("6 * 7"), Reply("RAMBLING"), DONE)

    assert run("--no-require-changes")[:2] == (0, f"Done.\n\n{NO_CHANGES}")
    sent = [request.raw.decode() for request in server.requests]
    assert [text.count("was dropped") for text in sent] == [0, 1, 1, 0, 1]
    assert ["cut off at the output" in text for text in sent] == [False, True, False, False, False]
    assert not any(word in sent[-1] for word in ("new.txt", "BROKEN", "RAMBLING"))


def test_the_advised_size_fits_the_output_limit_and_follows_only_a_cut_reply(run, server):
    server.script(Reply("Well", finish="length"), Reply("Hm."), DONE)

    run("--no-require-changes", "--max-tokens", "100")

    after_cut, after_prose = (request.user_texts[-1] for request in server.requests[1:])
    assert "under about 150 characters" in after_cut
    assert "characters" not in after_prose


def test_no_call_runs_unless_all_in_the_reply_are_sound(run, server):
    write = Call("execute_code", {"code": 'codemode.call_tool("workspace.write_file", path="a", content="a")'})
    server.script(
        Reply(calls=[write, Call("execute_code", {"code": "("})]),
        Reply(calls=[write, Call("execute_code", '{"code"')]),
        Reply("Done."),
    )

    assert run("--response-mode", "tools", "--no-require-changes")[:2] == (0, f"Done.\n\n{NO_CHANGES}")


def test_an_error_never_shows_the_key(run, server):
    server.script(Failure(400, f"Bad key {server.key}"))

    ended = run("--json")

    assert "Bad key" in ended.events[-1]["error"]
    assert server.key not in ended.stdout + ended.stderr


def read_until(process, start):
    return next(line for line in process.stderr if line.startswith(start))


def children(process):
    listing = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True, check=False)
    return listing.stdout.split()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("number", "step", "sign"),
    [
        (signal.SIGINT, Reply("FINAL: never", fault="stall"), "Turn 2/"),
        (signal.SIGINT, program('tool("list_files", path=".")\nwhile True:\n    pass'), "Step 2.1"),
        (signal.SIGTERM, program('tool("run_command", command="sleep 300 & echo child $!; wait")'), "child"),
    ],
    ids=["a request", "an endless loop", "a command"],
)
def test_a_signal_stops_everything_and_the_changes_are_reported(run, server, number, step, sign):
    server.script(WRITE, step)
    process = run.start("--allow-shell")
    line = read_until(process, sign)
    server.wait_for_requests(2)
    started = children(process) + (line.split()[1:] if sign == "child" else [])

    process.send_signal(number)

    assert run.finish(process)[:2] == (130, CREATED)
    assert started
    assert not any(map(is_running, started))


@pytest.mark.parametrize(("closed", "other"), [("stdout", "stderr"), ("stderr", "stdout")])
def test_with_one_pipe_closed_the_changes_are_reported_on_the_other(run, server, closed, other):
    reader, writer = os.pipe()

    def after_closing(request):
        os.close(reader)
        return DONE

    server.script(WRITE, after_closing)
    ended = run("--no-require-changes", **{closed: writer})
    os.close(writer)

    assert ended.status == 1
    assert getattr(ended, other).endswith(CREATED)


@pytest.mark.parametrize(
    ("options", "task", "cause"),
    [
        ([], " ", "blank"),
        (["--max-turns", "0"], "x", "positive"),
        (["--request-timeout", "nan"], "x", "positive"),
        (["--context", "tools,repository"], "x", "invalid choice"),
        (["--workspace", "missing"], "x", "cannot open the workspace"),
    ],
)
def test_a_usage_error_exits_1(run, options, task, cause):
    ended = run(*options, task=task)

    assert ended[:2] == (1, "")
    assert cause in ended.stderr


def test_without_a_login_nothing_is_asked(run):
    ended = run(route=None)

    assert ended[:2] == (1, NO_CHANGES)
    assert "OPENROUTER_API_KEY" in ended.stderr
