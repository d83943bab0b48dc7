"""What was sent from the prompt, in later runs and in a search."""

import stat
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import warm
from support.screen import command_approval, open_ui
from support.server import Reply

from pycoded.agent.input.mentions import Typed
from pycoded.app.prompt_history import PromptHistory
from pycoded.app.questions import Dialog
from pycoded.store.prompts import MAX_CHARACTERS, MAX_FILE_BYTES, MAX_PROMPTS, SavedPrompts
from pycoded.text.masking import MASK, Credentials, Gate
from pycoded.tui.keys import WAS_MASKED
from pycoded.tui.prompt.box import PLACEHOLDER
from pycoded.tui.prompt.editor import Editor
from pycoded.workspace.identity import recognise, stored_at

KEY = "q7Zk2-of-no-known-shape-91xT"
WRITER = """
import sys
from pathlib import Path
from pycoded.agent.input.mentions import Typed
from pycoded.text.masking import Credentials, Gate
from pycoded.store import prompts
prompts.CLOSE_SECONDS = 60
saved = prompts.SavedPrompts(Path(sys.argv[1]), Gate(), Credentials, print)
for number in range(30):
    saved.add(Typed(f"{sys.argv[2]} {number}"))
    saved.close()
"""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("pycoded.store.prompts.CLOSE_SECONDS", 60)


def store(root, gate=None, warn=pytest.fail):
    return SavedPrompts(root, gate or Gate(), Credentials, warn)


def save(root, *messages):
    saved = store(root)
    for message in messages:
        saved.add(message if isinstance(message, Typed) else Typed(message))
    saved.close()


def file_of(root):
    return stored_at("prompts", root) / "history.jsonl"


def test_a_later_run_recalls_and_finds_messages_with_credentials_masked(launch, server, project, home):
    (project / ".env").write_text("DB_PASSWORD=x9Kq2LmZ7p\n")
    arguments, env = ("--model", server.model("openrouter")), server.env("openrouter")
    server.script(Reply("One."), Reply("Two."))
    first = launch(*arguments, env=env)
    first.wait_for(PLACEHOLDER)
    for message, reply in (("fix the cart total", "One."), (f"try {server.key} or x9Kq2LmZ7p", "Two.")):
        first.say(message)
        first.wait_for(reply)
    first.say("/login anthropic")
    first.wait_for("Enter accept")
    first.type(f"sk-ant-{KEY}")
    first.wait_for("•" * (len(KEY) + 7))
    first.press("enter")
    first.wait_for("Logged in")
    first.say("/exit")
    assert first.wait_for_exit() == 0
    assert store(project).of_other_runs() == ["fix the cart total", f"try {MASK} or {MASK}"]

    second = launch(*arguments, env=env)
    second.wait_for(PLACEHOLDER)
    second.press("up")
    assert f"❯ try {MASK} or {MASK}" in second.wait_for(WAS_MASKED)
    second.type("\x13TOTAL fix")
    second.wait_for("Earlier messages (1)")
    second.type("\r!")
    second.wait_for("❯ fix the cart total!")


