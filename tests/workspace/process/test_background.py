import subprocess
import sys
import threading

import psutil
import pytest
from support.chat import YES
from support.processes import STUBBORN, assert_ends
from support.server import Call, Reply

from pycoded.errors import ToolError
from pycoded.workspace.process.jobs import MAX_RUNNING


def test_a_job_gives_each_piece_of_output_once(project, call):
    command = "echo one; until [ -e go ]; do sleep .02; done; echo two >&2; sleep 300"
    assert call("run_command", command=command, background=True) == "one\nJob 1 is running."
    assert call("job", id=1) == "(no new output)\nJob 1 is running."
    (project / "go").touch()
    assert call("job", id=1, wait=60) == "two\nJob 1 is running."


def test_a_job_that_dies_at_once_reports_its_exit_and_leaves_no_child(call):
    pid, ending = call("run_command", command="sleep 300 & echo $!; exit 3", background=True).splitlines()
    assert ending == "Job 1 ended. Exit code: 3"
    assert_ends(pid)


def test_stopping_or_closing_ends_every_process_of_a_job(workspace, call):
    workspace.start_job(STUBBORN, threading.Event(), print), workspace.start_job(STUBBORN, threading.Event(), print)
    first, second = (call("job", id=number, wait=60).split()[0] for number in (1, 2))
    assert call("job", id=1, stop=True).endswith("Job 1 was stopped.")
    assert_ends(first)
    assert psutil.pid_exists(int(second))
    workspace.project.close()
    assert_ends(second)


def test_jobs_and_their_output_are_bounded(workspace, call):
    workspace.start_job("seq 2000000", threading.Event(), print).wait(60, threading.Event(), for_output=False)
    assert call("job", id=1).endswith("2000000\nJob 1 ended. Exit code: 0")
    for _ in range(MAX_RUNNING):
        workspace.start_job("sleep 300", threading.Event(), print)
    with pytest.raises(ToolError, match="At most 8"):
        call("run_command", command="true", background=True)
    with pytest.raises(ToolError, match=r"no job 99\. Running: 2 \(sleep"):
        call("job", id=99)


def test_the_user_approves_sees_and_stops_a_job_whose_output_is_masked(project, open_chat, server, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdefghij")
    (project / "text").write_text(key)
    server.script(Reply(calls=[Call("run_command", {"command": "tail -f text", "background": True})]), Reply("ok"))
    (chat := open_chat()).say("watch", YES)
    assert key.encode() not in server.requests[1].raw and b"masked by pycoded" in server.requests[1].raw
    assert chat.state.status.background == ("tail -f text",)
    chat.say("/jobs")
    assert "1  running  tail -f text" in chat.notices
    chat.say("/jobs stop 1")
    chat.wait(lambda: not chat.state.status.background)


def test_no_command_survives_a_kill(project):
    program = (
        "import os, pathlib, sys, threading; from pycoded.workspace.process.shell import Shell;"
        "Shell(pathlib.Path(), os.environ).run(['bash', '-c', sys.argv[1]], 600, threading.Event(), print)"
    )
    with subprocess.Popen([sys.executable, "-uc", program, STUBBORN], cwd=project, stdout=subprocess.PIPE) as process:
        pid = process.stdout.readline()
        process.kill()
    assert_ends(pid)
