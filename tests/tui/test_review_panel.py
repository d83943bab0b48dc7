"""A review of several hunks: its list of files, the whole screen, comments, and one that the user opened."""

import random

import pytest
from msgspec.structs import replace
from support.screen import edit_approval, files_approval, open_ui

from pycoded.agent.permissions.approval import Decision, Remark
from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import UserEntry
from pycoded.tui.screen import Alerts
from pycoded.tui.textual_private import InputReader
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node

SIZES = [(80, 24), (120, 40)]


def row_with(ui, text):
    return next(row for row in ui.text.splitlines() if text in row)


async def comment(ui, text):
    await ui.press("c")
    await ui.type(text)
    await ui.press("enter")


@pytest.mark.parametrize("size", SIZES)
async def test_a_review_of_several_files_lists_them_with_their_counts_and_marks(size):
    async with open_ui(*size) as ui:
        await ui.change(approval=files_approval(3))
        await ui.pause_typing()
        assert "3 files +9 −6" in ui.text
        await ui.press("f", "right", "space")
        for mark, number in zip("✗◐✓", range(3), strict=True):
            assert f"{mark} src/part{number}.py  +3 −2" in ui.text


@pytest.mark.parametrize("size", SIZES)
async def test_a_long_list_follows_the_cursor(size):
    async with open_ui(*size) as ui:
        await ui.change(approval=files_approval(200, "later"))
        assert "part199.py" not in ui.text
        await ui.press("end")
        assert "❯ ✓ src/part199.py" in ui.text and "END199" in ui.text and "file 200 of 200" in ui.text


async def test_the_next_file_is_shown_from_its_heading_down():
    async with open_ui() as ui:
        await ui.change(approval=files_approval(5, "later"))
        await ui.press("right")
        assert "END1" in ui.text and "END0" not in ui.text


async def test_a_long_path_is_listed_by_its_end_and_literally():
    long = FileChange(f"{'deep/' * 30}[b]漢\x1b.py", None, Node("file", b"x\n"))
    approval = files_approval(2, "later")
    async with open_ui() as ui:
        await ui.change(approval=replace(approval, changes=ChangeSet((*approval.changes, long))))
        assert r"deep/[b]漢\x1b.py  +1" in row_with(ui, "✓ …")


@pytest.mark.parametrize(("width", "height"), SIZES)
async def test_a_review_of_files_that_does_not_fit_takes_the_whole_screen_until_z(width, height):
    async with open_ui(width, height) as ui:
        await ui.change(UserEntry("Rename the helper"), approval=files_approval(5))
        await ui.pause_typing()
        rows = ui.text.splitlines()
        assert "[agent]" in rows[0] or "agent" in rows[0]
        assert "Apply these changes?" in rows[1] and rows[height - 1].startswith("╰─ rows 1-")
        await ui.press("z")
        assert "Rename the helper" in ui.text and "Type a request" in ui.text
        await ui.press("z", "y")
        assert "Rename the helper" in ui.text and "Type a request" in ui.text


async def test_one_long_file_leaves_the_conversation_in_view_until_z():
    async with open_ui() as ui:
        await ui.change(UserEntry("Add rows"), approval=edit_approval("", "".join(f"row_{n}\n" for n in range(40))))
        await ui.pause_typing()
        assert "Add rows" in ui.text and "row_15" not in ui.text
        await ui.press("z")
        assert "row_15" in ui.text


async def test_what_is_typed_under_a_whole_screen_review_is_seen():
    async with open_ui() as ui:
        await ui.change(approval=files_approval(5))
        await ui.pause_typing()
        await ui.type("wait")
        await ui.paste("\nsecond\nthird")
        rows = ui.text.splitlines()
        assert "Apply these changes?" in rows[1] and "❯ wait" in rows[-4] and rows[-1].startswith("╰")


async def test_ctrl_o_and_a_dialog_bring_the_conversation_back():
    async with open_ui() as ui:
        await ui.change(UserEntry("Rename the helper"), approval=files_approval(5))
        await ui.change(dialog=Dialog("Pick", "Which?", [Choice("one", lambda: None)]))
        assert "Rename the helper" in ui.text and "Which?" in ui.text
        await ui.press("enter")
        assert "Rename the helper" not in ui.text
        await ui.press("ctrl+o")
        assert "Rename the helper" in ui.text


