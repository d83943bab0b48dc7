"""New errors in a review: on their lines, as they arrive."""

from types import SimpleNamespace

from msgspec.structs import replace
from support.screen import edit_approval, files_approval, open_ui

from pycoded.workspace.diagnostics.source import Finding
from pycoded.workspace.edit.selection import ChangePart


async def open_review(ui, approval):
    await ui.change(approval=replace(approval, errors=SimpleNamespace(found=())))
    await ui.pause_typing()


async def arrive(ui, *errors):
    ui.state.approval.errors.found = tuple(Finding(path, line, 0, text, "ruff", "F1") for path, line, text in errors)
    await ui.change()


def row_after(ui, text):
    rows = ui.text.splitlines()
    return next(rows[index + 1] for index, row in enumerate(rows) if text in row)


async def test_an_error_appears_under_its_new_line_and_goes_when_it_is_withdrawn():
    async with open_ui() as ui:
        await open_review(ui, edit_approval("keep\nold\nlast\n", "keep\nnew\nlast\n"))
        plain = ui.text
        await arrive(ui, ("cart.py", 2, "[red]bad\x1b[2J"), ("cart.py", 3, "worse"))
        assert "▲ [red]bad" in row_after(ui, "+ new") and "▲ worse (ruff F1)" in row_after(ui, " last")
        assert "2 new errors" in ui.text and ui.text.count("▲") == 2 and "\x1b" not in ui.text
        await arrive(ui)
        assert ui.text.count("▲") == 0 and ui.text.count("\n") == plain.count("\n")


async def test_errors_that_the_diff_has_no_line_for_are_listed_above_it():
    async with open_ui(100, 40) as ui:
        await open_review(ui, files_approval(2))
        await arrive(ui, ("src/part1.py", 15, "far"), *(("other.py", line, "broken") for line in range(1, 5)))
        assert "▲ src/part1.py:15: far (ruff F1)" in ui.text and "▲ other.py:1: broken" in ui.text
        assert "▲ and 3 more outside this diff" in ui.text and "src/part1.py  +3 −2 ▲ 1" in ui.text


async def test_their_arrival_leaves_the_cursor_the_marks_and_the_view_alone():
    async with open_ui() as ui:
        await open_review(ui, files_approval(6))
        await ui.press("right", "right", "space")
        view = row_after(ui, "hunk 5 of 12")
        await arrive(ui, *(("src/part0.py", 1, f"error {n}") for n in range(9)))
        assert row_after(ui, "hunk 5 of 12") == view
        await ui.press("home")
        assert "▲ and 7 more on this line" in ui.text
        await ui.press("enter")
        assert ui.intents.decisions[0].rejected == {ChangePart("src/part2.py", 0)}
