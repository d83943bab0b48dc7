"""Text from files, commands and models stays text on a real terminal."""

import pytest
from support.headless import DONE, program
from support.server import Call, Failure, Reply

MARKUP = "[/b][k=v,[red]"
# Set the title, the clipboard and a mode, in 7-bit and 8-bit forms; then reverse the text.
ACTING = ["\x1b]0;trap\x07", "\x1b]52;c;dHJhcA==\x07", "\x1b[?7777h", "\x9b7777m", "\u202e"]
TRAP = "".join(ACTING)
WIDE = (160, 50)


def assert_inert(terminal):
    assert [sequence for sequence in ACTING if sequence.encode() in terminal.raw] == []


@pytest.fixture
def folder(project):
    (path := project / f"[k=v,[red]{TRAP}").mkdir()
    (path / f"name{TRAP}").write_text(f"{MARKUP}{TRAP}\n")
    (path / "AGENTS.md").write_text(TRAP * 2000)
    (path / ".ruby_coded/commands").mkdir(parents=True)
    (path / f".ruby_coded/commands/[red]{TRAP}.md").write_text("broken")
    (path / ".ruby_coded/commands/go.md").write_text(
        "---\ncommand: /go\ndescription: Use for: [/b] \u202e reviews\n---\nGo"
    )
    return path


def test_in_the_assistant(launch, server, folder):
    calls = [
        Call("list_directory"),
        Call("read_file", {"path": MARKUP + TRAP}),
        Call("run_command", {"command": f"cat name*; touch 'made{TRAP}' # {MARKUP}"}),
    ]
    server.script(Reply(f"say {TRAP}", calls, reasoning=MARKUP + TRAP), Failure(400, f"refused {MARKUP}{TRAP}"))
    model, env = server.model("openrouter"), server.env("openrouter")
    terminal = launch("--model", model, env=env, cwd=folder, size=WIDE)
    assert "[k=v,[red]" in terminal.wait_for("commands/[red]").splitlines()[0]

    terminal.say("/commands list")
    terminal.wait_for("Use for: [/b]")
    terminal.say("/go")
    terminal.answer(f"# {MARKUP}", "enter")
    terminal.wait_for(f"refused {MARKUP}")
    terminal.press("ctrl+o")
    terminal.say("/undo")
    terminal.wait_for("made")
    terminal.press("escape")
    terminal.type("@name")
    terminal.wait_for("@name")
    terminal.press("tab")
    terminal.close()

    assert_inert(terminal)


def test_in_a_run_and_its_undo(launch, server, folder):
    command = f"cat name*; touch 'made{TRAP}'"
    code = f'tool("list_files")\ntool("run_command", command={command!a})'
    server.script(program(code), Reply(DONE.text + MARKUP + TRAP))
    options = {"env": server.env("openrouter"), "cwd": folder, "size": WIDE}

    run = launch("run", "--allow-shell", "--no-require-changes", "Do it", **options)
    assert run.wait_for_exit() == 0
    undo = launch("undo", "--yes", **options)
    assert undo.wait_for_exit() == 0

    assert f"Done.{MARKUP}" in run.screen
    assert "remove made" in undo.screen
    assert_inert(run)
    assert_inert(undo)


def test_in_the_trust_question(launch, folder):
    terminal = launch(trusted=False, cwd=folder)
    terminal.wait_for("Trust this folder?")
    assert_inert(terminal)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["tools", "call", "grep", '{"pattern": "red"}'], "matches"),
        (["tools", "list", "--workspace", TRAP], "cannot open the workspace"),
        (["run", "--continue", "x"], "no saved conversation"),
    ],
)
def test_in_results_and_errors_of_the_command_line(launch, server, folder, arguments, shown):
    terminal = launch(*arguments, env=server.env("openrouter"), cwd=folder, size=(400, 30))
    terminal.wait_for_exit()
    assert shown in terminal.screen
    assert_inert(terminal)