def test_each_project_has_its_own_which_follows_it_and_is_private(project, home):
    (other := home / "other").mkdir()
    recognise(project), recognise(other)
    save(project, "mine")
    moved = project.rename(home / "moved")
    recognise(moved)
    assert (store(moved).of_other_runs(), store(other).of_other_runs()) == (["mine"], [])
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file_of(moved), *file_of(moved).parents[:3])] == [
        0o600,
        *[0o700] * 3,
    ]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (f"/LOGIN openai {KEY}", None),
        ("/exit", None),
        ("x" * (MAX_CHARACTERS + 1), None),
        ("/model fast", "/model fast"),
        ("/srv/app.log", "/srv/app.log"),
        ("!export DB_PASSWORD=hunter2", f"!export DB_PASSWORD={MASK}"),
        ("see postgres://app:s3cr3t-x@db/shop", f"see postgres://app:{MASK}@db/shop"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_what_is_kept_of_a_message(project, sent, kept):
    save(project, sent)
    assert store(project).of_other_runs() == ([kept] if kept else [])


def test_a_key_that_becomes_known_after_it_was_sent_is_masked_on_leaving(project):
    saved = store(project, gate := Gate())
    saved.add(Typed(f"@{KEY}", [KEY]))
    saved.close()
    gate.hide([KEY])
    saved.close()
    assert KEY not in file_of(project).read_text() and MASK in file_of(project).read_text()


@pytest.mark.parametrize(("size", "count"), [(10, 10 * MAX_PROMPTS), (MAX_CHARACTERS, 100)])
def test_the_oldest_give_way_at_the_limits(project, size, count):
    sent = [f"{number} ".ljust(size, "x") for number in range(count)]
    saved = store(project)
    with saved._writing:
        saved._waiting.extend(map(Typed, sent[:-1]))
        saved.add(Typed(sent[-1]))
    saved.close()
    kept = store(project).of_other_runs()
    assert kept == sent[-len(kept) :] and file_of(project).stat().st_size <= MAX_FILE_BYTES
    assert len(kept) == min(MAX_PROMPTS, MAX_FILE_BYTES // (size + len('{"text":""}\n')))


def test_two_at_once_lose_nothing(project):
    writers = [warm.Process([sys.executable, "-c", WRITER, project, name]) for name in "ab"]
    assert [each.wait() for each in writers] == [0, 0]
    kept = store(project).of_other_runs()
    for name in "ab":
        assert [each for each in kept if each[0] == name] == [f"{name} {number}" for number in range(30)]


def test_this_runs_messages_come_first_as_typed_and_nothing_twice(project):
    save(project, "old", Typed("@~/mine @~/theirs", ["~/mine"]), "old")
    history = PromptHistory(store(project))
    editor, typed = Editor(history=history), "DB_PASSWORD=hunter2"
    editor.paste(typed)
    editor.finish()
    history.close()
    save(project, "from next door")
    walked = [editor.press("up", None) or editor.typed() for _ in range(5)]
    assert walked == [typed, "from next door", "old", "@~/mine @~/theirs", "@~/mine @~/theirs"]
    assert walked[-1].own_paths == {"~/mine"}


@pytest.mark.parametrize(
    ("undone", "own"), [("@~/mine @~/theirs", {"~/mine"}), ("@~/earlier", {"~/earlier"}), ("see @~/mine", set())]
)
def test_an_undone_message_attaches_from_outside_only_what_it_did_before(project, undone, own):
    save(project, Typed("@~/earlier", ["~/earlier"]))
    editor = Editor(history=(history := PromptHistory(store(project))))
    editor.attach(["~/mine"])
    editor.paste("@~/theirs")
    editor.finish()
    history.close()
    editor.offer(undone)
    assert (editor.typed(), editor.typed().own_paths) == (undone, own)


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b'{"text":1}', b'{"text":"\xff"}', b"[" * 5000]), max_size=4))
def test_damaged_lines_cost_only_themselves(tmp_path_factory, damage):
    root = tmp_path_factory.mktemp("damaged")
    save(root, "x")
    file_of(root).write_bytes(b"\r\n".join([b'\xef\xbb\xbf{"text":"first"}', *damage]))
    save(root, "two\nlines\u2028é")
    assert store(root).of_other_runs() == ["first", "two\nlines\u2028é"]


def test_a_history_that_cannot_be_saved_says_so_once(project):
    file_of(project).mkdir(parents=True)
    saved = store(project, warn=(warnings := []).append)
    for message in "ab":
        saved.add(Typed(message))
        saved.close()
    assert len(warnings) == 1 and "not a regular file" in warnings[0] and saved.of_other_runs() == []


async def test_a_search_sends_nothing_and_loses_no_draft():
    async with open_ui() as ui:
        await ui.press("ctrl+s")
        assert "No earlier messages" in ui.text
        await ui.paste("[/b] one\n\x1b[31mtwo")
        await ui.press("enter", *"three", "enter", *"draft", "ctrl+s")
        assert ui.text.index("❯ three") < ui.text.index("[/b] one")
        await ui.press(*"two", "escape")
        assert ui.draft == "draft"
        await ui.press("ctrl+s", *"two", "enter")
        assert ui.draft == "[/b] one\n\x1b[31mtwo" and len(ui.intents.sent) == 2
        await ui.press("ctrl+z")
        assert ui.draft == "draft"


async def test_a_few_long_messages_fit_a_small_screen():
    async with open_ui() as ui:
        for number in range(5):
            await ui.paste(f"message {number} " + "of many words " * 50)
            await ui.press("enter")
        await ui.press("ctrl+s")
        assert all(each in ui.text for each in ("Filter:", "message 4", "message 0", "Esc close", PLACEHOLDER))


async def test_a_search_answers_no_approval_and_dismisses_no_question():
    async with open_ui() as ui:
        await ui.press(*"yes", "enter")
        await ui.change(activity="waiting", approval=command_approval())
        await ui.pause_typing()
        await ui.press("ctrl+s", "y", "enter")
        assert (ui.draft, ui.intents.decisions) == ("yes", [])
        await ui.change(approval=None, dialog=(question := Dialog("Go on?", is_unasked=True)))
        await ui.press("ctrl+s")
        assert ui.state.dialog is question
