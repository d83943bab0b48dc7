from threading import Event

import pytest

from pycoded.agent.permissions.command_lines import judge_command
from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.errors import ToolError
from pycoded.settings.config import UserConfig


class Judge:
    def __init__(self, workspace):
        self.workspace = workspace
        self.rules = Rules(UserConfig(), workspace.root)

    def add(self, effect, *entries):
        for entry in entries:
            self.rules.add(Rule.parse(effect, entry))

    def __call__(self, text):
        return judge_command(self.rules, text, self.workspace, Event(), asks=True)

    def allowed(self, *texts):
        return [text for text in texts if self(text).is_allowed]

    def warned(self, *texts):
        return [text for text in texts if self(text).warning]

    def not_denied(self, *texts):
        found = []
        for text in texts:
            try:
                self(text)
                found.append(text)
            except ToolError as error:
                assert "forbids" in str(error)
        return found


@pytest.fixture
def judge(workspace):
    return Judge(workspace)


@pytest.fixture
def clean(shell):
    shell("git init -q; echo 1 | tee a b; git add .; git commit -qm one; git branch other")


@pytest.fixture
def dirty(clean, shell):
    shell("echo 2 > a; echo new > new")
