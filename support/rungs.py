"""Which of the sandbox's rungs work on this machine."""

import functools
import os
import shutil
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

NAMES = ("seatbelt",) if sys.platform == "darwin" else ("namespaces", "bubblewrap")
# Read at import, since each test clears the environment. CI names here the rungs that must not be skipped.
REQUIRED = os.environ.get("PYCODED_TEST_RUNGS", "").split()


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


def require(name):
    if problem := problem_with(name):
        pass_over(name, problem)


def pass_over(name, problem):
    (pytest.fail if name in REQUIRED else pytest.skip)(f"{name}: {problem}")