@pytest.mark.parametrize(
    ("keys", "decision"),
    [
        ("y", Decision(True)),
        ("down space enter", Decision(True, rejected=frozenset({("src/part0.py", 1)}))),
        ("f y", Decision(True, rejected=frozenset({("src/part0.py", 0), ("src/part0.py", 1)}))),
        ("f escape", Decision(False)),
        ("f n", Decision(False)),
        ("f ctrl+c", Decision(False)),
    ],
)
async def test_a_review_that_the_user_opened_takes_keys_at_once_and_takes_back_only_what_is_marked(keys, decision):
    async with open_ui() as ui:
        await ui.type("my draft")
        await ui.change(approval=files_approval(1, "later"))
        assert not any(hint in ui.text for hint in ("approve all", "auto mode", "r reason"))
        await ui.press(*keys.split())
        assert (ui.intents.decisions, ui.draft, ui.intents.sent) == ([decision], "my draft", [])


@pytest.mark.parametrize("key", ["escape", "n", "ctrl+c"])
async def test_closing_a_review_that_the_user_opened_sends_nothing_and_leaves_its_comments_in_the_prompt(key):
    async with open_ui() as ui:
        await ui.change(approval=files_approval(5, "later"))
        await comment(ui, "why")
        await ui.press("f", key)
        assert (ui.intents.decisions, ui.intents.commands, ui.draft) == ([Decision(False)], [], "src/part0.py:1: why")
        assert "Not sent: your comments are here" in ui.text


async def test_a_message_that_is_typed_under_a_review_that_the_user_opened_waits():
    async with open_ui() as ui:
        await ui.change(approval=files_approval(5, "later"))
        await ui.type("now why")
        await ui.press("enter")
        assert (ui.intents.decisions, ui.intents.sent, ui.draft) == ([], [], "now why")
        assert "close the review first" in ui.text


async def test_a_lone_hunk_can_be_taken_back_later():
    async with open_ui() as ui:
        await ui.change(approval=replace(edit_approval("a\n", "b\n"), occasion="later"))
        await ui.press("space")
        assert "y/Enter take back ✗" in ui.text
        await ui.press("y")
        assert ui.intents.decisions == [Decision(True, rejected=frozenset({("cart.py", 0)}))]


async def test_a_review_that_the_user_opened_rings_no_bell():
    async with open_ui() as ui:
        written = []
        await ui.change(approval=files_approval(1, "later"))
        Alerts(written.append).sync(ui.state)
        assert written == []


async def test_comments_stand_under_their_hunks_and_are_sent_in_order_with_their_lines():
    async with open_ui(120, 40) as ui:
        await ui.type("my draft")
        await ui.change(approval=files_approval(2, "later"))
        await ui.press("down", "c")
        assert "Comment on src/part0.py:32-33" in ui.text
        await ui.type("any [b]name")
        await ui.paste("\nwill do")
        await ui.press("enter", "up")
        await comment(ui, "why")
        places = [ui.text.index(text) for text in ("TOP0", "why", "MORE", "any [b]name", "will do", "TOP1")]
        assert places == sorted(places) and "y/Enter send 2 comments" in ui.text
        await ui.press("y")
        remarks = (Remark("src/part0.py", 1, 1, "why"), Remark("src/part0.py", 32, 33, "any [b]name\nwill do"))
        assert (ui.intents.decisions, ui.draft, ui.intents.sent) == ([Decision(True, remarks=remarks)], "my draft", [])


@pytest.mark.parametrize(("keys", "texts"), [("s enter", ["tests"]), ("s escape", ["tests"]), ("ctrl+u enter", [])])
async def test_a_comment_can_be_changed_or_removed(keys, texts):
    async with open_ui() as ui:
        await ui.change(approval=files_approval(1, "later"))
        await comment(ui, "test")
        await ui.press("c", *keys.split(), "y")
        assert [each.text for each in ui.intents.decisions[0].remarks] == texts


@pytest.mark.parametrize("key", ["enter", "escape"])
async def test_the_key_that_ends_a_comment_does_not_also_end_the_review(key):
    async with open_ui() as ui:
        await ui.change(approval=files_approval(1, "later"))
        await ui.press("c", "x", key, key, key)
        assert ui.intents.decisions == []
        ui.now += 1
        await ui.press(key)
        assert len(ui.intents.decisions) == 1


async def test_a_comment_promises_no_attachment(tmp_path):
    (picture := tmp_path / "shot.png").write_bytes(b"\x89PNG")
    async with open_ui() as ui:
        await ui.change(approval=files_approval(1, "later"))
        await ui.press("c", "ctrl+v")
        assert "A comment holds only text" in ui.text
        await ui.paste(str(picture))
        assert ui.draft == str(picture)


