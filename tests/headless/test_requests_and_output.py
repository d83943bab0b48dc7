import asyncio
import os
import re

import pytest
from support.headless import DONE, NO_CHANGES, program
from support.server import Failure, Reply

from pycoded.agent.events import RequestStarted
from pycoded.app.model_choice import unattended_model
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.headless import records
from pycoded.models.model import Model
from pycoded.settings.config import UserConfig

ASK = "--no-require-changes"
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b2J\r"
LARGEST_FIRST_REQUEST = 5400


def test_the_first_request_is_small_and_each_later_one_extends_it(run, server):
    server.script(Reply(program("1").text, reasoning="Hm."), program("2"), DONE)

    run(ASK, "--allow-shell", "--max-tokens", "777", task="hi")

    first, second, third = server.requests
    assert len(first.raw) < LARGEST_FIRST_REQUEST
    assert (first.body["model"], first.body["max_tokens"]) == ("inception/mercury-2.5", 777)
    assert second.raw.startswith(first.raw.removesuffix(b"]}"))
    assert third.raw.startswith(second.raw.removesuffix(b"]}"))
    assert "tools" not in third.body
    assert [message["role"] for message in third.body["messages"]][1:] == ["user", "assistant"] * 2 + ["user"]
    assert third.body["messages"][2]["content"] == program("1").text
    assert third.body["messages"][2]["reasoning_details"]


@pytest.mark.parametrize("is_local", [False, True])
def test_a_direct_run_loads_neither_litellm_nor_textual(run, server, is_local):
    server.script(program("1"), DONE)

    ended = run(ASK, "--quiet", *["--base-url", server.url] * is_local, env={"PYTHONPROFILEIMPORTTIME": "1"})

    packages = set(re.findall(r"\| +(\w+)", ended.stderr))
    assert ended.status == 0
    assert "httpx" in packages
    assert not packages & {"litellm", "textual", "rich", "questionary"}


@pytest.mark.parametrize("route", ["anthropic", "codex"])
def test_the_assistants_logins_serve_a_run(run, server, route):
    server.script(Reply(program("6 * 7").text, reasoning="Hm."), DONE)

    assert run(ASK, route=route).status == 0
    assert "42" in server.requests[1].user_texts[-1]


@pytest.mark.parametrize(
    ("keys", "provider", "name", "expected"),
    [
        ("OPENROUTER OPENAI", None, None, ("openrouter", "vendor/usual")),
        ("OPENROUTER OPENAI", None, "openai/gpt-x:nitro", ("openrouter", "openai/gpt-x:nitro")),
        ("OPENROUTER", None, "openrouter/auto", ("openrouter", "openrouter/auto")),
        ("OPENROUTER", None, "openrouter/vendor/model", ("openrouter", "vendor/model")),
        ("OPENROUTER OPENAI", None, "gpt-6.2-sol", ("openai", "gpt-6.2-sol")),
        ("OPENROUTER ANTHROPIC", "Anthropic", None, ("anthropic", "claude-sonnet-5-5")),
        ("OPENAI", None, "openai/mock", ("openai", "mock")),
        ("ANTHROPIC", None, None, ("anthropic", "claude-sonnet-5-5")),
    ],
)
async def test_the_model_follows_the_options_and_logins(monkeypatch, keys, provider, name, expected):
    monkeypatch.setenv("OPENROUTER_MODEL", "vendor/usual")
    for key in keys.split():
        monkeypatch.setenv(f"{key}_API_KEY", "key")

    assert await unattended_model(AuthManager(UserConfig()), provider, name, has_server=False) == Model(*expected)


async def test_a_server_of_your_own_excludes_another_provider():
    with pytest.raises(PycodedError, match="cannot go with"):
        await unattended_model(AuthManager(UserConfig()), "openai", None, has_server=True)


