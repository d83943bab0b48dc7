"""Which of the sandbox's rungs work on this machine."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

NAMES = ("seatbelt",) if sys.platform == "darwin" else ("namespaces", "bubblewrap")
# CI sets this, so that a broken rung cannot pass for one that the machine lacks.
STRICT_VARIABLE = "PYCODED_TEST_EVERY_RUNG"
IS_STRICT = bool(os.environ.get(STRICT_VARIABLE))  # read at import, since each test clears the environment
_TRIALS = {
    "namespaces": "unshare --map-root-user --net --ipc --pid --fork --mount-proc true",
    "bubblewrap": "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true",
    "seatbelt": "sandbox-exec -n no-network true",
}


@contextmanager
def open_rung(name, folder, find=shutil.which):
    """With a network on which no host is granted."""
    from pycoded.workspace.sandbox.ladder import find_rung
    from pycoded.workspace.sandbox.network.network import Network

    with (
        closing(Network({}, lambda _: False, lambda _: None)) as network,
        closing(find_rung(name, network, folder, find)) as rung,
    ):
        yield rung


@functools.cache
def problem_with(name):
    from pycoded.workspace.sandbox.plan import NoSandbox

    try:
        with tempfile.TemporaryDirectory() as folder, open_rung(name, Path(folder).resolve()):
            return ""
    except NoSandbox as error:
        return str(error)


@functools.cache
def is_possible(name):
    """Whether the system's own programs can do what the rung does."""
    trial = _TRIALS[name].split()
    return bool(shutil.which(trial[0])) and subprocess.run(trial, capture_output=True).returncode == 0


def require(name):
    if problem := problem_with(name):
        (pytest.fail if IS_STRICT and is_possible(name) else pytest.skip)(f"{name}: {problem}")
