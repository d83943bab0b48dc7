from dataclasses import replace

import pytest
from support.screen import command_approval, edit_approval, open_ui

from pycoded.agent.permissions.approval import Decision
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node

YES, NO, ALL = Decision(True), Decision(False), Decision(True, approve_all=True)


@pytest.mark.parametrize(("key", "decision"), [("Y", YES), ("enter", YES), ("n", NO), ("A", ALL)])
async def test_after_a_pause_a_key_answers(key, decision):
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press(key)
        assert (ui.intents.decisions, ui.draft) == ([decision], "")
        assert "[DANGEROUS]" not in ui.text


async def test_typing_just_as_it_opens_approves_nothing_and_keeps_the_draft():
    async with open_ui() as ui:
        await ui.start_turn()
        ui.now += 60
        await ui.change(approval=command_approval())
        assert "Keys go to the prompt" in ui.text
        await ui.type("yes and")
        ui.now += 60
        await ui.press("enter")
        assert (ui.intents.decisions, ui.draft) == ([], "yes and")
        assert "Tab to answer" in ui.text


@pytest.mark.parametrize("text", ["add a test", "You forgot", "now stop", "a b"])
async def test_a_message_that_starts_with_an_answers_letter_answers_nothing(text):
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.type(text)
        assert (ui.intents.decisions, ui.draft) == ([], text)


@pytest.mark.parametrize(("key", "decision"), [("enter", ALL), ("escape", NO)])
async def test_enter_confirms_a_letter_and_escape_overrules_it(key, decision):
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press("a", key)
        assert (ui.intents.decisions, ui.draft) == ([decision], "")


async def test_with_a_draft_it_takes_keys_after_tab_and_a_pause():
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.press("x", "tab", "y", "tab")
        await ui.pause_typing()
        await ui.press("y")
        assert (ui.intents.decisions, ui.draft) == ([YES], "xy")


async def test_escape_rejects_at_once_and_does_not_open_the_way_to_the_next():
    async with open_ui() as ui:
        await ui.start_turn()
        await ui.change(approval=command_approval())
        await ui.press("escape")
        await ui.change(approval=command_approval())
        await ui.press("y")
        assert (ui.intents.decisions, ui.intents.cancels, ui.draft) == ([NO], 0, "y")


@pytest.mark.parametrize("key", ["y", "enter", "a"])
async def test_a_doubled_key_does_not_answer_the_next_approval(key):
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press("y")
        await ui.change(approval=command_approval())
        await ui.press(key)
        assert ui.intents.decisions == [YES]


async def test_someone_who_is_only_answering_waits_just_for_the_next_to_be_seen():
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press("y")
        await ui.change(approval=command_approval())
        ui.now += 0.8
        await ui.shows("approve all")
        await ui.press("y")
        assert ui.intents.decisions == [YES, YES]


async def test_it_closes_when_the_approval_is_withdrawn():
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        assert "[DANGEROUS] run_command" in ui.text
        await ui.change(approval=None)
        assert "[DANGEROUS]" not in ui.text


async def test_a_long_command_is_whole_with_hidden_characters_spelled_out():
    async with open_ui(60) as ui:
        await ui.change(approval=command_approval("echo " + "§" * 200 + "\r\x1b[2K\u202e[/b]"))
        assert ui.text.count("§") == 200
        assert r"\r\x1b[2K\u202e[/b]" in ui.text.replace(" │\n│ ↪ ", "")


async def test_a_long_diff_scrolls_to_its_end():
    async with open_ui() as ui:
        await ui.change(approval=edit_approval("", "".join(f"row_{n}\n" for n in range(30))))
        assert "row_29" not in ui.text
        await ui.press("pagedown", "pagedown", "pagedown")
        assert "row_29" in ui.text


def three_hunks_in_two_files():
    middle = "same\n" * 30
    approval = edit_approval(f"a\n{middle}b\n", f"A\n{middle}B\n")
    other = FileChange("tax.py", Node("file", b"rate\n"), Node("file", b"RATE\n"))
    return replace(approval, changes=ChangeSet((*approval.changes, other)))


@pytest.mark.parametrize(
    ("keys", "rejected"),
    [
        ("down space y", [("cart.py", 1)]),
        ("down f enter", [("cart.py", 0), ("cart.py", 1)]),
        ("right space left space space y", [("tax.py", 0)]),
        ("space space y", []),
    ],
)
async def test_hunks_and_files_are_rejected_one_by_one(keys, rejected):
    async with open_ui(60) as ui:
        await ui.change(approval=three_hunks_in_two_files())
        await ui.pause_typing()
        await ui.press(*keys.split())
        assert (ui.intents.decisions, ui.draft) == ([Decision(True, rejected=frozenset(rejected))], "")


async def test_approving_with_everything_marked_is_a_rejection():
    async with open_ui() as ui:
        await ui.change(approval=three_hunks_in_two_files())
        await ui.pause_typing()
        await ui.press("f", "right", "f", "a")
        assert ui.intents.decisions == [NO]


@pytest.mark.parametrize(("keys", "rejected"), [(["r"], []), (["space", "r"], [("cart.py", 0)])])
async def test_a_reason_takes_every_key_and_paste_until_enter(keys, rejected):
    async with open_ui() as ui:
        await ui.change(approval=three_hunks_in_two_files())
        await ui.pause_typing()
        await ui.press(*keys, "enter")
        await ui.type("any ")
        await ui.paste("other way")
        await ui.press("enter")
        assert ui.intents.decisions == [Decision(bool(rejected), reason="any other way", rejected=frozenset(rejected))]
        assert (ui.draft, ui.intents.sent) == ("", [])


@pytest.mark.parametrize(("always", "decisions"), [("`npm test`", [Decision(True, always=True)]), ("", [])])
async def test_always_allow_is_a_key_only_where_it_is_offered(always, decisions):
    async with open_ui(60) as ui:
        await ui.change(approval=replace(command_approval(), always=always))
        await ui.pause_typing()
        assert ("+ always allow `npm test`" in ui.text) == bool(always)
        await ui.press("plus")
        assert ui.intents.decisions == decisions
