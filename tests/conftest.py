"""The fixtures that several folders use. Each imports pycoded only when it runs, which keeps collection cheap."""

import fcntl
import gc
import os
import shlex
import socket
import subprocess
from contextlib import ExitStack, closing
from shutil import rmtree
from types import SimpleNamespace
from zlib import crc32

import pytest
from hypothesis import settings
from support import headless, rungs, warm
from support.caps import CAPS
from support.installed import COMMAND, trust
from support.repeats import repeats
from support.server import ScriptedServer
from support.terminal import Terminal

pytest.register_assert_rewrite("support.front_ends")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=25)  # for `make test`
settings.load_profile("seeded")

KEPT_VARIABLES = {"PATH", "TMPDIR", "PYTEST_CURRENT_TEST"}
NO_METADATA_SERVICE = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests and their imports stay to the end, so the garbage collector need never look through them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)  # nor often through a library that a test imports
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Workers take turns at a file, so that one rewrites its assertions and the others find them cached."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return (yield)


@pytest.hookimpl(tryfirst=True)  # before -m reads the marks
def pytest_collection_modifyitems(config, items):
    """The editor's front end shares all below `app/` with the assistant's, so it repeats only the tests that ask."""

    def is_wanted(item):
        is_in_editor = hasattr(item, "callspec") and item.callspec.params.get("front_end") == "editor"
        return not is_in_editor or item.get_closest_marker("editor_too")

    items[:] = filter(is_wanted, items)
    for item in {*repeats(items), *(item for item in items if item.nodeid.startswith("tests/soak/"))}:
        item.add_marker(pytest.mark.exhaustive)
    if hasattr(config, "workerinput"):
        items.sort(key=place_among_workers)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """Empty a test's folders now, beside other tests. pytest would remove a whole run's at the end of a later one."""
    folders = [item.funcargs[name] for name in ("home", "tmp_path") if name in (item.funcargs or ())]
    yield
    for folder in () if item.session.testsfailed else folders:
        rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)  # so that no later test gets its name


def place_among_workers(item):
    """LiteLLM takes seconds to import, so its tests come first, where one worker gets them all. The other files are
    mixed, or all workers would end in the screen's tests, which mostly wait, and leave the cores idle."""
    may_load_litellm = item.nodeid.startswith("tests/bridges/") or "litellm" in item.name
    return not may_load_litellm, crc32(item.nodeid.partition("::")[0].encode())


@pytest.fixture(scope="session")
def nowhere():
    """The variables that lead every provider to a port of ours that refuses connections, and not to its service."""
    from pycoded.models import providers

    addresses = [providers.CODEX, providers.CHATGPT_PLAN, providers.ISSUER]
    addresses += [provider.address for provider in providers.OFFERED.values()]
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        # The last variable is the weakest, so a test's own wins.
        yield {address.variables[-1]: url for address in addresses if address.variables}


