"""No key is lost or held up while a dialog waits, or while a lexer loads."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from support.screen import edit_approval, files_approval, open_ui

from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import CallEntry, ReplyEntry
from pycoded.daemon_threads import start_daemon
from pycoded.tui.render import diff, highlight, loading


def waiting(text="Loading…"):
    return Dialog("Listing models", text, is_waiting=True)


@asynccontextmanager
async def open_wait():
    async with open_ui() as ui:
        ui.chosen = []
        choices = [Choice(name, lambda name=name: ui.chosen.append(name)) for name in ("haiku", "opus 4", "opus 5")]
        ui.models = Dialog("Models ({count})", choices=choices, field="filter")
        await ui.change(dialog=waiting())
        yield ui


async def test_what_is_typed_during_a_wait_is_echoed_and_then_filters_the_list():
    async with open_wait() as ui:
        await ui.type("opx")
        await ui.press("backspace")
        await ui.change(dialog=waiting("Still loading…"))
        await ui.paste("us")
        assert "❯ opus" in ui.text
        await ui.change(dialog=ui.models)
        assert "Filter: opus" in ui.text and "Models (2)" in ui.text
        assert (ui.chosen, ui.draft) == ([], "")


async def test_enter_during_a_wait_chooses_from_the_list_and_later_keys_reach_the_prompt():
    async with open_wait() as ui:
        await ui.press("o", "p", "down", "enter", "h", "i")
        await ui.change(dialog=ui.models)
        assert (ui.chosen, ui.draft) == (["opus 5"], "hi")


async def test_backspace_takes_back_an_enter_that_was_typed_ahead():
    async with open_wait() as ui:
        await ui.press("o", "p", "enter", "backspace")
        await ui.change(dialog=ui.models)
        assert ui.chosen == [] and "Filter: op" in ui.text


async def test_a_key_that_comes_before_the_list_is_drawn_stays_behind_those_typed_earlier():
    async with open_wait() as ui:
        await ui.type("ha")
        ui.state.dialog = ui.models
        await ui.type("i")
        assert "Filter: hai" in ui.text


@pytest.mark.parametrize("ending", ["no list", "escape", "question"])
async def test_with_no_list_to_follow_the_text_goes_to_the_prompt_unsent(ending):
    async with open_wait() as ui:
        await ui.press("o", "p", "enter")
        if ending == "escape":
            await ui.press("escape")
        else:
            question = Dialog("Allow?", choices=ui.models.choices, is_unasked=True)
            await ui.change(dialog=question if ending == "question" else None)
        assert (ui.draft.strip(), ui.intents.sent, ui.chosen) == ("op", [], [])
        assert "Not sent yet" in ui.text


def test_a_model_is_chosen_with_no_pause_after_the_command(launch, server):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"))
    terminal.type("/model\rmock")
    terminal.wait_for("Filter: mock")


def test_ctrl_l_takes_stray_output_off_the_screen(launch, server):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"))
    terminal.type("draft")
    terminal.wait_for(lambda screen: "[agent]" in screen and "❯ draft" in screen)
    with open(terminal.device, "w") as device:
        device.write("\x1b[5;3Hstray words")
    terminal.wait_for("stray words")
    terminal.press("ctrl+l")
    terminal.wait_for(lambda screen: "stray" not in screen and "[agent]" in screen and "❯ draft" in screen)


@pytest.fixture
def may_load(monkeypatch):
    """Every lexer is yet to load, and does so once this is set."""
    allowed, load = threading.Event(), highlight._lexer.__wrapped__
    monkeypatch.setattr(loading, "start_daemon", lambda work: start_daemon(lambda: allowed.wait(20) and work()))
    monkeypatch.setattr(highlight, "_lexer", loading.slow_to_load(load))
    yield allowed
    allowed.set()


async def test_keys_are_echoed_while_a_lexer_loads_and_the_code_comes_only_with_its_colours(may_load):
    async with open_ui() as ui:
        await ui.change(ReplyEntry(["Before."]))
        await ui.change(ReplyEntry(["```go\nfunc main() {}\n```"]))
        await ui.type("typed")
        assert "❯ typed" in ui.text and "Before." in ui.text and "main" not in ui.text
        may_load.set()
        await ui.shows("func main")
        assert "func" in [span.text for row in ui.app.chat.transcript.strips for span in row]


async def test_a_review_appears_once_its_lexer_has_loaded(may_load):
    async with open_ui() as ui:
        await ui.change(approval=edit_approval("a = 1\n", "a = 2\n"))
        await ui.type("typed")
        assert "❯ typed" in ui.text and "a = 2" not in ui.text
        may_load.set()
        await ui.shows("a = 2")


async def test_a_review_takes_no_answer_until_it_has_been_on_the_screen(may_load):
    async with open_ui() as ui:
        await ui.change(approval=edit_approval("a = 1\n", "a = 2\n"))
        ui.now += 2
        await ui.press("enter")
        assert "a = 2" not in ui.text and ui.state.approval
        may_load.set()
        await ui.shows("a = 2")
        await ui.press("enter")
        assert ui.state.approval
        await ui.pause_typing()
        await ui.press("enter")
        assert not ui.state.approval


async def test_pages_turned_while_a_lexer_loads_all_count(may_load):
    async with open_ui() as ui:
        code, prose = ("".join(f"{word}{n}\n" for n in range(count)) for word, count in (("x", 200), ("- y", 25)))
        await ui.change(ReplyEntry([f"```go\n{code}```\n{prose}"]))
        await ui.press(*["pageup"] * 3)
        may_load.set()
        await ui.shows("│ x")
        while_loading = ui.text
        await ui.press(*["pagedown"] * 4, *["pageup"] * 3)
        assert ui.text == while_loading


async def test_a_click_or_a_resize_does_no_harm_while_the_rows_of_a_longer_conversation_still_show(may_load):
    async with open_ui() as ui:
        await ui.change(*(ReplyEntry([f"one {n}\ntwo\nthree\nfour"]) for n in range(30)))
        await ui.press("pageup")
        with ui.state.edit(0):
            ui.state.entries[:] = [ReplyEntry(["```go\nfunc main() {}\n```"])]
        await ui.settle()
        assert "three" in ui.text
        for y in (3, 4):
            await ui.pilot.click(offset=(5, y))
        await ui.pilot.resize_terminal(70, 24)
        may_load.set()
        await ui.shows("func main")


@pytest.mark.parametrize("place", ["review", "dialog", "transcript"])
async def test_keys_are_echoed_while_a_diff_of_many_files_is_measured(monkeypatch, place):
    may_measure, measure = threading.Event(), diff.DiffRows

    def when_allowed(changes, *arguments):
        assert not changes or may_measure.wait(20)
        return measure(changes, *arguments)

    monkeypatch.setattr(loading, "start_daemon", start_daemon)
    monkeypatch.setattr(diff, "DiffRows", when_allowed)
    approval = files_approval(diff.FILES_AT_ONCE + 1)
    async with open_ui() as ui:
        if place == "review":
            await ui.change(approval=approval)
        elif place == "dialog":
            await ui.change(dialog=Dialog("Undo?", changes=approval.changes, gives_way=True))
        else:
            await ui.change(CallEntry("edit_file", {}, "done", changes=approval.changes))
            await ui.press("ctrl+o")
        await ui.type("typed")
        assert "❯ typed" in ui.text and "same" not in ui.text
        may_measure.set()
        await ui.shows("same")


async def test_a_timer_fires_though_its_time_is_up_before_it_has_begun():
    """As when another thread holds the interpreter. A resize and the end of a question's pause wait on one."""
    async with open_ui() as ui:
        for owner in (ui.app, ui.app.chat.dialog):
            fired = asyncio.Event()
            owner.set_timer(1e-9, fired.set)
            await asyncio.wait_for(fired.wait(), 20)


async def test_enter_chooses_nothing_in_a_dialog_whose_diff_is_not_drawn_yet(may_load):
    async with open_ui() as ui:
        chosen, changes = [], edit_approval("a = 1\n", "a = 2\n").changes
        await ui.change(dialog=Dialog("Undo?", choices=[Choice("Undo", lambda: chosen.append(1))], changes=changes))
        await ui.press("enter")
        assert not chosen and "Undo?" not in ui.text
        may_load.set()
        await ui.shows("a = 2")
        await ui.press("enter")
        assert chosen
