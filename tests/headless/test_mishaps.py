"""A headless run meets the mishaps that the assistant does."""

import os
import signal

import pytest
from support.headless import DONE, NO_CHANGES, program
from support.server import Call, Failure, Reply

QUESTION = ("--no-require-changes", "--quiet")
WRITE = 'codemode.call_tool("workspace.write_file", path="a", content="a")'


def execute(code):
    return Call("execute_code", {"code": code})


def test_after_an_interrupt_in_the_first_of_two_calls_the_conversation_goes_on(run, server, project):
    sleep = 'codemode.call_tool("workspace.run_command", command="echo begun; sleep 300")'
    server.script(Reply(calls=[execute(sleep), execute(WRITE)]), Reply("Done."))
    process = run.start("--allow-shell", "--response-mode", "tools")
    next(line for line in process.stderr if line.startswith("begun"))
    process.send_signal(signal.SIGINT)
    assert run.finish(process).status == 130

    assert run("--continue", "--response-mode", "tools", *QUESTION, task="go on").status == 0
    assert len(server.requests[1].results) == 2
    assert not (project / "a").exists()


@pytest.mark.parametrize(
    ("mode", "cut"),
    [("code", Reply(program(WRITE).text, fault="eof")), ("tools", Reply(calls=[execute(WRITE)], fault="eof"))],
)
def test_a_cut_stream_runs_nothing_and_fails_the_run(run, server, mode, cut):
    server.script(cut, *[Failure(503, retry_after=0)] * 9)

    assert run("--response-mode", mode, *QUESTION)[:2] == (1, NO_CHANGES)


def test_when_every_request_overflows_the_run_stops_with_advice_and_can_be_continued(run, server):
    server.script(DONE)
    run(*QUESTION, task="first")
    server.window = 10
    ended = run("--continue", *QUESTION, task="second")
    assert (ended.status, len(server.requests) < 10) == (1, True)
    assert "larger window" in ended.stderr

    server.window = 1_000_000
    server.script(DONE)
    assert run("--continue", *QUESTION, task="third").status == 0
    assert b"first" in server.requests[-1].raw


def test_a_damaged_log_is_continued_with_a_warning(run, server, home):
    server.script(DONE, DONE, DONE)
    run(*QUESTION, task="first")
    [log] = home.glob(".ruby_coded/conversations/*/*.jsonl")
    head, *records = log.read_bytes().splitlines()
    log.write_bytes(b"\n".join([head, b"\0" * 99, *records, records[0][:20]]))

    assert "damaged" in run("--continue", "--no-require-changes", task="second").stderr
    assert run("--continue", *QUESTION, task="third").status == 0
    assert server.requests[-1].user_texts == ["first", "second", "third"]


def test_invalid_text_from_any_source_blocks_neither_the_output_nor_a_later_run(run, server, project):
    (project / "AGENTS.md").write_bytes(b"caf\xe9")
    code = """
        print(tool("run_command", command="printf 'a\\\\351\\\\000b'; touch $(printf 'n\\\\351')"))
        print(tool("list_files"), tool("find_files"), tool("grep", pattern="caf"))
    """
    halves = Reply(events=[{"choices": [{"delta": {"content": "FINAL: \ud83d"}, "finish_reason": "stop"}]}])
    server.script(program(code), halves, DONE)

    assert run("--allow-shell", "--no-require-changes", task=os.fsdecode(b"t\xe9")).status == 0
    assert run("--continue", "--context", "repository", *QUESTION).status == 0


def test_a_half_written_config_is_named_and_left_alone(run, home):
    (path := home / ".ruby_coded/config.yaml").parent.mkdir()
    path.write_text(half := "providers:\n  openai: {auth_method: api_k")

    ended = run()

    assert (ended.status, path.read_text()) == (1, half)
    assert "config.yaml" in ended.stderr


def test_two_runs_with_one_expired_token_refresh_once(run, server, oauth, home):
    oauth.sign_in(home, expired=True)
    server.script(DONE, DONE)
    env = server.env("codex", sign_in=False)

    processes = [run.start(*QUESTION, route=None, env=env) for _ in range(2)]

    assert [run.finish(process).status for process in processes] == [0, 0]
    assert oauth.refreshes == 1
