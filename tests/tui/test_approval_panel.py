from pathlib import Path

import pytest
from msgspec.structs import replace
from support.screen import after_approval, command_approval, edit_approval, grant_approval, open_ui

from pycoded.agent.events import Status
from pycoded.agent.permissions.approval import Decision, RuntimeMode
from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import State
from pycoded.models.model import Model
from pycoded.tools.tool import Risk
from pycoded.tui.panels.bars import TitleBar
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node

YES, NO, ALL = Decision(True), Decision(False), Decision(True, approve_all=True)
AUTO = Decision(True, starts_auto=True)


@pytest.mark.parametrize(("key", "decision"), [("Y", YES), ("enter", YES), ("n", NO), ("A", ALL)])
async def test_after_a_pause_a_key_answers(key, decision):
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press(key)
        assert (ui.intents.decisions, ui.draft) == ([decision], "")
        assert "Run this command?" not in ui.text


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


async def after_one_answer(ui):
    await ui.start_turn()
    await ui.change(approval=command_approval())
    await ui.pause_typing()
    await ui.press("y")


@pytest.mark.parametrize(
    ("keys", "decision"), [(["y"], YES), (["n"], NO), (["enter"], YES), (["y", "enter"], YES), (["a"], ALL)]
)
async def test_answers_that_follow_each_other_briskly_all_count(keys, decision):
    async with open_ui() as ui:
        await after_one_answer(ui)
        await ui.change(approval=command_approval())
        ui.now += 0.4  # with the pause after the first letter, 0.7 s from key to key
        await ui.press(*keys)
        assert (ui.intents.decisions, ui.draft) == ([YES, decision], "")


@pytest.mark.parametrize(("keys", "draft"), [("y y y", "yyy"), ("enter enter enter", ""), ("n o w", "now")])
async def test_a_held_key_or_a_word_right_after_an_answer_answers_nothing(keys, draft):
    async with open_ui() as ui:
        await after_one_answer(ui)
        await ui.change(approval=command_approval())
        ui.now += 0.4
        await ui.press(*keys.split())
        assert (ui.intents.decisions, ui.draft) == ([YES], draft)


@pytest.mark.parametrize("is_open", [True, False], ids=["doubled", "before it opened"])
async def test_an_answer_that_comes_too_soon_neither_counts_nor_locks_the_panel(is_open):
    async with open_ui() as ui:
        await after_one_answer(ui)
        await ui.change(approval=command_approval() if is_open else None)
        await ui.press("y")
        await ui.change(approval=ui.state.approval or command_approval())
        await ui.pause_typing()
        assert (ui.intents.decisions, ui.draft) == ([YES], "")


async def test_a_word_that_an_approval_interrupts_keeps_its_first_letter():
    async with open_ui() as ui:
        await after_one_answer(ui)
        await ui.press("y")
        ui.state.approval = command_approval()
        ui.app.chat.sync()
        await ui.type("es")
        assert (ui.intents.decisions, ui.draft) == ([YES], "yes")


async def test_it_closes_when_the_approval_is_withdrawn():
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        assert "Run this command?" in ui.text and "run_command" not in ui.text
        await ui.change(approval=None)
        assert "Run this command?" not in ui.text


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


@pytest.mark.parametrize(
    ("approval", "mode", "keys"),
    [
        (edit_approval("a", "b"), "agent", "am"),
        (after_approval(), "agent", "am"),
        (command_approval(), "auto", "a"),
        (edit_approval("a", "b"), "plan", ""),
        (replace(edit_approval("a", "b"), warning=".env may hold secrets."), "agent", ""),
        (command_approval(warning="It loses work."), "agent", ""),
        (grant_approval(), "agent", ""),
    ],
)
@pytest.mark.parametrize(("key", "hint", "decision"), [("a", "a approve all", ALL), ("m", "m auto mode", AUTO)])
async def test_a_key_that_spares_later_questions_works_only_where_it_would(approval, mode, keys, key, hint, decision):
    async with open_ui(60) as ui:
        await ui.change(approval=approval, status=replace(ui.state.status, mode=RuntimeMode(mode)))
        await ui.pause_typing()
        assert (hint in ui.text) == (key in keys)
        await ui.press(key)
        assert (ui.intents.decisions, ui.draft) == (([decision], "") if key in keys else ([], key))


async def test_a_message_that_starts_with_m_does_not_start_auto_mode():
    async with open_ui() as ui:
        await ui.change(approval=edit_approval("a", "b"))
        await ui.pause_typing()
        await ui.type("make it")
        assert (ui.intents.decisions, ui.draft) == ([], "make it")


@pytest.mark.parametrize("command", ["ruff format .", "ruff format .\n" + "make\n" * 50])
async def test_a_review_of_what_is_on_disk_says_so_and_shows_the_command_above_the_diff(command):
    async with open_ui(60) as ui:
        await ui.change(approval=after_approval(command))
        await ui.pause_typing()
        wanted = ("Already on disk", "$ ruff format .", "total = 1", "y/Enter keep  n/Esc put back")
        places = [ui.text.index(text) for text in wanted]
        assert places == sorted(places)


