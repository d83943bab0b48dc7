"""A confined command starts and ends like any other, with fewer rights, and nothing outlives it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest
from support.processes import assert_ends

from pycoded.errors import ToolError

only_namespaces = pytest.mark.parametrize("sandboxed", ["namespaces"], indirect=True)
only_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root")
DAEMON = "setsid sh -c 'trap \"\" TERM; touch up; exec sleep 300' >/dev/null & until [ -e up ]; do :; done; echo up"


@pytest.mark.parametrize(
    "command", ["true", "exit 3", "exit 137", "kill -KILL $$", "kill -INT $$", "kill -PIPE $$", "kill -TERM 0"]
)
def test_it_ends_as_it_would_outside(box, command):
    outside = subprocess.run(["/bin/bash", "-c", command], start_new_session=True, preexec_fn=_default_signals)

    assert box.run(command).exit_code == outside.returncode


def _default_signals():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_it_has_its_own_outputs_and_environment_and_no_other_descriptor(box, project):
    script = "echo $ONE $PWD; echo two > /dev/stderr; cat; ls /proc/$$/fd; true"

    result = box.shell.run(["bash", "-c", script], 60, Event(), env={"ONE": "one"}, launch=box.launch())

    assert result.stdout.text(999, "").split() == ["one", str(project), "0", "1", "2"]
    assert result.stderr.text(999, "") == "two\n"


@pytest.mark.parametrize("is_offline", [False, True])
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(["no-such-program"], "No such file"), (["/etc/passwd"], "Permission denied"), (["echo", "a\0b"], "null byte")],
)
def test_a_program_that_cannot_start_is_an_error_and_the_next_one_runs(box, arguments, reason, is_offline):
    box.run("true", is_offline=is_offline)

    with pytest.raises(ToolError, match=reason):
        box.run(arguments, is_offline=is_offline)

    assert box.run("echo fine", is_offline=is_offline).output == "fine\n"


def test_a_stopped_command_gets_term_first_and_then_kill(box, project):
    process = box.start(f"trap 'echo tidied > log; exit 7' TERM; {DAEMON}; sleep 300 & wait")
    descendants = psutil.Process(process.pid).children(recursive=True)

    box.shell.end(process)

    assert (process.wait(), (project / "log").read_text()) == (7, "tidied\n")
    assert descendants and not any(each.is_running() for each in descendants)


def test_a_command_that_ignores_term_is_killed_at_its_timeout(box):
    result = box.shell.run(["sh", "-c", "trap '' TERM; sleep 300"], 0.5, Event(), launch=box.launch())

    assert result.ending == "timeout"
    assert result.exit_code in (-signal.SIGKILL, -signal.SIGTERM)


def test_nothing_outlives_a_kill_of_pycoded(sandboxed, project, folder):
    code = f"""
import sys, pathlib
from support.rungs import open_rung
from pycoded.workspace.sandbox.ladder import system_places
from pycoded.workspace.sandbox.plan import Place, Plan
with open_rung({sandboxed!r}, pathlib.Path({str(folder)!r})) as rung:
    plan = Plan([*system_places(), Place("writable", {str(project)!r})], {str(project)!r}, {{}})
    job = rung.start(plan, ["/bin/bash", "-c", {DAEMON + "; sleep 300"!r}], merged=True)
    print(job.stdout.readline(), flush=True)
    input()
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert b"up" in host.stdout.readline()
        descendants = psutil.Process(host.pid).children(recursive=True)
        host.kill()

    assert len(descendants) >= 4
    for each in descendants:
        assert_ends(each.pid)


def test_it_sees_no_other_process_and_cannot_touch_its_first_one(box):
    job = box.start("echo up; exec sleep 300")
    script = """
        grep -l ^sleep /proc/*/comm
        for signal in INT TERM STOP KILL; do kill -$signal 1; done
        for each in /proc/1 /proc/1/task/*; do readlink $each/fd/3; ls $each/root/; : < $each/mem && echo opened; done
        echo alive
    """

    assert box.run(f"exec 2>/dev/null; {script}", box.place("hidden", "none")) == (0, "alive\n", [])
    assert job.poll() is None


