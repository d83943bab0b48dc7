import os
import sys

import pytest
from support.installed import trust
from support.terminal import Terminal

from pycoded.tui.prompt.box import PLACEHOLDER

KEY = "sk-or-v1-0123456789abcdef0123456789abcdef"
FAULTY_PROGRAM = """
import os, pkgutil, sys
from pycoded.cli import main

def fail(*_):
    raise ValueError("broken\\n" + os.environ["OPENROUTER_API_KEY"])

setattr(pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), fail)
sys.exit(main())
"""


@pytest.mark.parametrize("place", ["keys:KeyRouter press", "textual_private:InputReader feed"])
def test_an_unexpected_error_restores_the_terminal_and_prints_one_line_without_the_key(home, project, server, place):
    trust(home, project)
    owner, method = f"pycoded.tui.{place}".split()
    argv = [sys.executable, "-c", FAULTY_PROGRAM, owner, method, "--model", server.model("openrouter")]
    env = os.environ | server.env("openrouter") | {"OPENROUTER_API_KEY": KEY}
    with Terminal(argv, project, env, (250, 30), may_fork=True) as terminal:
        terminal.wait_for(PLACEHOLDER)
        terminal.type("x")
        assert terminal.wait_for_exit() == 1
        message, *others = terminal.screen.strip().splitlines()
        assert not others, terminal.screen
        assert message.startswith("pycoded: Unexpected error: ValueError: broken")
        assert KEY.encode() not in terminal.raw
    log = next(home.rglob("crash.log")).read_text()
    assert "in fail" in log and KEY not in log


def test_an_unexpected_error_before_the_screen_opens_is_one_line_too(project):
    argv = [sys.executable, "-c", FAULTY_PROGRAM, "pycoded.cli.startup", "start_assistant"]
    with Terminal(argv, project, os.environ | {"OPENROUTER_API_KEY": KEY}, (250, 30), may_fork=True) as terminal:
        assert terminal.wait_for_exit() == 1
        assert "Unexpected error: ValueError" in terminal.screen
        assert b"Traceback" not in terminal.raw and KEY.encode() not in terminal.raw
