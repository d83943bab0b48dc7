import os
import sys
from pathlib import Path

import pytest
from support import guide, shop
from support.terminal import Terminal

TOUR = Path(__file__).parents[2] / "scripts" / "tour.py"
FIRST_TASK = Path(__file__).parents[2] / "docs" / "first-task.md"
EDIT, COMMIT = "Apply these changes? Edit", "Allow this call? Commit"


def take_tour(project, *questions):
    """Say yes to just these questions, and return the last screen, which has the receipt that the manual quotes."""
    with Terminal([sys.executable, TOUR], project, os.environ | {"TMPDIR": str(project)}, (110, 45)) as terminal:
        terminal.wait_for("scripted-tour [agent]")
        terminal.say("go")
        terminal.wait_for("I am a script")
        for question in questions:
            terminal.answer(question, "y")
        terminal.wait_for("with a real model.")
        (receipt,) = (line for line in FIRST_TASK.read_text().splitlines() if line.startswith("┃"))
        screen = terminal.wait_for(receipt)
        terminal.say("/exit")
        assert terminal.wait_for_exit() == 0
        assert "refused" not in terminal.screen
    assert not list(project.glob("pycoded-tour-*"))
    return screen


@pytest.mark.exhaustive
def test_with_no_sandbox_the_tour_asks_about_each_command_and_keeps_nothing(project):
    look, test, tidy = (f"$ {each}" for each in (guide.LOOK_COMMAND, shop.TEST_COMMAND, guide.FORMAT_COMMAND))
    assert "no sandbox" in take_tour(project, look, EDIT, tidy, test, COMMIT)


def test_in_the_sandbox_the_tour_asks_only_about_the_edit_the_formatters_changes_and_the_commit(project, sandboxed):
    assert "no sandbox" not in take_tour(project, EDIT, "Already on disk", COMMIT)
