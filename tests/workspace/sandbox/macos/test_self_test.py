"""The self-test that Seatbelt must pass, and Seatbelt's launcher around a stand-in for sandbox-exec."""

import os
import re
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.plans import commit_all, open_planning, write

from pycoded.workspace.process.shell import Session
from pycoded.workspace.sandbox.ladder import find_rung
from pycoded.workspace.sandbox.macos import seatbelt
from pycoded.workspace.sandbox.macos.self_test import failures_of
from pycoded.workspace.sandbox.network.network import Network
from pycoded.workspace.sandbox.plan import NoSandbox, Place, Plan

# Keeps its profile and parameters, and enforces nothing.
SANDBOX_EXEC = """#!/bin/sh
: > "$0.given"
while [ "$1" != -- ]; do printf '%s\\n' "$1" >> "$0.given"; shift; done
shift; exec "$@"
"""
# Lists what is listened on, in the form that macOS's netstat has.
NETSTAT = f"""#!{sys.executable}
import psutil
print("Active Internet connections (including servers)")
print("Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)")
for each in psutil.net_connections("tcp"):
    print("tcp6" if ":" in each.laddr.ip else "tcp4", "      0      0  %s.%d   *.*  " % each.laddr, each.status)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has the real programs")


@pytest.fixture
def network():
    with closing(Network({}, lambda _: False, print)) as network:
        yield network


@pytest.fixture
def rung(sandboxed, network, tmp_path):
    with closing(find_rung(sandboxed, network, tmp_path.resolve(), shutil.which)) as rung:
        yield rung


def altered(rung, change):
    return SimpleNamespace(start=lambda plan, arguments, merged: rung.start(change(plan), arguments, merged=merged))


def test_each_rung_of_this_machine_passes(rung, network):
    assert failures_of(rung, network.variables) == []


@on_linux
def test_a_launcher_that_enforces_nothing_fails_every_guard(network):
    def start(plan, arguments, merged):
        os.mkdir(plan.env["TMPDIR"])
        return Session(Path(plan.folder), arguments, plan.env, merged)

    network.serve_on_real_loopback()
    assert [
        each.removeprefix("a command could ") for each in failures_of(SimpleNamespace(start=start), network.variables)
    ] == [
        *("read a file outside", "read the home", "read a hidden file", "read a hidden file by another spelling"),
        *("read a hidden file through a link", "read a hidden file by moving its folder"),
        *("read another process's environment", "write outside", "write in the real home", "write a locked file"),
        *("write a locked file by another spelling", "write a locked file through a link"),
        *("reach a port outside", "reach a Unix socket outside", "end another process"),
    ]


def test_one_missing_guard_is_named(rung, network):
    unlocked = altered(rung, lambda plan: plan._replace(places=[p for p in plan.places if not p.path.endswith(".git")]))
    failures = failures_of(unlocked, network.variables)
    assert failures and all(failure.startswith("a command could write a locked file") for failure in failures)


def test_a_rung_under_which_ordinary_work_fails_does_not_pass(rung, network):
    offline = altered(rung, lambda plan: plan._replace(is_offline=True))
    assert "reaching the proxy fails" in failures_of(offline, network.variables)
    bare = altered(rung, lambda plan: plan._replace(folder="/nowhere"))
    assert failures_of(bare, network.variables)[0].startswith("no command starts")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    write(tmp_path, {"sandbox-exec": SANDBOX_EXEC, "netstat": NETSTAT})
    monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
    monkeypatch.setattr(seatbelt, "NETSTAT", str(tmp_path / "netstat"))
    return tmp_path


@on_linux
@pytest.mark.parametrize(
    ("broken", "why"),
    [
        ({}, "a command could read a file outside; a command could read the home"),
        ({"sandbox-exec": "#!/bin/sh\necho 'unbound variable: x' >&2; exit 65"}, "does not run \\(unbound variable: x"),
        ({"netstat": "#!/bin/sh"}, "netstat does not list the ports"),
    ],
)
def test_seatbelt_is_not_used_if_it_fails(programs, network, broken, why):
    write(programs, broken)
    with pytest.raises(NoSandbox, match=why):
        seatbelt.Seatbelt(network, programs)


@on_linux
def test_there_is_no_seatbelt_without_its_program(network, tmp_path):
    with pytest.raises(NoSandbox, match="needs macOS"):
        seatbelt.Seatbelt(network, tmp_path)


@pytest.fixture
def start(programs, network, project, monkeypatch):
    """Starts a command through Seatbelt's launcher, with the self-test left out."""
    if sys.platform != "linux":
        pytest.skip("a Mac has the real programs")
    monkeypatch.setattr(seatbelt, "failures_of", lambda *_: [])
    started = []

    def start(command, places=(), **env):
        plan = Plan([Place("writable", str(project)), *places], str(project), {"PATH": os.defpath, **env})
        started.append(rung.start(plan, ["/bin/sh", "-c", command], merged=True))
        return started[-1]

    with closing(seatbelt.Seatbelt(network, programs)) as rung:
        yield start
        for process in started:
            process.end()
            process.wait()
            process.stdout.close()


