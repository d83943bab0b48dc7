"""What "always allow" offers for a command with variables or a launcher before it, and what such a rule covers."""

import pytest
from support.chat import NO
from support.server import Call, Reply


@pytest.mark.parametrize(
    ("command", "rules"),
    {
        "npx tsc --noEmit": ["command npx tsc"],
        "CI=1 pytest -q": ["command CI=1 pytest"],
        "PYTHONPATH=src python -m pytest": ["command PYTHONPATH=src python -m pytest"],
        "timeout 60 pytest -q": ["command timeout 60 pytest"],
        "env CI=1 npm test": ["command env CI=1 npm test"],
        "uvx ruff check .": ["command uvx ruff check"],
        "pytest 2>&1 | tail -5": ["command pytest", "command tail"],
        "time make": ["exactly time make"],
        'CFLAGS="-O2 -g" make': ["exactly 'CFLAGS=-O2 -g' make"],
        "K='a|b' pytest": ["exactly K=a|b pytest"],
    }.items(),
)
def test_the_offered_rule_names_the_form_and_then_covers_it(judge, command, rules):
    assert list(map(str, judge(command).offer)) == rules
    judge.add("allow", *rules)
    assert judge(command).is_allowed


@pytest.mark.parametrize(
    "command",
    ["A=1 sudo ls", "timeout 5 sudo ls", "env A=1 sudo ls", "A=$B pytest", "A=.env pytest", "A=/etc pytest", "A=1"],
)
def test_nothing_is_offered_for_another_user_a_secret_or_an_unknown_value(judge, workspace, command):
    (workspace.root / ".env").write_text("A=1")
    assert not judge(command).offer


def test_with_no_sandbox_a_rule_covers_no_form_that_it_does_not_name(judge):
    judge.add("allow", "command pytest", "exactly make", "command A=1", "command CI=1 mypy", "command timeout 9 pytest")
    variables = ("LD_PRELOAD=a.so", "PATH=bin", "GIT_DIR=a", "NODE_OPTIONS=-r", "PYTEST_ADDOPTS=-p", "A=1")
    assert not judge.allowed(
        *(f"{variable} {command}" for variable in variables for command in ("pytest", "make", "CI=1 mypy")),
        *("timeout 60 pytest", "time make", "env pytest", "npx pytest", "A=1 rm a", "CI=2 mypy", "CI=1 B=2 mypy"),
        *("'CI=1' mypy", "CI=1; mypy", "CI=1 mypy > a", "CI=1 mypy /etc", "timeout 9 pytest --basetemp=src"),
    )


def test_a_deny_rule_holds_with_or_without_the_variable_in_it(judge):
    judge.add("deny", "command rm", "command ENV=live make")
    assert judge.not_denied("A=1 rm a", "ENV=live make deploy", "ENV=test make") == ["ENV=test make"]


def test_in_the_sandbox_a_rule_also_covers_its_command_when_timed(sandboxed, clean, chat, server):
    commands = ("timeout 60 git add a", "time git add b", "GIT_INDEX_FILE=other git add a")
    server.script(*(Reply(calls=[Call("run_command", {"command": each})]) for each in commands))
    chat.send("/permissions allow command git add")
    chat.say("stage", NO)
    assert [approval.always for approval in chat.asked] == ["GIT_INDEX_FILE=other git add …"]
