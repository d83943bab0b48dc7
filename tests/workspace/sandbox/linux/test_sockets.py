"""A command's network has only a loopback, and it reaches only the Unix sockets of the sandbox."""

import shlex
import socket

import pytest

from pycoded.workspace.sandbox.linux.inside.limits import can_guard_sockets
from pycoded.workspace.sandbox.network.proxy import PROXY_PORT
from pycoded.workspace.sandbox.plan import Place

needs_landlock = pytest.mark.skipif(not can_guard_sockets(), reason="this kernel's Landlock has no rule for sockets")


def dial(family, address):
    return f"import socket; print('refused' if socket.socket({int(family)}).connect_ex({address!r}) else 'reached')"


def listen(box, family, address):
    code = f"import socket, time; s = socket.socket({int(family)}); s.bind({address!r}); s.listen(); print(flush=True)"
    return box.start(shlex.join([box.python, "-c", f"{code}; time.sleep(300)"]))


@pytest.fixture
def outside_socket(project, monkeypatch):
    monkeypatch.chdir(project)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server.sock")
        server.listen()
        yield "server.sock"


def test_pycoded_can_reach_what_listens_in_a_commands_network(box):
    job = listen(box, socket.AF_INET, ("127.0.0.1", 4321))

    with job.loopback.socket(socket.AF_INET) as client:
        client.connect(("127.0.0.1", 4321))


def test_only_a_command_that_is_not_offline_reaches_the_proxy(box):
    proxy = dial(socket.AF_INET, ("127.0.0.1", PROXY_PORT))

    assert box.run_python(proxy).output == "reached\n"
    assert box.run_python(proxy, is_offline=True).output == "refused\n"


def test_an_abstract_socket_outside_cannot_be_reached(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("")
        server.listen()

        assert box.run_python(dial(socket.AF_UNIX, server.getsockname())).output == "refused\n"


@needs_landlock
def test_an_outside_servers_socket_in_the_project_is_reached_only_if_granted(box, outside_socket):
    client = dial(socket.AF_UNIX, outside_socket)

    assert box.run_python(client).output == "refused\n"
    assert box.run_python(client, box.place("writable", outside_socket)).output == "reached\n"


def test_a_command_reaches_its_own_socket_in_the_project(box):
    code = "import socket; s = socket.socket(1); s.bind('own'); s.listen(); " + dial(socket.AF_UNIX, "own")

    assert box.run_python(code).output == "reached\n"


@pytest.mark.parametrize("shared", ["/tmp", "/var/tmp"])
def test_a_command_reaches_a_jobs_socket_in_a_folder_that_they_share(box, folder, shared):
    (folder / "var").mkdir()
    box.places.insert(0, Place("writable", "/var/tmp", str(folder / "var")))
    listen(box, socket.AF_UNIX, f"{shared}/job.sock")

    assert box.run_python(dial(socket.AF_UNIX, f"{shared}/job.sock")).output == "reached\n"
