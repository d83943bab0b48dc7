"""After a turn, pycoded says what stands and what was checked on those very files."""

import os
import subprocess

import pytest
from support import warm
from support.chat import NO, YES
from support.headless import DONE, program
from support.installed import COMMAND
from support.reviews import LINES, Turns, because, command, not_
from support.server import Call, Failure, Reply

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.app.state import ReceiptEntry, ReplyEntry, UserEntry
from pycoded.tui.render.receipt import ReceiptBlock
from pycoded.tui.render.rows import text_of

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
CHECK = "#!/bin/sh\n[ -f conftest.sh ] && . ./conftest.sh\n! grep -qs bug a.py\n"
PASSED = "pytest passed on these files"


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch, make, home):
    """A `pytest`, a `mypy` and a `ruff` that fail while a.py holds a bug. They run conftest.sh first."""
    folder = tmp_path / "project/.venv/bin"
    folder.mkdir(parents=True)
    for name in ("pytest", "mypy", "ruff"):
        (folder / name).write_text(CHECK)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    make({"a.py": LINES})


def write(path, content="new\n"):
    return "write_file", {"path": path, "content": content}


def edit(old, new, path="a.py"):
    return "edit_file", {"path": path, "old_text": old, "new_text": new}


def sh(text, **options):
    return "run_command", {"command": text, **options}


READ = "read_file", {"path": "a.py"}


def receipts(chat):
    return [entry.receipt.text for entry in chat.state.entries if isinstance(entry, ReceiptEntry)]


def work(chat, server, *steps, is_reminded=False):
    """A turn in which all is approved. A step is a call, or what the user does before the next reply."""

    def reply_after(acts, reply):
        return lambda request: ([act() for act in acts], reply)[1]

    replies, acts = [], []
    for step in steps:
        if callable(step):
            acts.append(step)
        else:
            replies, acts = [*replies, reply_after(acts, Reply(calls=[Call(*step)]))], []
    server.script(*replies, reply_after(acts, Reply("Done.")), *[Reply("No need.")] * is_reminded)
    chat.send("go")
    while chat.wait(lambda: chat.state.activity is None or chat._is_asking()) or chat.state.activity:
        chat.session.decide(chat.next_approval(), YES)


@pytest.fixture
def turn(chat, server):
    def turn(*steps, **options):
        work(chat, server, *steps, **options)
        return receipts(chat)[-1]

    return turn


def choose(chat, typed, *labels):
    chat.say(typed)
    for label in labels:
        next(each for each in chat.state.dialog.choices if label in each.label).choose()
        chat.finish()


def resumed(chat, open_chat):
    """The conversation in another run of pycoded."""
    chat.session.close()
    chat.session.agent.conversation.close()
    again = open_chat()
    again.say(f"/resume {chat.session.agent.conversation.id}")
    return again


def test_a_turn_that_changes_and_checks_nothing_gets_no_receipt(chat, server):
    work(chat, server, READ, sh("ls"), sh("pytest --version"))
    assert receipts(chat) == []


def test_a_change_with_no_check_says_so(turn):
    assert turn(READ, edit("line 3\n", "3\nthree\n"), write("b.py")) == "2 files changed +3 −1 · no checks were run"


def test_a_check_after_the_last_change_passed_on_these_files(turn):
    assert turn(write("b.py"), sh("pytest tests/a.py -q")) == (
        "1 file changed +1 −0 · pytest tests/a.py -q passed on these files"
    )


@pytest.mark.parametrize("line", ["pytest", "pytest | tail -1", "pytest || true", "pytest; echo done"])
def test_a_failed_check_is_failed_however_its_line_ends(turn, make, line):
    make({"a.py": "bug"})
    assert turn(sh(line)) == "No files changed · pytest failed (exit 1)"


@pytest.mark.parametrize("change", [write("b.py"), sh("echo >> a.py"), sh("rm a.py"), sh("chmod +x a.py")])
def test_a_change_after_the_check_is_counted_against_it(turn, change):
    assert turn(sh("pytest"), change, is_reminded=True).endswith("pytest passed, but 1 file changed since")


def test_so_is_one_that_the_user_made(turn, make):
    said = turn(write("b.py"), sh("pytest"), lambda: make({"a.py": "mine", "c/d.py": ""}))
    assert said == "1 file changed +1 −0 · pytest passed, but 2 files changed since"


WRITING_JOB = sh("until [ -f .venv/go ]; do sleep 0.01; done; echo >> a.py; sleep 60", background=True)


def let_job_write(project):
    (project / ".venv/go").touch()
    subprocess.run("until [ $(wc -l < a.py) = 21 ]; do sleep 0.01; done", shell=True, cwd=project, timeout=30)


