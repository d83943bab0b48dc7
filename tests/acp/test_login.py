import pytest
from support.editor import ProtocolError
from support.server import Failure, Reply

AUTH_REQUIRED = -32000


def assert_login_is_required(request, *arguments, **params):
    with pytest.raises(ProtocolError, match="pycoded acp --login") as caught:
        request(*arguments, **params)
    assert caught.value.code == AUTH_REQUIRED


def test_with_no_login_the_terminal_method_runs_the_wizard_and_then_a_session_opens(open_editor, launch, server):
    address = {name: value for name, value in server.env("anthropic").items() if "KEY" not in name}
    editor = open_editor(route=None, env=address, capabilities={"auth": {"terminal": True}})
    (method,) = editor.agent["authMethods"]
    assert method["type"] == "terminal"
    assert_login_is_required(editor.new_session)
    assert_login_is_required(editor.request, "authenticate", methodId=method["id"])

    terminal = launch("acp", "--model", server.model("anthropic"), *method["args"], env=address)
    terminal.wait_for("key")
    terminal.type(server.env("anthropic")["ANTHROPIC_API_KEY"] + "\r")
    terminal.wait_for("Go back to your editor")
    assert terminal.wait_for_exit() == 0

    assert editor.request("authenticate", methodId=method["id"]) == {}
    editor.new_session()
    server.script(Reply("Hello."))
    assert editor.prompt("Hi") == "end_turn"


def test_an_editor_with_no_terminal_is_told_what_to_run(open_editor):
    (method,) = open_editor(route=None).agent["authMethods"]

    assert "type" not in method
    assert "pycoded acp --login" in method["description"]


def test_a_rejected_key_asks_for_a_login_and_the_session_goes_on(editor, server):
    server.script(Failure(401, "Bad key"), Reply("Hello."))

    assert_login_is_required(editor.prompt, "Hi")

    assert "acp --login" in editor.text() and "/login" not in editor.text()
    assert editor.prompt("Again") == "end_turn"
