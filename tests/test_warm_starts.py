"""The tests' forked launch must behave as an ordinary one does."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import warm
from support.caps import LIMITS
from support.installed import COMMAND
from support.terminal import Terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def even_in_ci(monkeypatch):
    monkeypatch.setattr(warm, "is_wanted", True)


@pytest.mark.parametrize("arguments", [["tools", "call", "read_file", "--arg", "path=é"], ["run", "--no-such-flag"]])
def test_it_gives_the_same_status_and_output(make, project, arguments):
    make({"é": "漢字\n"})
    forked = warm.run([COMMAND, *arguments], cwd=project)
    ordinary = subprocess.run([COMMAND, *arguments], cwd=project, capture_output=True, text=True)
    assert vars(forked) == vars(ordinary) and forked.stdout + forked.stderr


def test_it_is_a_child_that_a_signal_ends():
    with warm.Process([COMMAND, "acp"], stdin=subprocess.PIPE) as process:
        assert process.is_forked and psutil.Process(process.pid).ppid() == os.getpid()
        process.kill()
        assert process.wait() == -signal.SIGKILL


def test_a_program_gives_the_same_status_and_output(project):
    argv = [sys.executable, "-c", "import sys; print(__name__, sys.argv, repr(sys.path[0])); sys.exit(3)", "é"]
    ordinary = subprocess.run(argv, cwd=project, capture_output=True, text=True)
    assert vars(warm.run(argv, cwd=project)) == vars(ordinary) and ordinary.returncode == 3


@pytest.mark.parametrize("may_fork", [True, False])
def test_in_a_terminal_it_leads_the_session(project, may_fork):
    program = "import os; print('leads:', os.getpid() == os.getsid(0) == os.tcgetpgrp(0), flush=True); input()"
    with Terminal([sys.executable, "-c", program], project, os.environ, may_fork=may_fork) as terminal:
        terminal.wait_for("leads: True")
        assert terminal.process.is_forked == may_fork
        terminal.press("ctrl+c")
        terminal.wait_for("KeyboardInterrupt")


def test_a_capped_command_has_its_caps(capped):
    with warm.Process([capped, "acp"], stdin=subprocess.PIPE) as process:
        limits = {name: psutil.Process(process.pid).rlimit(name)[1] for name in LIMITS}
        assert process.is_forked and limits == LIMITS


@pytest.mark.parametrize("variable", ["PYTHONPATH", "LC_ALL"])
def test_it_starts_in_the_ordinary_way_with_a_variable_that_python_reads_first(variable):
    with warm.Process([COMMAND, "--version"], env=os.environ | {variable: "C"}) as process:
        assert not process.is_forked and process.wait() == 0