def test_so_is_one_that_a_job_made(turn, project):
    said = turn(WRITING_JOB, sh("pytest"), lambda: let_job_write(project))
    assert said == "1 file changed while a job ran · pytest passed, but 1 file changed since"


def test_what_changed_under_a_job_is_counted_apart(turn, project):
    said = turn(WRITING_JOB, write("b.py"), lambda: let_job_write(project))
    assert said == "1 file changed +1 −0, and 1 more while a job ran · no checks were run"


def test_a_change_that_was_taken_back_leaves_the_check_standing(turn):
    assert turn(READ, sh("pytest"), edit("line 3\n", "x\n"), edit("x\n", "line 3\n")) == f"No files changed · {PASSED}"


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("pytest && echo x > b.py", "passed, but 1 file changed since"),
        ("echo x > b.py && pytest", "passed, but 1 file changed in the same command"),
        ("mv a.py b.py && pytest && mv b.py a.py", "passed, but perhaps not on these files"),
        ("pytest > log; tail log", "passed, but 1 file changed in the same command"),
        ("pytest > .venv/log; tail .venv/log", "passed on these files"),
        ("mkdir -p out && pytest", "passed on these files"),
    ],
)
def test_writes_in_the_checks_own_line_are_not_taken_for_seen(turn, line, verdict):
    assert turn(sh(line), is_reminded="since" in verdict).endswith(f"pytest {verdict}")


def test_a_check_that_changes_source_did_not_pass_on_it(turn, make):
    make({"conftest.sh": "echo >> a.py"})
    assert turn(sh("pytest")) == "1 file changed +1 −0 · pytest passed, but 1 file changed in the same command"


def test_caches_logs_and_a_commit_do_not_count_against_a_check(turn, make, git):
    leavings = "mkdir -p __pycache__ .hypothesis/x; date > __pycache__/a.pyc; date > .hypothesis/x/y; date >> run.log"
    make({"conftest.sh": leavings, ".gitignore": "*.log\n.venv\n"})
    said = turn(write("b.py"), sh("pytest"), sh("git add b.py && git commit -qm b"))
    assert said == f"1 file changed +1 −0 · {PASSED}"


@pytest.mark.parametrize("path", ["local.py", "node_modules/x/index.js"])
def test_an_ignored_file_counts_once_a_file_tool_writes_it(turn, make, git, path):
    make({".gitignore": "local.py\nnode_modules\n.venv\n"})
    said = turn(sh("pytest"), write(path), is_reminded=True)
    assert said == "1 file changed +1 −0 · pytest passed, but 1 file changed since"
    assert turn(write(path, "newer\n"), sh("pytest")) == f"1 file changed +1 −1 · {PASSED}"
    said = turn(write(path), sh(f"pytest; echo x >> {path}"), is_reminded=True)
    assert said.endswith("pytest passed, but 1 file changed since")


def test_source_beyond_a_checkpoints_reach_leaves_it_open(turn, make, monkeypatch):
    monkeypatch.setattr("pycoded.workspace.history.recording.walk.MAX_ENTRIES", 1)
    make({"deep/b.py": ""})
    assert turn(sh("pytest")).endswith("pytest passed, but perhaps not on these files")


def test_a_check_that_did_not_end_has_no_result(turn, make):
    make({"conftest.sh": "sleep 60"})
    assert turn(sh("pytest", timeout=1)).endswith("pytest gave no known result (it timed out)")


def test_a_check_in_a_job_has_no_result(turn):
    assert turn(sh("pytest", background=True)).endswith("pytest gave no known result (it was in the background)")


def test_checks_that_ended_alike_share_a_clause_and_a_failure_comes_first(turn, make):
    make({"conftest.sh": '[ "$1" != check ] || exit 2'})
    assert turn(sh("mypy"), sh("pytest"), sh("ruff check")) == (
        "No files changed · ruff check failed (exit 2) · mypy and pytest passed on these files"
    )


def test_a_failure_on_older_files_gives_way_only_to_a_run_that_covers_it(turn, make):
    make({"a.py": "bug\n"})
    assert turn(READ, sh("pytest -x t.py"), edit("bug", "ok"), sh("pytest")) == f"1 file changed +1 −1 · {PASSED}"
    assert turn(edit("ok", "bug"), sh("pytest"), edit("bug", "fine"), sh("pytest t.py")).endswith(
        "pytest failed (exit 1), but 1 file changed since · pytest t.py passed on these files"
    )


def test_many_checks_are_counted_and_hide_no_failure(turn, make):
    make({"conftest.sh": '[ "$1" != t8 ] || exit 1'})
    said = turn(sh("; ".join(f"pytest t{number}" for number in range(9))))
    assert "pytest t8 failed" in said and said.endswith("3 more checks")


