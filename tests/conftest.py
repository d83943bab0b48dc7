import os
from contextlib import ExitStack

import pytest
from hypothesis import settings
from support.installed import COMMAND, trust
from support.server import ScriptedServer
from support.terminal import Terminal

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

KEPT_VARIABLES = {"PATH", "TMPDIR", "PYTEST_CURRENT_TEST"}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A temporary HOME, in an environment with none of the developer's keys or settings."""
    for name in os.environ.keys() - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    (path / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("LANG", "C.UTF-8")
    return path


@pytest.fixture
def project(tmp_path):
    path = tmp_path.resolve() / "project"
    path.mkdir()
    return path


@pytest.fixture
def server():
    """A scripted model server. A request that it refused fails the test, unless the test clears `violations`."""
    with ScriptedServer() as scripted:
        yield scripted
    assert not scripted.violations


@pytest.fixture
def launch(home, project):
    """Starts the installed command in a pseudo-terminal, which is closed when the test ends."""
    with ExitStack() as terminals:

        def start(*args, env=None, trusted=True, cwd=project, size=(100, 30)):
            if trusted:
                trust(home, cwd)
            return terminals.enter_context(Terminal([COMMAND, *args], cwd, os.environ | (env or {}), size))

        yield start