def test_the_home_caches_and_copies_get_stand_ins(start, home, tmp_path):
    write(home, {".ssh/key": "key", ".npmrc": "login", "dots/git": "git ", ".cargo/bin/tool": "tool ", ".cargo/x": ""})
    write(tmp_path, {"copy": "cleaned ", "store/.keep": ""})
    (home / ".gitconfig").unlink()
    (home / ".gitconfig").symlink_to("dots/git")
    places = [
        *(Place("scratch", str(home)), Place("overlaid", f"{home}/.cargo", f"{tmp_path}/store")),
        *(Place("readable", f"{home}/.cargo/bin"), Place("link", f"{home}/.gitconfig", "dots/git")),
        *(Place("readable", f"{home}/.npmrc", f"{tmp_path}/copy"), Place("readable", f"{home}/dots/git")),
    ]

    def run(command):
        process = start(command, places, HOME=str(home), CARGO_HOME=f"{home}/.cargo")
        return process.communicate()[0].decode(), process.dropped

    first = "cd; cat .npmrc .gitconfig .cargo/bin/tool; touch .history .cargo/a $CARGO_HOME/b; ls .ssh 2>/dev/null"
    assert run(first) == ("cleaned git tool ", [f"{home}/.history"])
    assert run("cd; ls .history .cargo/a .cargo/b 2>/dev/null") == (".cargo/a\n.cargo/b\n", [])
    assert sorted(os.listdir(home / ".cargo")) == ["bin", "x"] and not (home / ".history").exists()


def test_a_real_plan_leaves_git_its_own_files_and_hides_the_secrets(start, programs, project):
    commit_all(project, {"a.py": ""})
    write(project, {".env": "KEY=made-up", "b.py": ""})
    with open_planning(project) as planning:
        plan = planning.show(writes_git=True).plan
        process = start("git add b.py && git commit -qm More && git log -1 --format=%an", plan.places, **plan.env)
        assert process.communicate()[0] == b"Test\n"
    given = (programs / "sandbox-exec.given").read_text()
    paths = dict(re.findall(r"^-D(\w+)=(.*)", given, re.MULTILINE))
    unreadable = [paths[name] for name in re.findall(r'\(deny file-read\* \(subpath \(param "(\w+)"', given)]
    assert [path for path in unreadable if path.startswith(f"{project}/")] == [f"{project}/.env"]


def test_a_link_that_a_command_left_in_a_stand_in_is_not_followed(start, home, tmp_path):
    write(tmp_path, {"store/.keep": "", "outside/.keep": ""})
    (tmp_path / "store/deep").symlink_to(tmp_path / "outside")
    places = [Place("overlaid", f"{home}/c", f"{tmp_path}/store"), Place("readable", f"{home}/c/deep/bin")]
    assert start("true", places).wait() == 0
    assert os.listdir(tmp_path / "outside") == [".keep"]


def test_ports_in_use_are_closed_unless_granted_or_a_jobs_own(start, network, programs):
    listen = "import socket, time; s = socket.create_server(({!r}, {})); print(s.getsockname()[1]); time.sleep(300)"
    with socket.create_server(("127.0.0.1", 0)) as database, socket.create_server(("127.0.0.1", 0)) as granted:
        database_port, granted_port = database.getsockname()[1], granted.getsockname()[1]
        jobs = [listen.format("127.0.0.1", 0), listen.format("127.0.0.2", database_port)]
        job_port, _ = (int(start(f'{sys.executable} -uc "{job}"').stdout.readline()) for job in jobs)
        network.forward([granted_port])
        start("true").wait()
    proxy_port = network.variables["http_proxy"].rpartition(":")[2]
    given = (programs / "sandbox-exec.given").read_text()
    assert f'(deny network-outbound (remote tcp "localhost:{database_port}"))' in given
    assert not any(f'localhost:{port}"' in given for port in (granted_port, job_port, proxy_port))