def test_the_users_own_lines_are_not_counted(turn, project):
    def add_mine():
        (project / "a.py").write_text((project / "a.py").read_text() + "mine\n")

    assert turn(sh("sed -i 1d a.py"), add_mine, sh("sed -i 1d a.py")).startswith("1 file changed +0 −2")


def test_a_moved_file_is_one_file_and_counts_only_for_its_edits(turn, chat):
    assert turn(sh("mv a.py b.py; echo x >> b.py")).startswith("1 file changed +1 −0")
    choose(chat, "/rewind", "go", "Files only", "Undo")
    assert receipts(chat) == ["No files changed · no checks were run"]


def test_lines_are_not_counted_past_the_limit(turn):
    assert turn(sh("head -c 17000000 /dev/zero | tr '\\0' '\\n' > big.txt")) == "1 file changed · no checks were run"


def test_a_rejected_edit_gets_no_receipt(chat, server):
    Turns(chat, server)([Call(*write("b.py"))], NO, ends=True)
    assert receipts(chat) == []


def test_a_partial_rejection_after_the_check_is_a_change_since(sandboxed, chat, server):
    Turns(chat, server)([command("sed -i '1d;$d' a.py"), command("pytest")], not_(("a.py", 1), reason="Keep the end"))
    assert receipts(chat) == ["1 file changed +0 −1 · pytest passed, but 1 file changed since"]


def test_a_rejection_that_brings_back_the_checked_files_leaves_the_check_standing(sandboxed, chat, server):
    Turns(chat, server)([command("pytest"), command("sed -i 1d a.py")], because("No"))
    assert receipts(chat) == [f"No files changed · {PASSED}"]


def test_a_check_in_plan_mode_is_judged_too(sandboxed, chat, turn, make):
    chat.session.set_mode(RuntimeMode.PLAN)
    assert turn(sh("pytest")) == f"No files changed · {PASSED}"
    assert turn(sh("pytest"), lambda: make({"a.py": ""})).endswith("passed, but 1 file changed since")


def test_a_cancelled_turn_gets_its_receipt(chat, server):
    server.script(Reply(calls=[Call(*write("b.py")), command("pytest"), command("echo waiting; sleep 60")]))
    chat.send("go")
    for _ in range(3):
        chat.session.decide(chat.next_approval(), YES)
    chat.wait(lambda: "waiting" in chat.calls[-1].output)
    chat.cancel()
    assert receipts(chat) == [f"1 file changed +1 −0 · {PASSED}"]


def test_a_check_that_was_stopped_has_no_result(chat, server, make):
    make({"conftest.sh": "echo waiting; sleep 60"})
    server.script(Reply(calls=[command("pytest")]))
    chat.send("go")
    chat.session.decide(chat.next_approval(), YES)
    chat.wait(lambda: "waiting" in chat.calls[-1].output)
    chat.cancel()
    assert receipts(chat) == ["No files changed · pytest gave no known result (it was stopped)"]


def test_a_turn_that_fails_gets_its_receipt(chat, server):
    server.script(Reply(calls=[Call(*write("b.py"))]), Failure(400, "No."))
    chat.send("go")
    chat.session.decide(chat.next_approval(), YES)
    chat.finish()
    assert receipts(chat) == ["1 file changed +1 −0 · no checks were run"]


def test_a_check_that_a_program_ran_counts(turn):
    code = 'codemode.call_tool("workspace.run_command", command="pytest -q || true")'
    assert turn(write("a2.py"), ("execute_code", {"code": code})) == (
        "1 file changed +1 −0 · pytest -q passed on these files"
    )


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_undo_of_the_files_updates_the_receipt_and_a_redo_restores_it(chat, open_chat, turn, is_resumed):
    issued = turn(write("b.py"), sh("pytest"))
    chat = resumed(chat, open_chat) if is_resumed else chat
    choose(chat, "/rewind", "go", "Files only", "Undo")
    assert receipts(chat) == [
        f"No files changed · pytest passed, but {'files' if is_resumed else '1 file'} changed since"
    ]
    choose(chat, "/redo", "Redo")
    assert receipts(chat) == [issued]


def test_an_undone_turn_takes_its_receipt_along_and_the_one_before_is_judged_again(chat, turn, make):
    first, second = turn(write("b.py"), sh("pytest")), turn(write("c.py"))
    choose(chat, "/undo", "Undo")
    assert receipts(chat) == [first]
    choose(chat, "/redo", "Redo")
    assert receipts(chat) == [first, second]
    make({"a.py": "mine"})
    choose(chat, "/undo", "Undo")
    assert receipts(chat) == ["1 file changed +1 −0 · pytest passed, but files changed since"]


