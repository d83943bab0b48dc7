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
def oauth(server):
    """The OAuth server whose tokens the scripted server's Codex route takes."""
    return server.oauth


@pytest.fixture
def launch(home, project):
    """Starts the installed command in a pseudo-terminal, which is closed when the test ends."""
    with ExitStack() as terminals:

        def start(*args, env=None, trusted=True, cwd=project, size=(100, 30)):
            if trusted:
                trust(home, cwd)
            environment = os.environ | {"PYCODED_NO_PLUGINS": "1"} | (env or {})
            return terminals.enter_context(Terminal([COMMAND, *args], cwd, environment, size))

        yield start


@pytest.fixture
def open_chat(project, server, monkeypatch):
    """Opens the assistant, without its screen, on one of the scripted server's routes."""
    from support.chat import Chat  # loads the whole program, which most tests do not need

    with ExitStack() as sessions:

        def start(route="openrouter"):
            for name, value in server.env(route).items():
                monkeypatch.setenv(name, value)
            chat = Chat(project, server.model(route))
            sessions.callback(chat.session.close)
            return chat

        yield start


@pytest.fixture
def chat(open_chat):
    return open_chat()
