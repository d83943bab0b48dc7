import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from support.screen import open_ui
from textual.events import Key, Paste

from pycoded.tui.prompt.box import MAX_ROWS
from pycoded.tui.prompt.editor import CUTS, DELETES, MAX_MESSAGE, MOVES, Editor
from pycoded.tui.textual_private import InputReader


async def test_enter_sends_a_message_or_runs_a_command_but_ignores_a_blank():
    async with open_ui() as ui:
        await ui.press("space", "enter", "backspace", "a", "ctrl+j", "b", "shift+enter", "c", "enter")
        await ui.press(*"/help", "enter")
        assert (ui.intents.sent, ui.intents.commands, ui.draft) == (["a\nb\nc"], ["/help"], "")


async def test_a_shell_command_during_a_turn_keeps_the_draft_and_says_why():
    async with open_ui() as ui:
        await ui.start_turn()
        await ui.press(*"!ls", "enter")
        assert (ui.intents.sent, ui.draft) == ([], "!ls")
        assert "a turn is running" in ui.text
        await ui.change(activity=None)
        assert "a turn is running" not in ui.text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("ctrl+a X ctrl+e Y", "Xone two.threeY"),
        ("ctrl+left X ctrl+left ctrl+left ctrl+right Y", "one twoY.Xthree"),
        ("ctrl+w", "one "),
        ("alt+backspace", "one two."),
        ("home alt+d delete", "two.three"),
        ("ctrl+left ctrl+u end ctrl+y", "threeone two."),
        ("ctrl+left ctrl+k", "one two."),
        ("ctrl+z", "one "),
        ("ctrl+u ctrl+z ctrl+z ctrl+r", "one two.three"),
        ("ctrl+j a b up X down Y", "onXe two.three\nabY"),
    ],
)
def test_editing_keys(keys, expected):
    editor = Editor()
    for key in [*"one two.three", *keys.split()]:
        editor.press(key, key if len(key) == 1 else None)
    assert editor.message == expected


def test_backspace_takes_a_letter_together_with_its_accent():
    editor = Editor()
    editor.paste("cafe\u0301")
    editor.press("backspace", None)
    assert editor.message == "caf"


@given(st.text("ab 漢\n\t\x1b\u0301"), st.lists(st.sampled_from([*MOVES, *CUTS, *DELETES, "up", "down", "ctrl+z"])))
def test_the_cursor_stays_in_the_draft_and_rows_fit(text, keys):
    editor = Editor()
    editor.wrap_to(5)
    editor.paste(text)
    for key in keys:
        editor.press(key, None)
        assert 0 <= editor.draft.cursor <= len(editor.draft.text)
    assert all(cell_len(row.rstrip(" ")) <= 5 for row in editor.wrap_to(5).rows)


async def test_up_and_down_recall_history_and_return_to_the_unsent_draft():
    async with open_ui() as ui:
        await ui.press("a", "enter", "b", "enter", "c", "up", "up", "up")
        assert ui.draft == "a"
        await ui.press("down", "down", "down")
        assert ui.draft == "c"


async def test_a_paste_makes_one_draft_and_sends_nothing():
    async with open_ui() as ui:
        await ui.paste("one\r\n[/b]\x1b[2J\r\n")
        assert (ui.draft, ui.intents.sent) == ("one\n[/b]\x1b[2J\n", [])
        assert r"[/b]\x1b[2J" in ui.text


async def test_a_huge_paste_is_folded_and_sent_whole_and_one_over_the_limit_is_refused():
    log = "0123456789" * 5 + "\n"
    async with open_ui() as ui:
        await ui.paste(log * 100_000)
        assert "[pasted 100,000 lines]" in ui.text
        await ui.paste(log * 100_000)
        assert f"the limit is {MAX_MESSAGE:,}" in ui.text
        await ui.press("x", "enter")
        assert ui.intents.sent == [log * 100_000 + "x"]


@given(st.integers(7, 40))
def test_a_paste_is_one_event_wherever_the_reads_split_it(split):
    data, reader = "a\x1b[200~é\x1b[Ay\r\x1b[201~b".encode(), InputReader()
    first, paste, last = [*reader.feed(data[:split]), *reader.feed(data[split:])]
    assert (type(first), type(paste), paste.text, last.key) == (Key, Paste, "é\x1b[Ay\r", "b")


@pytest.mark.parametrize(("width", "last_row"), [(80, 24), (20, 6)])
async def test_wide_characters_wrap_by_cells_with_the_cursor_after_the_last(width, last_row):
    async with open_ui(width, 40) as ui:
        await ui.paste("漢" * 60)
        x, y = ui.app.cursor_position
        assert ui.text.count("漢") == 60
        assert ui.text.splitlines()[y].count("漢") == last_row
        assert x == 4 + 2 * last_row


async def test_the_prompt_grows_to_a_cap_and_follows_the_cursor():
    async with open_ui(80, 40) as ui:
        await ui.paste("\n".join(f"item {n}." for n in range(30)))
        assert ui.text.count("item") == MAX_ROWS
        assert "item 29." in ui.text
        await ui.press("ctrl+home")
        assert "item 0." in ui.text


async def test_escape_cancels_the_turn_then_clears_the_draft_recoverably():
    async with open_ui() as ui:
        await ui.start_turn()
        await ui.press("x", "escape")
        assert (ui.intents.cancels, ui.draft) == (1, "x")
        await ui.change(activity=None)
        await ui.press("escape")
        assert ui.draft == ""
        await ui.press("ctrl+z")
        assert ui.draft == "x"


async def test_ctrl_c_copies_then_cancels_then_clears_then_quits():
    async with open_ui() as ui:
        await ui.start_turn("Copy me")
        await ui.press("x")
        ui.app.chat.transcript.text_select_all()
        await ui.press("ctrl+c")
        assert "Copy me" in ui.app.clipboard
        assert ui.intents.cancels == 0
        await ui.press("ctrl+c")
        assert (ui.intents.cancels, ui.draft) == (1, "x")
        await ui.change(activity=None)
        await ui.press("ctrl+c", "ctrl+q", "ctrl+p")
        assert (ui.draft, ui.app.return_code, len(ui.app.screen_stack)) == ("", None, 1)
        await ui.press("ctrl+c")
        assert ui.intents.commands == ["/exit"]