async def test_stopping_a_turn_twice_does_not_put_files_back():
    async with open_ui() as ui:
        await ui.start_turn()
        await ui.press("escape")
        await ui.change(approval=after_approval())
        await ui.press("escape")
        assert (ui.intents.decisions, ui.intents.cancels) == ([], 1)
        await ui.pause_typing()
        await ui.press("escape")
        assert ui.intents.decisions == [NO]


@pytest.mark.parametrize(
    ("key", "decisions"), [("y", [YES]), ("escape", [NO]), ("plus", [Decision(True, always=True)]), ("r", [])]
)
async def test_a_grant_is_allowed_or_refused_and_the_turn_goes_on(key, decisions):
    async with open_ui() as ui:
        await ui.start_turn()
        await ui.change(approval=grant_approval())
        await ui.pause_typing()
        assert "wants to reach example.test" in ui.text
        assert "y/Enter allow  n/Esc refuse  + always allow example.test" in ui.text
        await ui.press(key)
        assert (ui.intents.decisions, ui.intents.cancels) == (decisions, 0)
        assert "Type your reason" not in ui.text


async def test_a_long_grant_scrolls_and_keeps_its_keys_in_view():
    async with open_ui() as ui:
        await ui.change(approval=grant_approval("".join(f"file_{n}\n" for n in range(40))))
        await ui.pause_typing()
        assert "file_0" in ui.text and "Type a request" in ui.text
        await ui.press("end")
        assert "file_39" in ui.text


async def test_a_jobs_question_takes_nothing_from_a_message_that_is_being_typed():
    async with open_ui() as ui:
        await ui.type("tr")
        await ui.change(approval=grant_approval())
        await ui.type("y")
        ui.now += 60
        await ui.press("enter", "enter")
        assert (ui.intents.decisions, ui.intents.sent) == ([], ["try"])
        await ui.pause_typing()


async def test_a_grant_right_after_an_answer_waits_the_whole_pause():
    async with open_ui() as ui:
        await ui.change(approval=command_approval())
        await ui.pause_typing()
        await ui.press("y")
        await ui.change(approval=grant_approval())
        ui.now += 0.8
        ui.app.chat.review._show()
        await ui.press("enter")
        assert ui.intents.decisions == [YES]


async def test_the_key_that_closes_a_dialog_cannot_also_answer_the_question_behind_it():
    async with open_ui() as ui:
        await ui.change(dialog=Dialog("Pick", "Which?", [Choice("one", lambda: None)]))
        await ui.change(approval=grant_approval())
        ui.now += 60
        assert "Next question" in ui.text
        await ui.press("enter", "enter")
        assert (ui.state.dialog, ui.intents.decisions) == (None, [])
        await ui.pause_typing()


async def test_the_models_reason_is_marked_on_every_row_and_follows_the_facts():
    arguments = {"reason": "It needs [b]the registry " * 3 + "\n$ ls\x1b[2K", "command": "npm publish", "outside": True}
    async with open_ui(60) as ui:
        await ui.change(approval=replace(command_approval(), arguments=arguments))
        rows = [row.strip("│ ") for row in ui.text.splitlines()]
        start = rows.index("$ npm publish")
        assert rows[start + 1 : start + 6] == [
            "outside: true",
            "The model's reason:",
            "> It needs [b]the registry It needs [b]the registry It",
            "> needs [b]the registry",
            r"> $ ls\x1b[2K",
        ]


@pytest.mark.parametrize(("risk", "colour"), [(Risk.CONFIRM, "yellow"), (Risk.DANGEROUS, "red")])
async def test_red_follows_the_risk_and_is_also_said_in_words(risk, colour):
    async with open_ui() as ui:
        await ui.change(approval=replace(command_approval(), risk=risk))
        await ui.pause_typing()
        top = ui.app.chat.review.panel.draw(80)[0]
        assert {each.style.color.name for each in top if each.style.color} == {colour}
        assert ("undo may not cover it" in top.text) == (colour == "red")
        assert ("command? · risky" in ui.app.chat.review.panel.draw(44)[0].text) == (colour == "red")


@pytest.mark.parametrize("mode", RuntimeMode)
@pytest.mark.parametrize("width", [120, 80, 40, 24])
def test_the_header_keeps_the_mode_and_the_lack_of_a_sandbox_in_view(mode, width):
    for sandbox in (None, "", "namespaces"):
        status = Status(Model.parse(f"openrouter/vendor/{'long' * 20}"), mode=mode, effort="high", sandbox=sandbox)
        (row,) = TitleBar(State(status), Path("/srv", "deep" * 20)).draw(width)
        assert f"[{mode}]" in row.text and row.cell_length == width
        assert ("no sandbox" in row.text) == (sandbox == "")
        status = Status(status.model, mode=mode, approve_all=True, sandbox=sandbox)
        (row,) = TitleBar(State(status), Path("/srv")).draw(max(width, 40))
        assert "APPROVE ALL" in row.text and ("no sandbox" in row.text) == (sandbox == "")
