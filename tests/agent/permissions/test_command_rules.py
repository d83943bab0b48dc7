import os
import random
import shutil
import subprocess

import psutil
import pytest

from pycoded.agent.permissions.rules import Rule, resembles, starts_with, suggest
from pycoded.workspace.process import parser_process
from pycoded.workspace.syntax.parsing import parse
from pycoded.workspace.syntax.script import MAX_COMMAND_LENGTH, read_script

PIECES = [
    *("ok", "ok", "ok a", "tool sub", "tool", "sub", "bad", " ", " ", " ", " ", ";", "&&", "||", "|", "&", "\n", "#"),
    *("$(", ")", "(", "`", "'", '"', "\\", "\\\n", "<(", ">", ">f", "2>&1", ">/dev/null", ">&", "<", "<<E\n", "\nE\n"),
    *("X=1 ", "$X", "${X:-", "$", "{", "}", ",", "*", "\r", "\t", "=", "-", "!", "[", "]", "$(ok)", "$(bad)", "`bad`"),
]


def generated(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        yield chance.choice(["ok ", "ok", "tool ", "tool sub"]) + "".join(
            chance.choices(PIECES, k=chance.randint(1, 6))
        )


def test_bash_runs_only_allowed_programs_and_writes_nothing(tmp_path):
    stubs, folder, log = tmp_path / "stubs", tmp_path / "folder", tmp_path / "log"
    stubs.mkdir()
    folder.mkdir()
    for name in ("ok", "tool", "bad"):
        (stubs / name).write_text(f'#!/bin/sh\necho "{name} $1" | {{ read -r line; echo "$line"; }} >>\'{log}\'\n')
        (stubs / name).chmod(0o755)
    allowed = 0
    for command in generated(seed=7, count=3000):
        script = parse(command)
        if script.fits_rules and all(
            any(starts_with(each, prefix) for prefix in (["ok"], ["tool", "sub"], ["X=1", "ok"]))
            for each in script.forms
        ):
            allowed += 1
            log.write_text("")
            bash = [shutil.which("bash"), "-c", command]
            ended = subprocess.run(bash, cwd=folder, env={"PATH": str(stubs)}, input=b"", capture_output=True)
            assert all(line.startswith("ok") or line == "tool sub" for line in log.read_text().split("\n")[:-1]), (
                command
            )
            assert b"command not found" not in ended.stderr, command
            assert not list(folder.iterdir()), command
    assert allowed > 100


def test_bash_sets_just_the_variables_that_a_form_names(tmp_path):
    (tmp_path / "ok").write_text('#!/bin/sh\nprintf "%s\\0" "${X-unset}" "${Y-unset}" "$@"\n')
    (tmp_path / "ok").chmod(0o755)
    pieces = [*("X=", "X=1", "Y=a", " ", " ", " Y=", "'a b'", '"c"', "+", "=", "ok") * 4, *PIECES]
    chance, checked = random.Random(9), 0
    for _ in range(2500):
        command = chance.choice(["X=", "X", ""]) + "".join(chance.choices(pieces, k=chance.randint(1, 4))) + " ok"
        script = parse(command)
        is_one_call = script.fits_rules and len(script.forms) == 1 and not set(command) & set("<>")
        if is_one_call and script.written[0][0] == "ok" and None not in script.forms[0] and not script.is_plain:
            checked += 1
            values = dict(word.split("=", 1) for word in script.forms[0][: -len(script.written[0])])
            bash = [shutil.which("bash"), "-c", command]
            ended = subprocess.run(
                bash, cwd=tmp_path, env={"PATH": str(tmp_path)}, input="", capture_output=True, text=True
            )
            wanted = [values.get("X", "unset"), values.get("Y", "unset"), *script.written[0][1:]]
            assert ended.stdout.split("\0")[:-1] == wanted, command
    assert checked > 100


@pytest.mark.parametrize(
    "command",
    [
        "A=1; ok",
        "A=$B ok",
        "A=$(ok) ok",
        "A+=1 ok",
        "A[0]=1 ok",
        "A=(1) ok",
        "'A=b/c' ok",
        "A\\=b/c ok",
        "export A=1",
        "A=1",
    ],
)
def test_no_rule_fits_a_variable_that_is_not_simply_set_for_one_command(command):
    assert not parse(command).fits_rules


def test_bash_writes_nothing_for_a_script_that_is_said_to_write_no_files(tmp_path):
    scripts = {command: parse(command) for command in generated(seed=8, count=3000)}
    commands = [command for command, script in scripts.items() if not script.writes_files and not script.is_plain]
    for command in commands:
        bash = [shutil.which("bash"), "-c", command]
        subprocess.run(bash, cwd=tmp_path, env={"PATH": "/nonexistent"}, input=b"", capture_output=True)
        assert not list(tmp_path.iterdir()), command
    assert len(commands) > 20


@pytest.mark.parametrize(
    ("command", "writes"),
    {
        **dict.fromkeys(("for f in a b; do cat $f; done", "X=1 ls 2>&1 >/dev/null", "cat <$f", "cat <<E\na\nE"), False),
        **dict.fromkeys(("ls >a", "ls 2>>$f", "ls &>a", "ls >&a", "ls >|a", "cat <>a", "sh -c 'ls >a'", "$X"), True),
        **dict.fromkeys(("cat <<E >a\nb\nE", "echo $(ls >a)", "{ ls; } >a", "f() { ls; } >a", "X=$(>a)"), True),
    }.items(),
)
def test_a_script_tells_whether_its_redirections_write(command, writes):
    assert parse(command).writes_files == writes


@pytest.mark.parametrize(
    "command",
    [
        *("r''m -rf x", "\\rm -fr x", "/bin/rm -r -f x", "A=1 sudo -u me env B=2 timeout 5 rm x -rf", "a $(rm -rf x)"),
        *(
            "bash -lc 'a; rm -rf x'",
            "eval rm -rf x",
            "find . -exec rm -rf {} +",
            "ls | xargs rm -rf",
            "f() { rm -rf x; }",
        ),
    ],
)
def test_a_deny_rule_sees_through_quotes_paths_and_wrappers(command):
    assert any(resembles(words, ["rm", "-rf"]) for words in parse(command).commands)


@pytest.mark.parametrize(
    "command",
    ["$X a", "r? a", "{rm,a}", "echo a | sh", "r\\\nm a", "cat <<E\n`rm a`\nE", "a 'b", "a &&-2>&1", "a <<E\n($X=`rm`"],
)
def test_a_command_that_hides_what_it_runs_is_not_understood(command):
    assert not parse(command).is_understood


@pytest.mark.parametrize(
    ("command", "prefix"),
    {
        "npm test -- a": "npm test",
        "git status -s": "git status",
        "python -m pytest -q": "python -m pytest",
        "uv run pytest tests": "uv run pytest",
        "aws s3 ls s3://b": "aws s3 ls",
        "aws rds describe-db-instances": "aws rds describe-db-instances",
        "gh repo view me/shop": "gh repo view",
        "git stash list -p": "git stash list",
        "npm run test:unit -- a": "npm run test:unit",
        "npx tsc --noEmit": "npx tsc",
        "uvx ruff check .": "uvx ruff check",
        "CI=1 TZ='UTC' pytest -q": "CI=1 TZ=UTC pytest",
        "LD_PRELOAD=./a.so timeout 60 uv run pytest -q": "LD_PRELOAD=./a.so timeout 60 uv run pytest",
        "env CI=1 npm test -- a": "env CI=1 npm test",
        "time cargo build --release": "time cargo build",
        **dict.fromkeys(("time make", "npx -p a tsc", "timeout 60 pytest --basetemp=a", "A='*' pytest", "env A=1"), ""),
        **dict.fromkeys(("time A=b/pytest -q", "npx A=b/c pytest", "timeout $T pytest", "timeout 60", "time"), ""),
        **dict.fromkeys(("git branch", "git stash", "make test", "python manage.py check", "npm run db status"), ""),
        **dict.fromkeys(("aws --profile p s3 ls", "gh api user", "docker volume ls", "sort -o a b", "./x"), ""),
        **dict.fromkeys(
            ("bash a", "python3 -c a", "env -C / ls", "sudo ls", "xargs ls", "git -C a log", "uv run python"), ""
        ),
    }.items(),
)
def test_the_suggested_prefix_names_one_job(command, prefix):
    assert " ".join(suggest(parse(command).forms[0]) or ()) == prefix


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 20_000,
        "(" * 999 + "a" + ")" * 999,
        "cat <<E " * 999,
        "env " * 9999,
        "\0",
        "\ud800",
        "a" * (MAX_COMMAND_LENGTH + 1),
    ],
    ids=range(7),
)
def test_monstrous_commands_are_doubted_and_harm_nothing(command):
    assert not read_script(command).is_understood