def test_it_has_no_capability_and_can_gain_none(box):
    status = dict(line.split(":\t") for line in box.run("grep '^Cap\\|^NoNew' /proc/self/status").output.splitlines())

    assert {name: int(value, 16) for name, value in status.items()} == {
        **dict.fromkeys(("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"), 0),
        "NoNewPrivs": 1,
    }


def test_the_kernels_settings_are_not_writable(box):
    assert box.run("find /proc/sys/kernel/core_pattern /proc/sys/vm /proc/sysrq-trigger -writable 2>&-").output == ""


def test_odd_socket_families_keyrings_io_uring_and_mounting_are_refused(box):
    from pycoded.workspace.sandbox.linux.inside.kernel import NEW_MOUNTS, NEW_USERS, NUMBERS

    code = f"""
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def attempt(name, *arguments):
    print(errno.errorcode[ctypes.get_errno()] if libc.syscall({NUMBERS}[name], *arguments) < 0 else "done")
attempt("socket", 2, 1, 0), attempt("socket", 40, 1, 0), attempt("keyctl", -1), attempt("io_uring_setup", 0, 0)
libc.unshare({NEW_USERS | NEW_MOUNTS})
attempt("open_tree", -100, b".", 0), attempt("umount2", b"/none", 0)
"""
    assert box.run_python(code).output.split() == ["done", "EAFNOSUPPORT", "ENOSYS", "ENOSYS", "EPERM", "EPERM"]


def test_terminals_multiprocessing_and_asyncio_work(box, make):
    code = """
import asyncio, multiprocessing, os
async def serve():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"served\\n"), "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    print((await reader.readline()).decode())
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(abs, [-1]))
    with multiprocessing.Manager() as manager:
        print(manager.list([2])[0])
    asyncio.run(serve())
    print(os.ttyname(os.openpty()[1]))
"""
    make({"main.py": code})

    assert box.run([box.python, "main.py"]).output.split() == ["1", "1", "1", "2", "served", "/dev/pts/0"]


def test_commands_start_side_by_side_from_any_thread(box):
    with ThreadPoolExecutor(4) as pool:
        outputs = pool.map(
            lambda n: box.shell.run(["echo", str(n)], 60, Event(), launch=box.launch((), n % 3 > 0)), range(24)
        )
        job = pool.submit(box.start, "echo up; sleep 300").result()

    assert [int(result.stdout.head) for result in outputs] == list(range(24))
    assert box.run("true").exit_code == 0 and job.poll() is None  # though the thread that started it has ended


def test_commands_leave_no_descriptor_open(box):
    def run_some():
        for is_offline in (False, True, True):
            box.run("true", is_offline=is_offline)
            with pytest.raises(ToolError):
                box.run(["no-such-program"], is_offline=is_offline)

    run_some()
    before = psutil.Process().num_fds()
    for _ in range(5):
        run_some()

    assert psutil.Process().num_fds() < before + 5  # the proxy closes its listeners on its own thread


def test_closing_the_rung_ends_its_commands(box):
    job = box.start("echo up; sleep 300")

    box.rung.close()

    assert job.wait() == -signal.SIGTERM
    with pytest.raises(ToolError, match="closed"):
        box.run("true")


@only_namespaces
@pytest.mark.parametrize("is_offline", [False, True])
def test_a_keeper_that_died_is_started_again(box, is_offline):
    job = box.start("echo up; sleep 300")

    psutil.Process(job.pid).parent().kill()

    assert job.wait() == -signal.SIGKILL
    assert box.run("echo again", is_offline=is_offline).output == "again\n"


@only_root
def test_root_works_in_another_users_project_but_not_on_what_is_locked(box, make, project):
    make({"theirs": "old", "locked": "old", ".env": "secret"})
    for path in (project, *project.iterdir()):
        os.chown(path, 12345, 12345)
        path.chmod(0o700)
    script = "echo new > theirs; chmod 600 theirs; touch made; cat theirs .env; exec 2>&-; : > locked; ls /proc/1/root/"

    ran = box.run(script, box.place("readable", "locked"), box.place("hidden", ".env"))

    assert (ran.output, (project / "locked").read_text()) == ("new\n", "old")
    assert (project / "made").exists()


@only_root
def test_root_unpacks_an_archive_of_another_users_files(box):
    assert box.run("touch f; tar --owner=12345 -cf a.tar f; rm f; tar -xf a.tar; ls f") == (0, "f\n", [])
