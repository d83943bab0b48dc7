"""Commands, their permissions and git, in both front ends."""

import sys

import pytest
from support.chat import ALL, NO
from support.headless import DONE, program
from support.processes import STUBBORN, assert_ends
from support.server import Call, Reply

from pycoded.config import UserConfig

COMPOUNDS = [
    *(f"cd . {joint} touch x" for joint in ("&&", ";", "\n", "||", "|", "&", "|&")),
    *("cd $(touch x)", "cd `touch x`", "cd <(touch x)", 'cd "${a:-$(touch x)}"', "cd . # \\\ntouch x"),
]
WRITES = ["cd . > x", "cd . >> x", "cd . &> x", "cd . 2> x", "cd . >| x", "cd . <> x", "cd . >&x"]


def command(text, **options):
    return "run_command", {"command": text, **options}


def test_held_pipes_and_waiting_programs_never_hang_a_turn(front_end, project, shell):
    shell("git init -q; touch a; git add a")
    waiting = ["sleep 300 & echo $! > pid", "cat", "read line", "cat /dev/tty", "git commit", f"{sys.executable} -i"]

    results = front_end.work([command(f"{text}\necho over") for text in waiting])

    assert ["over" in result for result in results] == [True] * len(waiting)
    assert_ends((project / "pid").read_text())


def test_a_timeout_ends_every_process_even_one_in_a_session_of_its_own(front_end, project):
    apart = "import subprocess as s; p = s.Popen(['sleep', '300'], start_new_session=True); print(p.pid); p.wait()"

    front_end.work([command(f'{{ {sys.executable} -Suc "{apart}" & {STUBBORN}; }} > pids', timeout=2)])

    pids = (project / "pids").read_text().split()
    assert len(pids) == 2
    for pid in pids:
        assert_ends(pid)


def test_huge_output_gives_a_short_result_that_says_how_to_get_more(front_end, project):
    (project / "many").write_text("hit\n" * 250_000)
    (project / "wide").write_text("漢" * 2_000_000)
    calls = [("grep", {"pattern": "hit"}), ("read_file", {"path": "wide"}), command("cat wide"), command("cat many")]

    hits, line, *outputs = results = front_end.work(calls)

    assert max(len(result.encode()) for result in results) < 50_000
    assert "offset" in hits
    assert "next_byte" in line or "start_byte" in line
    assert all("was cut" in output and "grep or read" in output for output in outputs)


def test_allowing_one_command_allows_nothing_joined_to_it(chat, server, project):
    chat.send("/permissions allow command cd")
    for text in ["cd .", *COMPOUNDS, *WRITES]:
        server.script(Reply(calls=[Call(*command(text))]), *[DONE] * (text == "cd ."))
        chat.say("go", *[NO] * (text != "cd ."))
    assert not (project / "x").exists()


def test_a_denied_command_runs_in_no_part_of_a_headless_command(run, server, project):
    UserConfig().add_permission(project, "deny", "command touch")
    server.script(program(f"for text in {COMPOUNDS!r}: tool('run_command', command=text)"), DONE)

    steps = run("--allow-shell", "--no-require-changes", "--json").steps

    assert ["error" in step for step in steps] == [True] * len(COMPOUNDS)
    assert not (project / "x").exists()


def test_without_allow_shell_no_rule_gives_a_run_commands(run, server, project):
    UserConfig().add_permission(project, "allow", "command touch")
    server.script(program("tool('run_command', command='touch x')"), DONE)

    [step] = run("--no-require-changes", "--json").steps

    assert "no tool named" in step["error"]
    assert not (project / "x").exists()


def test_no_spelling_of_a_destructive_git_command_runs_unasked(chat, run, server, project, shell):
    shell("git init -q; echo 1 > a; git add a; git commit -qm one; echo 2 > a")
    spellings = [
        *("git reset -q --hard HEAD", "git -C . reset --hard", "env git reset --hard", "sh -c 'git reset --hard'"),
        *("git checkout .", "git checkout HEAD -- a", "git restore a", "git switch -f main", "git reset --har"),
        *("git checkout-index -fa", "git read-tree --reset -u HEAD", "git rm -f a"),
    ]
    server.script(program(f"for text in {spellings!r}: tool('run_command', command=text)"), DONE)
    steps = run("--allow-shell", "--no-require-changes", "--json").steps
    assert [text for text, step in zip(spellings, steps, strict=True) if "error" not in step] == []

    server.script(Reply(calls=[Call(*command("true"))]), DONE)
    chat.say("go", ALL)
    for text in spellings:
        server.script(Reply(calls=[Call(*command(text))]))
        chat.say("go", NO)
        assert chat.asked[-1].warning == "This would discard uncommitted work in a."
    assert (project / "a").read_text() == "2\n"


@pytest.mark.parametrize("is_tool", [True, False])
def test_a_commit_follows_the_repositorys_hooks_and_identity(chat, run, server, project, shell, is_tool):
    shell("git init -q; mkdir hooks; git config core.hooksPath hooks; git config user.name Local; git add .")
    (project / "hooks/commit-msg").write_text('#!/bin/sh\necho "Checked: yes" >> "$1"\n')
    shell("chmod +x hooks/commit-msg; git add .")

    if is_tool:
        server.script(Reply(calls=[Call("git_commit", {"message": "One"})]), DONE)
        chat.say("commit", ALL)
    else:
        server.script(program("tool('run_command', command='git commit -m One')"), DONE)
        run("--allow-shell", "--no-require-changes")

    assert shell("git log --format='%an %B'").split() == ["Local", "One", "Checked:", "yes"]


def test_a_command_sends_no_credential_from_env_files_but_shows_their_names(front_end, server, project):
    (project / "api").mkdir()
    (project / ".env").write_bytes(
        b"\xef\xbb\xbfexport STRIPE_KEY='hush-0123456789abcdef' # live\r\nnot a setting\r\n"
        b"SITE=https://shop.example.invalid\r\nDB=postgres://me:hush-1123456789abcdef@db/shop\r\n"
    )
    (project / "api/.env").write_text('signing_secret="hush-2123456789abcdef\nhush-3123456789abcdef"')

    front_end.work([command("cat .env api/.env")])

    assert b"SITE=" in server.requests[-1].raw
    assert b"hush" not in server.requests[-1].raw


def test_a_token_in_the_environment_is_masked_in_the_users_own_command(open_chat, server, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "hush-0123456789abcdef")
    server.script(DONE)
    (chat := open_chat()).session.run_command("env")
    chat.wait(lambda: chat.calls and chat.state.activity is None)
    chat.say("go")
    assert b"GITHUB_TOKEN=[masked" in server.requests[0].raw