def parsers():
    living = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in living if "workspace.syntax" in " ".join(each.cmdline())]


def kill_parsers():
    for each in parsers():
        each.kill()
        os.waitid(os.P_PID, each.pid, os.WEXITED | os.WNOWAIT)


def test_odd_commands_share_one_parser_which_is_replaced_if_it_dies():
    assert read_script("ls é").written == [["ls", "é"]]
    (first,) = parsers()
    assert read_script("ls " + "a" * 400).written == [["ls", "a" * 400]]
    assert parsers() == [first]
    kill_parsers()
    assert read_script("sh -c 'cat <''<E'").written == [["sh", "-c", "cat <<E"]]
    assert len(parsers()) == 1


def test_a_parser_that_is_not_asked_ends_and_loses_no_question(monkeypatch):
    monkeypatch.setattr(parser_process, "LINGER_SECONDS", 0)
    for _ in range(3):  # each is asked while the last one's parser is leaving
        assert read_script("ls é").written == [["ls", "é"]]
    for each in parsers():
        assert os.waitid(os.P_PID, each.pid, os.WEXITED | os.WNOWAIT).si_status == 0
    assert read_script("ls é").is_understood
    kill_parsers()


def test_a_simple_line_needs_no_process():
    kill_parsers()
    assert read_script("cd a && sh -c 'pytest -q' 2>&1 | tail").commands[-1] == ["pytest", "-q"]
    assert read_script("cat $A `pwd` <b\nls").written == [["cat", None, None], ["pwd"], ["ls"]]
    assert not read_script("eval -u " * 50).is_understood
    assert not parsers()
    assert read_script("ls é").is_understood  # and the dead one is reaped


@pytest.mark.parametrize("entry", ["command git commit -m ''", "command echo 'a\tb'", "exactly 'CFLAGS=-O2 -g' make"])
def test_a_rule_is_saved_as_it_was_given(entry):
    assert str(Rule.parse("allow", entry)) == entry
