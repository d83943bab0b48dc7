import os
import sys
from pathlib import Path

from support import shop
from support.terminal import Terminal

TOUR = Path(__file__).parents[2] / "scripts" / "tour.py"


def test_the_tour_says_it_is_scripted_runs_to_its_end_and_keeps_nothing(project):
    with Terminal([sys.executable, TOUR], project, os.environ | {"TMPDIR": str(project)}, (110, 45)) as terminal:
        terminal.wait_for("scripted-tour [agent]")
        terminal.say("go")
        terminal.answer("Apply these changes? edit_file", "y")
        terminal.answer(f"$ {shop.TEST_COMMAND}", "y")
        terminal.answer("Allow this call? git_commit", "y")
        terminal.wait_for("with a real model.")
        terminal.say("/exit")
        assert terminal.wait_for_exit() == 0
        assert "refused" not in terminal.screen
    assert not list(project.glob("pycoded-tour-*"))