def test_a_dash_reads_the_task_from_standard_input(run, server, tmp_path):
    (tmp_path / "task").write_text("\ufeffExplain café\n")
    server.script(DONE)

    with (tmp_path / "task").open() as stdin:
        assert run(ASK, "--quiet", task="-", stdin=stdin) == (0, f"Done.\n\n{NO_CHANGES}", "")
    assert server.requests[0].user_texts == ["Explain café"]


def test_the_trace_shows_each_step_even_if_the_program_discards_it(run, server, project):
    (project / "a.txt").write_text("needle\n")
    code = 'tool("read_file", path="a.txt")\ncodemode.search_tools("grep")\nprint("log" + "ged")\n6 * 7'
    server.script(Failure(503, retry_after=0), program(code), DONE)

    trace = run(ASK).stderr

    order = ["Provider: openrouter", "Turn 1/50", "Waiting", "Retry 1/8", "Response in", "Program 1", "6 * 7"]
    order += ['Step 1.1 workspace.read_file {"path":"a.txt"}', "needle", "Step 1.2", "Program 1 done", "Turn 2/50"]
    assert re.search(".*".join(map(re.escape, order)), trace, re.DOTALL), trace
    assert "logged" in trace
    assert "\x1b" not in trace


async def test_a_slow_request_keeps_saying_how_long_it_has_taken(monkeypatch):
    monkeypatch.setattr(records, "WAITING_INTERVAL", 0.001)
    shown = asyncio.Queue()

    records.RunRecorder(shown.put_nowait, 12)(RequestStarted())

    assert [await shown.get() for _ in range(3)] == [records.Turn(1, 12), *map(records.Waiting, (0.001, 0.002))]


def test_a_full_non_blocking_pipe_loses_nothing(run, server):
    report = "word " * 100_000 + "end"
    server.script(Reply(f"FINAL: {report}"))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    process = run.start(ASK, "--quiet", stdout=writer)
    os.close(writer)

    with open(reader) as stdout:
        assert stdout.read() == f"{report}\n\n{NO_CHANGES}"
    assert run.finish(process).status == 0


def test_json_events_end_with_the_result_usage_and_cost(run, server):
    server.script(program('tool("write_file", path="a", content="a")\ntool("read_file", path="a")'), DONE)

    *events, result = run("--json", "--model", "vendor/mock").events

    assert " ".join(event["type"] for event in events) == "start turn response program step step finish turn response"
    assert (result["type"], result["status"], result["report"], result["turns"]) == ("result", "completed", "Done.", 2)
    assert result["changes"] == [{"path": "a", "status": "created"}]
    assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (200, 40)
    assert result["cost"] == pytest.approx(200 * 0.000002 + 40 * 0.00001)


def test_a_terminal_shows_the_trace_in_order_while_the_model_is_silent(launch, server):
    server.script(program("6 * 7"), Reply(fault="stall"))

    terminal = launch("run", ASK, "Do it", env=server.env("openrouter"), trusted=False)

    terminal.wait_for("Turn 2/")
    assert re.search(r"Turn 1/.*Response in.*Program 1.*Program 1 done.*42.*Turn 2/", terminal.raw.decode(), re.DOTALL)


def test_on_a_terminal_the_trace_is_coloured_and_outside_text_never_acts(launch, server, project):
    (project / "evil").write_text(HOSTILE)
    command = r"cat evil; touch \"$(cat evil)\""
    code = f'# {HOSTILE[:-1]}\nprint({HOSTILE!r})\ntool("run_command", command="{command}")'
    server.script(Reply(f"{HOSTILE}\n{program(code).text}"), Reply(f"FINAL: {HOSTILE}Done."))

    terminal = launch("run", ASK, "--allow-shell", "Do it", env=server.env("openrouter"), trusted=False)

    assert terminal.wait_for_exit() == 0
    raw = terminal.raw.decode()
    assert re.search(r"\x1b\[\d+mdef\x1b", raw)
    assert "created   \\x1b]0;title" in raw
    assert not re.search(r"[\x1b\x07\x9b\r]", re.sub(r"\x1b\[[\d;]*m|\r\n", "", raw))
