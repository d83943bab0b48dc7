"""The key that opens a review of the last turn, and the message that an undo returns."""

import pytest
from msgspec.structs import replace
from support.screen import edit_approval, open_ui
from support.server import Call, Reply
from support.terminal import SPINNER

from pycoded.agent.receipts import Receipt
from pycoded.app.state import ReceiptEntry
from pycoded.plugins import REGISTERED, Plugin
from pycoded.tui.render.rows import text_of
from pycoded.tui.screen import Alerts
from pycoded.tui.transcript.document import Section


async def test_ctrl_t_reviews_the_last_turn_between_turns_and_keeps_the_draft():
    async with open_ui() as ui:
        await ui.type("my draft")
        await ui.press("ctrl+t")
        await ui.start_turn()
        await ui.press("ctrl+t")
        assert (ui.intents.commands, ui.draft) == (["/diff turn"], "my draft")
        assert "once it has ended" in ui.text


@pytest.mark.parametrize(
    ("draft", "keys", "result"),
    [
        ("", "s", "fix its"),
        ("", "/ r", "/r"),
        ("", "/ ctrl+z", "fix it"),
        ("", "end /", "fix it/"),
        ("src", "/", "fix it\n\nsrc/"),
    ],
)
async def test_an_undone_message_spares_a_draft_and_gives_way_to_a_command(draft, keys, result):
    async with open_ui() as ui:
        await ui.type(draft)
        await ui.change(returned="fix it")
        assert "Your message is back" in ui.text
        await ui.press(*keys.split())
        assert ui.draft == result


async def test_a_long_review_does_not_end_with_a_bell():
    async with open_ui() as ui:
        alerts = Alerts((written := []).append)
        review = replace(edit_approval("a\n", "b\n"), occasion="later")
        for now, activity, approval in [(0, "reviewing", None), (1, "reviewing", review), (99, None, None)]:
            alerts.clock = lambda now=now: now
            await ui.change(activity=activity, approval=approval)
            alerts.sync(ui.state)
        assert written == []


def test_a_turn_in_auto_mode_is_reviewed_with_the_key_that_its_receipt_names(launch, server, project):
    calls = [Call("write_file", {"path": name, "content": "x = 1\n"}) for name in ("a.py", "b.py")]
    server.script(Reply(calls=calls), Reply("Made both."))
    terminal = launch("--mode", "auto", "--base-url", server.url, "--model", "mock")
    terminal.wait_for("project")
    terminal.say("make two")
    terminal.wait_for(lambda screen: "Ctrl+T reviews" in screen and not SPINNER.search(screen))
    terminal.type("\x14")
    terminal.wait_for("of “make two”")
    terminal.type(" y")
    terminal.wait_for("Taken back: a.py.")
    terminal.wait_for("1 file changed")
    assert [path.name for path in project.iterdir()] == ["b.py"]


def receipt_of(files):
    return ReceiptEntry(Receipt(f"turn {files}", files, None, is_unreviewed=True))


async def test_only_the_receipt_of_the_turn_that_the_key_opens_names_it():
    async with open_ui() as ui:
        for files in (1, 2, 0):
            await ui.change(entries=[*ui.state.entries, receipt_of(files)])
        (row,) = (row for row in ui.text.splitlines() if "Ctrl+T" in row)
        assert "2 files changed" in row


@pytest.mark.parametrize("has_plugin", [False, True])
def test_a_plugin_that_handles_keys_may_take_that_one(open_chat, monkeypatch, has_plugin):
    class Greedy(Plugin):
        name = "greedy"

        def on_key(self, key):
            return key == "ctrl+t"

    monkeypatch.setattr("pycoded.app.assistant.REGISTERED", [*REGISTERED, *[Greedy] * has_plugin])
    chat = open_chat()
    chat.say("/diff")
    chat.state.entries.append(receipt_of(files=1))
    section = Section(chat.state.entries[-1], is_expanded=False)
    section.update(chat.state)
    assert text_of(section[0].render(80)[0].body).endswith("/diff turn reviews" if has_plugin else "Ctrl+T reviews")
