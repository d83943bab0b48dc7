"""pycoded contacts the chosen provider and nobody else, even with other logins at hand."""

import pytest
from support.headless import DONE
from support.server import KEY_ROUTES, ScriptedServer

# Loaded by every Python process. It notes each address, and stops an attempt on any but loopback.
WATCH = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host, port = (*arguments, "")[:2]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    with open({log!r}, "a") as log:
        print(f"http://{{host}}:{{port}}", file=log)
    if host != "127.0.0.1":
        raise OSError("only loopback may be reached")

sys.addaudithook(watch)
"""


@pytest.fixture(params=["openrouter", "anthropic", "openai-responses", "codex"])
def watched(request, server, tmp_path):
    """The model and environment for a route, which is then checked to be all that was contacted."""
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(log=str(log := tmp_path / "contacts")))
    with ScriptedServer() as other:
        env = {name: value for route in KEY_ROUTES for name, value in other.env(route).items()}
        server.script(DONE)
        yield server.model(request.param), env | server.env(request.param) | {"PYTHONPATH": str(tmp_path)}
    assert set(log.read_text().split()) == {server.origin}


def test_the_assistant_contacts_only_its_provider(launch, watched):
    model, env = watched
    terminal = launch("--model", model, env=env)
    terminal.wait_for("project")
    terminal.say("hi")
    terminal.wait_for("Done.")
    terminal.say("/exit")
    assert terminal.wait_for_exit() == 0


def test_a_run_contacts_only_its_provider(run, watched):
    model, env = watched
    model = model.removeprefix("openrouter/")
    assert run("--model", model, "--no-require-changes", "--json", route=None, env=env).status == 0