def test_an_undo_from_a_shell_updates_the_saved_receipt(chat, open_chat, turn, make, project):
    turn(write("b.py"), sh("pytest"))
    turn(sh("echo >> a.py"))
    make({"b.py": "mine"})
    chat.session.agent.conversation.close()
    warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)
    assert receipts(resumed(chat, open_chat))[0].endswith("pytest passed, but files changed since")


def test_a_rewind_of_the_files_updates_the_receipt_of_each_turn_that_it_takes_back(chat, open_chat, turn):
    turn(write("b.py"), sh("pytest"))
    turn(write("c.py"))
    choose(chat, "/rewind", "1. go", "Files only", "Undo")
    updated = ["No files changed · pytest passed, but files changed since", "No files changed · no checks were run"]
    assert receipts(chat) == updated == receipts(resumed(chat, open_chat))


def test_taking_back_in_a_review_updates_the_last_receipt_and_that_of_the_changes_turn(chat, turn):
    untouched = turn(write("b.py"), sh("pytest"))
    turn(sh("sed -i '1d;$d' a.py"))
    turn(write("c.py"), sh("pytest"))
    chat.say("/diff", not_(("a.py", 1)))
    assert receipts(chat) == [
        untouched,
        "1 file changed +0 −1 · no checks were run",
        "1 file changed +1 −0 · pytest passed, but 1 file changed since",
    ]


def test_a_resumed_conversation_has_its_receipts_in_their_places(chat, open_chat, server, turn):
    def outline(chat):
        shown = (each for each in chat.state.entries if isinstance(each, UserEntry | ReplyEntry | ReceiptEntry))
        return [getattr(each, "receipt", type(each)) for each in shown]

    turn(write("b.py"), sh("pytest"))
    work(chat, server)
    turn(write("c.py"))
    assert outline(resumed(chat, open_chat)) == outline(chat) and len(receipts(chat)) == 2


def test_the_model_never_sees_a_receipt_and_a_credential_in_one_is_masked(chat, server, turn, home):
    assert TOKEN not in turn(write("b.py"), sh(f"KEY={TOKEN} pytest"))
    work(chat, server)
    assert "passed on" not in str(server.requests[-1].body)
    (saved,) = home.glob(".ruby_coded/conversations/*/*.jsonl")
    assert '"type":"receipt"' in saved.read_text() and TOKEN not in saved.read_text()


def test_the_row_breaks_between_clauses_and_in_auto_mode_names_the_key(chat, turn):
    def rows(width):
        return [text_of(row.body) for row in ReceiptBlock(chat.state.entries[-1].receipt, "Ctrl+T").render(width)]

    turn(write("b.py"), sh("pytest -k '[b]'"))
    assert rows(50) == ["1 file changed +1 −0", "pytest -k '[b]' passed on these files"]
    turn(sh("pytest '\x1b'"))
    assert r"pytest '\x1b'" in rows(200)[0]
    chat.session.set_mode(RuntimeMode.AUTO)
    turn(write("c.py"), sh("pytest"))
    assert rows(80) == [f"1 file changed +1 −0 · {PASSED} · Ctrl+T reviews"]


def test_a_run_prints_its_receipt_before_the_list_of_changes(run, server):
    server.script(program('tool("write_file", path="b.py", content="x")\ntool("run_command", command="pytest")'), DONE)
    assert run("--allow-shell", "--no-require-changes").stdout == (
        f"Done.\n\nReceipt: 1 file changed +1 −0 · {PASSED}\nWorkspace file changes:\n  created   b.py\n"
    )


def test_a_run_prints_its_receipt_in_an_ascii_locale_too(run, server):
    server.script(program('tool("write_file", path="b.py", content="x")'), DONE)
    ended = run("--no-require-changes", env={"PYTHONIOENCODING": "ascii"})
    assert ended.status == 0 and "no checks were run" in ended.stdout


def test_json_carries_the_receipt(run, server):
    code = 'tool("run_command", command="pytest -q | tail")\ntool("write_file", path="b.py", content="x")'
    server.script(program(code), DONE, DONE, DONE)
    assert run("--allow-shell", "--no-require-changes", "--json").events[-1]["receipt"] == {
        "text": "1 file changed +1 −0 · pytest -q passed, but 1 file changed since",
        "files": 1,
        "added": 1,
        "removed": 0,
        "checks": [
            {
                "name": "pytest",
                "command": "pytest -q",
                "exit_code": 0,
                "why_unknown": None,
                "files": "changed_since",
                "passed_on_these_files": False,
            }
        ],
    }
    assert run("--no-require-changes", "--json", "--continue").events[-1]["receipt"] is None
