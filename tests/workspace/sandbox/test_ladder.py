"""The best rung that works is used, and where none does, one line says why and what to do."""

import shutil
import sys

import pytest
from support import rungs

from pycoded.workspace.sandbox.ladder import explain
from pycoded.workspace.sandbox.plan import NoSandbox

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux's rungs")


def test_the_first_rung_that_works_is_chosen(tmp_path):
    working = [name for name in rungs.NAMES if not rungs.problem_with(name)]
    if not working:
        pytest.skip("no sandbox here")

    with rungs.open_rung("", tmp_path.resolve()) as rung:
        assert rung.name == working[0]


def test_an_unknown_rung_is_named_with_the_choices(tmp_path):
    with pytest.raises(NoSandbox, match=f"'jail'.*choose {rungs.NAMES[0]}"), rungs.open_rung("jail", tmp_path):
        pass


@only_linux
def test_a_missing_bubblewrap_is_named(tmp_path):
    with pytest.raises(NoSandbox, match="install bubblewrap"), rungs.open_rung("bubblewrap", tmp_path, lambda _: None):
        pass


@only_linux
def test_a_bubblewrap_that_cannot_run_a_command_is_no_rung(tmp_path):
    with pytest.raises(NoSandbox), rungs.open_rung("bubblewrap", tmp_path, lambda _: shutil.which("true")):
        pass


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}, "wsl --set-version"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl -w user.max_user_namespaces="),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "sysctl -w kernel.unprivileged_userns_clone=1"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser -r"),
        ({".dockerenv": "", "proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "--security-opt"),
        ({"run/.containerenv": ""}, "--security-opt"),
        ({"proc/sys/kernel/osrelease": "5.15.1-microsoft-standard-WSL2\n"}, "namespaces: not allowed here"),
    ],
)
def test_each_cause_gets_its_own_advice(make, project, files, advice):
    make(files)

    line = explain({"namespaces": OSError("not allowed\nhere")}, project)

    assert advice in line and "\n" not in line