async def test_a_review_that_is_withdrawn_during_a_comment_loses_no_typing():
    async with open_ui() as ui:
        await ui.type("my draft")
        await ui.change(approval=files_approval(1, "later"))
        await ui.press("c", "x")
        await ui.change(approval=None)
        assert ui.draft == "src/part0.py:1: x\n\nmy draft"


@pytest.mark.parametrize(
    ("before", "after", "place"),
    [
        (b"a\nb\nc\n", b"a\nc\n", "cart.py:2"),
        (b"a\nb\nc\n", b"a\nb\n", "cart.py:2"),
        (b"a\nb\nc\nd\n", b"A\nb\nd\n", "cart.py:1-3"),
        (None, b"a\nb\n", "cart.py:1-2"),
        (b"a\n", b"", "cart.py"),
        (b"a\n", None, "cart.py"),
        (b"\0a", b"\0b", "cart.py"),
    ],
)
async def test_a_comment_names_only_lines_that_the_file_has(before, after, place):
    change = FileChange("cart.py", *(None if each is None else Node("file", each) for each in (before, after)))
    async with open_ui() as ui:
        await ui.change(approval=replace(files_approval(0, "later"), changes=ChangeSet((change,))))
        await ui.press("c", "x", "enter", "y")
        assert [str(each) for each in ui.intents.decisions[0].remarks] == [f"{place}: x"]


async def test_a_comment_on_a_renamed_file_names_it_as_it_is_now():
    node = Node("file", b"a\n")
    changes = ChangeSet((FileChange("old.py", node, None), FileChange("new.py", None, node)))
    async with open_ui() as ui:
        await ui.change(approval=replace(files_approval(0, "later"), changes=changes))
        await ui.press("c", "x", "enter", "y")
        assert ui.intents.decisions[0].remarks == (Remark("new.py", 0, 0, "x"),)


@pytest.mark.parametrize(
    ("keys", "is_approved"), [("y", True), ("n", False), ("f y", False), ("down space y", True), ("r o k enter", False)]
)
async def test_comments_go_with_any_answer_to_an_approval(keys, is_approved):
    async with open_ui() as ui:
        await ui.change(approval=files_approval(1))
        await ui.pause_typing()
        await comment(ui, "why")
        await ui.press(*keys.split())
        (decision,) = ui.intents.decisions
        assert (decision.approved, decision.remarks) == (is_approved, (Remark("src/part0.py", 1, 1, "why"),))
        assert (ui.draft, ui.intents.sent) == ("", [])


async def test_the_only_hunk_of_an_approval_takes_a_comment_which_is_then_in_view():
    async with open_ui() as ui:
        await ui.change(approval=edit_approval("", "row\n" * 40))
        await ui.pause_typing()
        await comment(ui, "too many")
        assert "» too many" in ui.text
        await ui.press("y")
        assert ui.intents.decisions == [Decision(True, remarks=(Remark("cart.py", 1, 40, "too many"),))]


@pytest.mark.parametrize("seed", range(4))
async def test_any_keys_at_any_size_keep_the_review_on_the_screen_and_its_cursor_in_view(seed):
    chance = random.Random(seed)
    moves = ["up", "down", "left", "right", "home", "end", "pageup", "pagedown", "space", "f", "z", "c x enter"]
    async with open_ui() as ui:
        await ui.change(approval=replace(files_approval(9, "later"), warning="A note.\n" * seed**3))
        for _ in range(6):
            await ui.pilot.resize_terminal(chance.choice([40, 80, 120]), height := chance.choice([20, 24, 50]))
            await ui.press(*" ".join(chance.choices(moves, k=8)).split())
            rows = ui.text.splitlines()
            assert len(rows) == height and rows[-1].startswith("╰") and "▌" in ui.text and "y/Enter" in ui.text


@pytest.mark.parametrize(
    ("sent", "answers", "draft"),
    [
        ("\x1b[1085::121u", [True], ""),
        ("\x1b[1085::121;;1085u", [True], ""),
        ("\x1b[1090::110u", [False], ""),
        ("т", [False], ""),
        ("н", [], "н"),  # on the Y key, but it begins the Russian for "no"
        ("\x1b[1085::121u\x1b[1077::116u\x1b[1090::110u", [], "нет"),
    ],
)
async def test_a_review_is_answered_on_a_layout_that_is_not_latin(sent, answers, draft):
    async with open_ui() as ui:
        await ui.change(approval=files_approval(1))
        await ui.pause_typing()
        for key in InputReader().feed(sent.encode()):
            ui.app.post_message(key)
        await ui.press()
        assert [decision.approved for decision in ui.intents.decisions] == answers
        assert ui.draft == draft
