"""What is loaded by the time the first request leaves."""

import json
import os
import subprocess
import sys

import pytest
from support.headless import PATIENCE
from support.installed import trust
from support.terminal import Terminal

LIBRARIES = {"anyio", "certifi", "h11", "httpcore", "httpx", "idna", "msgspec", "pycoded", "sniffio", "yaml"}
SCREENS_LIBRARIES = {"platformdirs", "rich", "textual"}
OPTIONAL = {"brotli", "brotlicffi", "socksio", "typing_extensions", "zstandard"}  # the libraries load those installed
LATER = {
    *("importlib.metadata", "multiprocessing", "sqlite3", "textual.widgets._input", "pycoded.external"),
    *("pycoded.workspace.history.recording", "pycoded.workspace.sandbox.planning", "pycoded.workspace.web"),
    *("pycoded.workspace.syntax.parsing", "pycoded.agent.input.attachments"),
}
SCREENS_OWN = {"pycoded.auth.sign_in", "pycoded.tools.assistant", "pycoded.workspace.edit.diffs"}
FOR_CALLS = {
    *("pycoded.agent.calls.runner", "pycoded.agent.calls.review", "pycoded.agent.permissions.git_rules"),
    *("pycoded.tools.habits", "pycoded.workspace.edit.files", "pycoded.workspace.edit.matching"),
    *("pycoded.workspace.edit.writing.writer", "pycoded.workspace.search.grep"),
}
LIST_MODULES_AT_THE_REQUEST = """
import importlib, json, os, pathlib, sys
at_launch, report = set(sys.modules), pathlib.Path(sys.argv.pop(1))
from pycoded.bridges.http import httpx
from pycoded.cli import main

async def send(client, request, real=httpx.AsyncClient.send, **options):
    if request.method != "POST":
        return await real(client, request, **options)
    loaded = [name for name, each in sys.modules.copy().items() if name not in at_launch and hasattr(each, "__file__")]
    report.write_text(json.dumps(loaded))
    os._exit(0)

httpx.AsyncClient.send = send
for name in ("pycoded.agent.calls.path", "pycoded.headless.run" if "run" in sys.argv else "pycoded.tui.app"):
    importlib.import_module(name).HEAD_START = 600  # the warm-ups begin by the clock
main()
"""
EXIT_ONCE_LOADED = """
import asyncio, os, sys
from pycoded.bridges.http import httpx
from pycoded.cli import main
wanted = set(sys.argv.pop(1).split())

async def never_answer(client, request, **options):
    while not wanted <= sys.modules.keys():
        await asyncio.sleep(0.01)
    os._exit(0)

httpx.AsyncClient.send = never_answer
main()
"""


@pytest.fixture
def report(home, project, tmp_path):
    trust(home, project)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    return tmp_path / "loaded.json"


def unexpected(report, libraries):
    loaded = json.loads(report.read_text())
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")} - sys.stdlib_module_names
    return packages - libraries - OPTIONAL | (LATER | FOR_CALLS).intersection(loaded)


@pytest.mark.parametrize("route", ["openrouter", "anthropic", "openai-responses", "gemini"])
def test_a_run_sends_its_first_request_before_it_loads_what_calls_need(route, server, project, report):
    argv = [sys.executable, "-c", LIST_MODULES_AT_THE_REQUEST, report, "run", "--model", server.model(route), "Hi"]
    subprocess.run(argv, cwd=project, env=os.environ | server.env(route), stdin=subprocess.DEVNULL, check=True)
    assert not unexpected(report, LIBRARIES)
    assert SCREENS_OWN.isdisjoint(json.loads(report.read_text()))


def test_what_calls_need_is_loaded_while_the_model_answers(server, project, home):
    model, env = server.model("openrouter"), os.environ | server.env("openrouter")
    argv = [sys.executable, "-c", EXIT_ONCE_LOADED, " ".join(FOR_CALLS), "run", "--model", model, "Hi"]
    assert subprocess.run(argv, cwd=project, env=env, stdin=subprocess.DEVNULL, timeout=PATIENCE).returncode == 0


def test_the_screen_sends_its_first_request_before_it_loads_what_draws_a_reply(server, project, report):
    argv = [
        sys.executable,
        "-c",
        LIST_MODULES_AT_THE_REQUEST,
        report,
        "--model",
        server.model("openrouter"),
        "Hi there",
    ]
    with Terminal(argv, project, os.environ | server.env("openrouter") | {"PYCODED_NO_PLUGINS": ""}) as terminal:
        terminal.wait_for_exit()
    assert not unexpected(report, LIBRARIES | SCREENS_LIBRARIES)
