import os
import shlex
import socket
import subprocess
import sys
import time

import psutil
import pytest
from support import warm
from support.server import Call, Reply

from pycoded.agent.permissions.approval import Decision

IDENTITY = ("a.toy", "PROBE globals().setdefault('born', time.time())\n")


def toys_in(project):
    script = str(project / "server.script")
    return [each for each in psutil.process_iter(["cmdline"]) if script in (each.info["cmdline"] or ())]


def until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_server_starts_on_the_first_read_and_ends_with_the_project(toy, open_servers, make, project):
    make({"a.toy": "\n"})
    servers = open_servers(toy())
    assert servers.source.knows("A.TOY")
    assert not servers.source.knows("a.txt")
    assert not toys_in(project)
    servers.source.warm("a.toy")
    until(lambda: toys_in(project))
    servers.source.close()
    until(lambda: not toys_in(project))
    assert not servers.warnings


def test_in_the_sandbox_it_is_not_asked_about_and_only_reads(sandboxed, toy, open_servers, make, project):
    make({".env": "KEY=scratch-value\n"})
    servers = open_servers(toy(), ask=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"__import__('socket').create_connection({listener.getsockname()})"
        probes = ["open('new', 'w')", "open('.env').read()", connect]
        writing, secret, network = servers.errors(("a.toy", "".join(f"PROBE {each}\n" for each in probes)))
    assert writing.endswith(("Read-only file system", "not permitted"))
    assert "scratch-value" not in secret
    assert network.endswith(("unreachable", "refused", "not permitted"))


def test_a_secret_that_is_made_or_saved_later_stays_hidden(sandboxed, toy, open_servers, make, project):
    servers, probe = open_servers(toy()), ("a.toy", "PROBE 'scratch' in open('.env').read()\n")
    assert servers.errors(probe) == ["a.toy:1: No such file or directory"]
    for _ in range(2):
        make({"saving": "KEY=scratch-value\n"})
        os.replace(project / "saving", project / ".env")
        assert servers.errors(probe) != ["a.toy:1: True"]
        assert servers.errors(("a.toy", "BAD\n"))
    assert not servers.warnings


def test_between_checks_it_stands_still_and_so_never_runs_beside_a_new_secret(
    sandboxed, toy, open_servers, make, project
):
    servers = open_servers(toy())
    born = servers.errors(IDENTITY)
    (first,) = toys_in(project)
    assert first.status() == psutil.STATUS_STOPPED
    assert servers.errors(IDENTITY) == born
    make({"deep/down/server.key": "scratch-value"})
    assert servers.errors(IDENTITY) != born
    assert not first.is_running() and not servers.warnings


def test_work_in_git_is_no_crash(sandboxed, toy, open_servers, git, make):
    make({"a.toy": "\n"})
    git("remote", "add", "origin", "https://me:scratch-value@example.invalid/shop")
    servers = open_servers(toy())
    for arguments in (["add", "."], ["config", "user.name", "Other"], ["commit", "-m", "Begin"]):
        assert servers.errors(("a.toy", "BAD\n"))
        git(*arguments)
    assert servers.errors(("a.toy", "BAD\n"))
    assert not servers.warnings


def test_the_review_and_then_the_model_get_what_a_server_finds(sandboxed, toy, open_chat, server, make, project):
    make({"a.toy": "fine\n"})
    toy()
    chat = open_chat()
    write = Call("write_file", {"path": "a.toy", "content": "BAD idea\n"})
    server.script(Reply(calls=[Call("read_file", {"path": "a.toy"})]), Reply(calls=[write]), Reply("done"))
    chat.send("go")
    approval = chat.next_approval()
    until(lambda: approval.errors.found)
    assert (project / "a.toy").read_text() == "fine\n"
    chat.session.decide(approval, Decision(True))
    chat.finish()
    assert "a.toy:1: BAD idea (toy)" in str(server.requests[-1].body)


def test_one_process_serves_every_edit(toy, open_servers):
    servers = open_servers(toy())
    assert servers.errors(IDENTITY) == servers.errors(IDENTITY) != []


def test_a_change_to_its_set_up_starts_it_afresh(toy, configure, open_servers, make):
    command = toy().language_servers["toy"].command
    servers = open_servers(configure({"gopls": {"command": command, "files": ".toy"}}))
    first = servers.errors(IDENTITY)
    make({"go.mod": "module shop\n"})
    assert servers.errors(IDENTITY) not in (first, [])


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("CRASH", "ended with status 1: error: out of toys"),
        ("HANG", "did not answer within 1 s"),
        ("GARBAGE", "sent a message that is no JSON object"),
    ],
)
def test_a_server_that_fails_is_named_once_and_left_alone(line, why, toy, open_servers, project):
    servers = open_servers(toy(timeout=1 if line == "HANG" else 60))
    assert servers.errors(("a.toy", line)) == servers.errors(("a.toy", "BAD")) == []
    assert servers.warnings == [f"The language server toy {why}. It is left alone until pycoded starts again."]
    assert not toys_in(project)


