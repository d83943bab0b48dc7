"""Modes, the model, the effort and slash commands in an editor."""

import pytest
from support.editor import ProtocolError
from support.server import Call, Reply


def options(editor):
    """As the editor last heard of them."""
    latest = [editor.opened, *editor.updates("config_option_update")][-1]
    return {each["id"]: each for each in latest["configOptions"]}


def values(option):
    return [each["value"] for each in option["options"]]


def commands(editor):
    return {
        each["name"]: each
        for sent in editor.updates("available_commands_update")[-1:]
        for each in sent["availableCommands"]
    }


def pick(editor, option, value):
    answer = editor.request("session/set_config_option", sessionId=editor.session, configId=option, value=value)
    return {each["id"]: each["currentValue"] for each in answer["configOptions"]}


def test_options_reach_the_model_and_stay_in_step_with_commands(open_editor, server):
    editor = open_editor(route="anthropic")
    editor.new_session()
    first = server.model("anthropic")
    assert values(options(editor)["model"]) == [first], "no listing comes before the answer"
    assert editor.opened["modes"]["currentModeId"] == "agent"
    editor.until(lambda: "effort" in options(editor) and len(values(options(editor)["model"])) > 1)

    assert pick(editor, "effort", "low") == {"mode": "agent", "model": first, "effort": "low"}
    editor.request("session/set_mode", sessionId=editor.session, modeId="chat")
    assert options(editor)["mode"]["currentValue"] == "chat"
    server.script(Reply("One."), Reply("Two."))
    editor.prompt("Hi")
    assert server.requests[-1].body["output_config"]["effort"] == "low"

    editor.prompt("/auto on")
    editor.prompt("/effort high")
    assert [each["currentModeId"] for each in editor.updates("current_mode_update")] == ["chat", "auto"]
    assert options(editor)["effort"]["currentValue"] == "high"

    other = next(each for each in values(options(editor)["model"]) if each != first)
    assert pick(editor, "model", other)["model"] == other
    editor.prompt("Again")
    assert server.requests[-1].body["model"] == other
    editor.prompt(f"/model {first}")
    assert options(editor)["model"]["currentValue"] == first

    for option, value in [("mode", "read-only"), ("model", "nonesuch"), ("effort", "wild"), ("colour", "red")]:
        with pytest.raises(ProtocolError) as refused:
            pick(editor, option, value)
        assert refused.value.code == -32602


def test_only_commands_that_need_no_screen_are_offered_and_run(open_editor, server, project):
    (folder := project / ".claude/commands").mkdir(parents=True)
    (folder / "explain.md").write_text("---\ndescription: Explain it\nargument-hint: FILE\n---\nExplain $ARGUMENTS")
    editor = open_editor()
    session = editor.new_session()

    editor.until(lambda: "explain" in commands(editor))

    assert commands(editor)["explain"] == {"name": "explain", "description": "Explain it", "input": {"hint": "FILE"}}
    assert {"undo", "compact", "tools"} <= commands(editor).keys()
    assert commands(editor).keys().isdisjoint({"exit", "copy", "login", "resume", "clear"})

    server.script(Reply("Done."))
    resource = {"uri": (project / "new.py").as_uri(), "text": "unsaved = 1\n"}
    assert editor.prompt("/explain", {"type": "resource", "resource": resource}) == "end_turn"
    assert "Explain @new.py" in (sent := str(server.requests[-1].body))
    assert "unsaved = 1" in sent

    editor.prompt("/clear")
    server.script(Reply("Still here."))
    editor.prompt("And now?", session=session)
    assert "Explain @new.py" in str(server.requests[-1].body)

    (folder / "later.md").write_text("Later")
    editor.prompt("/commands reload")
    assert "later" in commands(editor)


def test_undo_asks_the_editor_and_takes_the_turn_back(editor, server, project):
    server.script(Reply(calls=[Call("write_file", {"path": "new.txt", "content": "a"})]), Reply("Done."))
    editor.prompt("Write it")
    assert (project / "new.txt").exists()
    asked = len(editor.requests())

    editor.prompt("/undo")

    assert len(editor.requests()) == asked + 1
    assert not (project / "new.txt").exists()


def test_a_command_that_fails_says_so_once_and_its_prompt_ends_as_usual(editor):
    assert editor.prompt("/redo") == "end_turn"

    assert editor.text().count("Nothing to redo") == 1


def test_a_session_that_starts_in_auto_mode_says_what_that_means(open_editor):
    editor = open_editor("--mode", "auto")
    editor.new_session()

    editor.until(lambda: "Auto mode:" in editor.text())

    assert editor.text().count("Auto mode:") == 1


def test_before_trust_only_the_mode_can_be_changed(open_editor):
    editor = open_editor(route="anthropic", trusted=False)
    editor.new_session()

    assert pick(editor, "mode", "plan")["mode"] == "plan"
    for option, value in [("model", "anthropic/other"), ("effort", "low")]:
        with pytest.raises(ProtocolError, match="once this folder is trusted"):
            pick(editor, option, value)