@pytest.fixture(scope="session", autouse=True)
def forked_parsers():
    """Each assistant starts parsers of its own, whose imports take longer than most tests."""
    from pycoded.workspace.process import parser_process

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser_process, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": warm.Process}))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, nowhere):
    """A temporary HOME, in an environment with none of the developer's keys or settings."""
    for name in os.environ.keys() - KEPT_VARIABLES:
        monkeypatch.delenv(name)
    for name, value in (nowhere | NO_METADATA_SERVICE).items():
        monkeypatch.setenv(name, value)
    path = tmp_path_factory.mktemp("home")
    (path / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("PYCODED_SANDBOX", "off")  # not every machine has one; a test that needs it takes `sandboxed`
    monkeypatch.setenv("PYCODED_NO_LANGUAGE_SERVERS", "1")  # or tests would start whichever the machine has
    return path


@pytest.fixture(params=rungs.NAMES)
def sandboxed(request, home, monkeypatch):
    """Turns the sandbox on, and runs the test once for each rung that works on this machine. Gives the rung's name."""
    rungs.require(request.param)
    monkeypatch.setenv("PYCODED_SANDBOX", request.param)
    return request.param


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
            return terminals.enter_context(Terminal([COMMAND, *args], cwd, environment, size, may_fork=True))

        yield start


@pytest.fixture
def open_chat(project, server, monkeypatch):
    """Opens the assistant, without its screen, on one of the scripted server's routes."""
    from support.chat import Chat

    monkeypatch.setenv("PYCODED_NO_PLUGINS", "1")
    with ExitStack() as sessions:

        def start(route="openrouter", added=()):
            for name, value in server.env(route).items():
                monkeypatch.setenv(name, value)
            chat = Chat(project, server.model(route), added)
            sessions.callback(chat.session.close)
            return chat

        yield start


@pytest.fixture
def chat(open_chat):
    return open_chat()


@pytest.fixture
def open_editor(home, project, server):
    """Starts `pycoded acp` in the project, and initializes it. No session is open yet."""
    from support.editor import Editor

    with ExitStack() as editors:

        def start(*args, capabilities=None, route="openrouter", env=None, trusted=True):
            if trusted:
                trust(home, project)
            model, login = (("--model", server.model(route)), server.env(route)) if route else ((), {})
            editor = Editor(project, (*model, *args), {"PYCODED_NO_PLUGINS": "1"} | login | (env or {}))
            editors.callback(editor.close)
            editor.agent = editor.initialize(capabilities)
            return editor

        yield start


@pytest.fixture
def editor(open_editor):
    """An editor with a new session. It allows once whatever it is asked."""
    editor = open_editor()
    editor.new_session()
    return editor


@pytest.fixture
def cold(monkeypatch):
    """For a test of the start itself: the command makes its own imports, and is not forked."""
    monkeypatch.setattr(warm, "is_wanted", False)


@pytest.fixture
def run(project, server):
    """Runs `pycoded run` through the installed command."""
    with closing(headless.Runner(project, server)) as runner:
        yield runner


@pytest.fixture(params=["assistant", "headless", "editor"])
def front_end(request, open_chat, run, project, server, monkeypatch):
    """Runs the test once in each front end, with the machine's best sandbox if it has one."""
    from support.front_ends import Assistant, Headless, InEditor

    if not request.node.get_closest_marker("outside"):
        monkeypatch.delenv("PYCODED_SANDBOX")
    if request.param == "editor":
        return InEditor(project, server, monkeypatch)
    return Assistant(open_chat, server) if request.param == "assistant" else Headless(run, server)


@pytest.fixture
def capped(tmp_path, monkeypatch):
    """The installed command, ended if it takes too much memory or processor time. `run` uses it too."""
    path = tmp_path / "pycoded"
    path.write_text(f'#!/bin/sh\n{CAPS}\nexec {shlex.quote(str(COMMAND))} "$@"\n')
    path.chmod(0o755)
    monkeypatch.setattr(headless, "COMMAND", path)
    monkeypatch.setattr(warm, "capped_command", path)
    return path


@pytest.fixture
def steps(capped, run, server):
    """Runs each program in one capped headless run, and returns all that the model is told about each."""

    def steps(*programs, options=()):
        server.script(*map(headless.program, programs), headless.DONE)
        ended = run("--quiet", "--no-require-changes", "--max-turns", "50", *options)
        assert ended.status == 0, ended.stderr
        return [request.user_texts[-1] for request in server.requests[1:]]

    return steps


@pytest.fixture
def open_screen(capped, home, project, server):
    """Starts the capped assistant in a pseudo-terminal."""

    def open_screen():
        trust(home, project)
        argv = [capped, "--model", server.model("openrouter")]
        return Terminal(argv, project, os.environ | server.env("openrouter"), (160, 50), may_fork=True)

    return open_screen


@pytest.fixture
def workspace(project, home):
    from support.workspaces import open_workspace

    with open_workspace(project) as workspace:
        yield workspace


@pytest.fixture
def call(workspace):
    """Call a tool as the model would. Every result must fit the 32 KiB limit by itself."""
    from pycoded.tools.assistant import ASSISTANT_TOOLS
    from pycoded.tools.tool import ToolContext

    def call(name, context=None, **arguments):
        (tool,) = (tool for tool in ASSISTANT_TOOLS if tool.name == name)
        result = tool.function(ToolContext(workspace, **context or {}), **tool.validate(arguments))
        assert len(result.encode(errors="surrogatepass")) <= 32 * 1024
        return result

    return call


@pytest.fixture
def accept(workspace):
    return lambda: workspace.apply(workspace.staging.close())


@pytest.fixture
def make(project):
    def make(files):
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return make


@pytest.fixture
def git(project, home):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=project, check=True, capture_output=True, text=True).stdout

    git("init")
    return git


@pytest.fixture
def shell(project):
    """Runs a command in the project, as the user would."""
    return lambda command: subprocess.check_output(command, shell=True, cwd=project, text=True)