def test_with_no_sandbox_it_waits_for_a_yes_which_is_remembered(toy, open_servers, project):
    questions, config, edit = [], toy(), ("a.toy", "BAD")
    servers = open_servers(config, ask=lambda *question: questions.append(question))
    assert servers.errors(edit) == servers.errors(edit) == []
    ((title, text, settle),) = questions
    assert title == "Start the language server toy?"
    assert "server.script pull" in text
    assert not toys_in(project)
    settle(True)
    assert servers.errors(edit) == open_servers(config, ask=None).errors(edit) == ["a.toy:1: BAD"]


def test_a_yes_ends_when_a_program_in_the_project_changes(toy, configure, open_servers, make, project):
    command, questions, edit = toy().language_servers["toy"].command, [], ("a.toy", "BAD")
    program = project / "serve"
    program.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    program.chmod(0o755)
    config = configure({"gopls": {"command": "./serve", "files": ".toy"}})
    assert open_servers(config).errors(edit)
    servers = open_servers(config, ask=lambda *question: questions.append(question))
    assert servers.errors(edit)

    program.write_text(program.read_text().replace("exec", "touch ran; exec"))
    make({"go.mod": "module shop\n"})  # which would start it again

    assert servers.errors(edit) == servers.errors(edit) == open_servers(config, ask=None).errors(edit) == []
    assert not (project / "ran").exists()
    ((_, _, settle),) = questions
    settle(True)
    assert servers.errors(edit)


def test_servers_for_one_file_share_a_question_and_are_both_heard(toy, configure, open_servers):
    entry, titles = {"command": toy().language_servers["toy"].command, "files": "toy"}, []

    def agree(title, text, settle):
        titles.append(title)
        settle(True)

    assert open_servers(configure({"one": entry, "two": entry}), agree).errors(("a.toy", "BAD")) == ["a.toy:1: BAD"] * 2
    assert titles == ["Start the language servers one and two?"]


def test_a_no_is_remembered(toy, open_servers):
    config = toy()
    assert open_servers(config, ask=lambda title, text, settle: settle(False)).errors(("a.toy", "BAD")) == []
    assert open_servers(config).errors(("a.toy", "BAD")) == []


def test_with_no_sandbox_and_nobody_to_ask_it_is_refused_once(toy, open_servers):
    servers = open_servers(toy(), ask=None)
    assert servers.errors(("a.toy", "BAD")) == servers.errors(("a.toy", "BAD")) == []
    assert servers.warnings == ["With no sandbox, and nobody to ask, pycoded does not start the language server toy."]


HOST = """
import os, sys, threading
from pathlib import Path
from pycoded.settings.config import UserConfig
from pycoded.workspace.diagnostics.servers.roster import LanguageServers
from pycoded.workspace.diagnostics.source import Edit
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.sandbox import SandboxSettings
project = Project(Path.cwd(), os.environ, sandbox=SandboxSettings(os.environ["PYCODED_SANDBOX"]))
servers = LanguageServers(project, UserConfig(), print, lambda title, text, settle: settle(True))
servers.judge([Edit("a.toy", None, b"BAD")], lambda found: None, threading.Event())
threading.Timer(0.1, print, ["started"], {"flush": True}).start()
servers.judge([Edit("a.toy", None, b"HANG")], print, threading.Event())
"""


def kill_host(project):
    with warm.Process([sys.executable, "-c", HOST], cwd=project, stdout=subprocess.PIPE) as host:
        try:
            assert host.stdout.readline() == b"started\n"
            assert toys_in(project)
        finally:
            host.kill()
    until(lambda: not toys_in(project))


def test_a_hung_server_ends_when_pycoded_is_killed(toy, project):
    toy()
    kill_host(project)


def test_a_hung_server_in_the_sandbox_ends_when_pycoded_is_killed(sandboxed, toy, project):
    toy()
    kill_host(project)
