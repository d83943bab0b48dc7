import os
import shlex
import subprocess

import pytest
from limits.caps import CAPS
from support import headless
from support.installed import COMMAND, trust
from support.terminal import Terminal


@pytest.fixture
def capped(tmp_path):
    """The installed command, which the system ends if it takes too much memory or processor time."""
    path = tmp_path / "pycoded"
    path.write_text(f'#!/bin/sh\n{CAPS}\nexec {shlex.quote(str(COMMAND))} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def run(capped, project, server, monkeypatch):
    monkeypatch.setattr(headless, "COMMAND", capped)
    runner = headless.Runner(project, server)
    yield runner
    runner.close()


@pytest.fixture
def steps(run, server):
    """Runs each program in one headless run, and returns all that the model is told about each."""

    def steps(*programs, options=()):
        server.script(*map(headless.program, programs), headless.DONE)
        ended = run("--quiet", "--no-require-changes", "--max-turns", "50", *options)
        assert ended.status == 0, ended.stderr
        return [request.user_texts[-1] for request in server.requests[1:]]

    return steps


@pytest.fixture
def tools(capped, project):
    def tools(*arguments, given=""):
        argv = [capped, "tools", *arguments]
        ended = subprocess.run(argv, cwd=project, input=given, capture_output=True, text=True, timeout=30)
        assert ended.returncode in (0, 1) and "Traceback" not in ended.stderr, ended
        return ended.stdout + ended.stderr

    return tools


@pytest.fixture
def open_screen(capped, home, project, server):
    def open_screen():
        trust(home, project)
        argv = [capped, "--model", server.model("openrouter")]
        return Terminal(argv, project, os.environ | server.env("openrouter"), (160, 50))

    return open_screen
