"""However the assistant ends, nothing that it started lives on, and the terminal is left as it was found."""

import os
import re
import select
import signal
import sys
import termios
import time

import psutil
import pytest
from support import warm
from support.installed import COMMAND, trust
from support.processes import STUBBORN, assert_ends
from support.server import Call, Reply
from support.terminal import PATIENCE

from pycoded.tui.prompt.box import PLACEHOLDER

CRASHING = """
import os, sys
from pycoded.cli import main
from pycoded.tui.keys import KeyRouter

def fail(*_):
    raise ValueError(os.environ["OPENROUTER_API_KEY"])

KeyRouter.paste = fail
sys.exit(main())
"""
WRAP, CURSOR = b"7", b"25"  # the modes that a terminal starts with


def read_until(terminal, is_enough):
    output, deadline = b"", time.monotonic() + PATIENCE
    while (is_waiting := not is_enough(output)) or select.select([terminal], [], [], 0)[0]:
        assert time.monotonic() < deadline, output[-2000:]
        if select.select([terminal], [], [], 0.02 * is_waiting)[0]:
            output += os.read(terminal, 65536)
    return output


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGQUIT", "SIGKILL", "closed terminal", "crash"])
def test_no_child_survives_and_the_terminal_is_restored(ending, home, project, server):
    trust(home, project)
    (project / "stubborn").write_text(STUBBORN.replace("echo $$", "echo $$ >> pids"))
    (project / "pids").touch()
    command = {"command": "sh stubborn"}
    calls = [Call("execute_code", {"code": "1"}), Call("run_command", command | {"background": True})]
    server.script(Reply(calls=[*calls, Call("run_command", command)]))
    program = [sys.executable, "-c", CRASHING] if ending == "crash" else [COMMAND]
    ours, theirs = os.openpty()
    settings = termios.tcgetattr(theirs)
    process = warm.Process(
        [*program, "--model", server.model("openrouter")],
        cwd=project,
        env=os.environ | server.env("openrouter"),
        takes_terminal=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    try:
        output = read_until(ours, lambda seen: PLACEHOLDER.encode() in seen)
        os.write(ours, b"go\r")
        output += read_until(ours, lambda seen: b"y/Enter" in seen)
        os.write(ours, b"a")
        output += read_until(ours, lambda seen: (project / "pids").read_text().count("\n") == 2)
        children = psutil.Process(process.pid).children(recursive=True)

        if ending == "closed terminal":
            os.close(ours)
        elif ending == "crash":
            os.write(ours, b"\x1b[200~x\x1b[201~")
        else:
            process.send_signal(getattr(signal, ending))
        if is_restorable := ending not in ("SIGKILL", "closed terminal"):
            output += read_until(ours, lambda seen: process.poll() is not None)
        assert process.wait(PATIENCE) != 0

        for child in children:
            assert_ends(child.pid)
        if is_restorable:
            modes = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", output))
            assert {mode for mode, state in modes.items() if state == b"h"} | {WRAP} == {WRAP, CURSOR}
            assert termios.tcgetattr(ours) == settings
            assert server.key.encode() not in output and b"Traceback" not in output
        logs = [log.read_text() for log in home.rglob("crash.log")]
        assert [("in fail" in log, server.key in log) for log in logs] == [(True, False)] * (ending == "crash")
    finally:
        process.kill()
        for descriptor in [theirs] if ending == "closed terminal" else [ours, theirs]:
            os.close(descriptor)
