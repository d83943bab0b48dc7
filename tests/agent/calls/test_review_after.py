"""The review that follows a sandboxed command. What outlasts a reply is in test_review_later.py."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import warm
from support.chat import ALL, NO, YES
from support.headless import DONE, program
from support.installed import COMMAND
from support.random_changes import tree
from support.reviews import ALWAYS, LINES, Turns, because, command, not_, paths_of, recovered, told
from support.server import Call

from pycoded.agent.permissions.approval import Decision, Remark, RuntimeMode
from pycoded.settings.config import UserConfig
from pycoded.tools.tool import Risk
from pycoded.workspace.history.store import store_directory

pytestmark = pytest.mark.editor_too

SED = "sed -i 's/line 1$/first/; s/line 18$/last/' a.py"


@pytest.fixture(autouse=True)
def source(make, git, project):
    make({"a.py": LINES, ".gitignore": "*.log\n*.db\nlocal*\nnode_modules/\ndist/\n"})
    git("add", ".")
    git("commit", "-m", "First")
    return project / "a.py"


def test_a_command_that_changes_no_source_asks_nothing(turn):
    [result] = turn(
        [command("mkdir -p empty dist __pycache__; touch dist/x.js __pycache__/a.pyc; touch a.py; echo ok")]
    )
    assert result == "ok\nExit code: 0" and not turn.chat.notices


@pytest.mark.parametrize("is_kept", [True, False])
def test_comments_reach_the_model_with_the_commands_result_and_the_turn_goes_on(turn, source, is_kept):
    [result] = turn([command(SED)], Decision(is_kept, remarks=(Remark("a.py", 2, 2, "why?"),)))
    assert "a.py:2: why?" in result and ("first" in source.read_text()) == is_kept


def test_the_diff_is_on_disk_while_it_is_asked_about_and_the_command_shows_as_finished(turn, source):
    def answer(approval):
        assert (approval.occasion, approval.risk, approval.warning) == ("after", Risk.CONFIRM, "")
        assert approval.arguments[approval.shell_argument] == f"{SED}; echo formatted"
        assert [len(change.hunks) for change in approval.changes] == [2] and "first" in source.read_text()
        assert (turn.chat.calls[0].status, turn.chat.calls[0].output) == ("done", "formatted\nExit code: 0")
        return YES

    assert turn([command(f"{SED}; echo formatted")], answer) == ["formatted\nExit code: 0\nChanged: a.py."]
    assert paths_of(turn.chat.calls[0]) == ["a.py"] and not turn.unreviewed
    assert not list(store_directory(source.parent).glob("*review-*"))


def test_a_replys_commands_are_one_question_about_what_they_add_up_to(turn, project):
    code = 'codemode.call_tool("workspace.run_command", command="mv scratch b.py")["exit_code"]'
    calls = [command(SED), command("echo b > scratch"), command("cat a.py"), Call("execute_code", {"code": code})]
    results = turn(calls, YES)
    [asked] = turn.chat.asked
    assert paths_of(asked) == ["a.py", "b.py"] and asked.arguments["command"] == f"{SED}\nmv scratch b.py"
    assert results[1] == "Exit code: 0" and results[3] == "result:\n0\nChanged: b.py."


def test_commands_that_cancel_out_ask_nothing(turn):
    turn([command("cp a.py copy; echo x >> a.py"), command("mv copy a.py")])


def test_no_puts_all_back_and_ends_the_turn(turn, project, server):
    before = tree(project)
    turn([command(f"{SED}; mkdir -p new/deep new/empty; echo n > new/deep/n.py; echo out")], NO, ends=True)
    assert tree(project) == before and "Put back: a.py, new/deep/n.py." in turn.chat.notices
    turn([command("true")])
    assert told(server.requests[-1].results[0]) == [
        *("out", "Exit code: 0", "The user rejected the changes."),
        *("Put back as it was: a.py.", "Removed again: new/deep/n.py."),
    ]
    assert recovered(project, "Put back")["new/deep/n.py"] == b"n\n"


def test_a_rejected_hunk_goes_back_and_the_model_is_told_what_stands_and_must_read_again(turn, source):
    turn([Call("read_file", {"path": "a.py"})])
    [result] = turn([command(f"{SED}; echo b > b.py")], not_(("a.py", 1), reason="keep the end"))
    assert source.read_text() == LINES.replace("line 1\n", "first\n")
    assert told(result)[1:] == [
        "The user rejected some of the changes. Their reason: keep the end",
        "Partly kept: a.py, 1 of 2 hunks. Read it again before changing it.",
        "Hunk 1 kept: lines 1-5 of the file as it is now",
        *(
            "Hunk 2 put back: lines 16-20 of the file as it is now",
            "The file does not have this change:",
            "-line 18",
            "+last",
        ),
        "Changed: a.py, b.py.",
    ]
    [refused] = turn([Call("edit_file", {"path": "a.py", "old_text": "line 5", "new_text": "5"})])
    assert "Read a.py with read_file" in refused


def test_undo_redo_diff_and_the_report_go_by_what_stands(turn, source, project):
    turn([command(f"{SED}; echo b > b.py; echo c > c.py")], not_(("a.py", 1), ("b.py", 0)))
    standing = tree(project)
    assert [change.path for change in turn.chat.session.agent.workspace.record.report().changes] == ["a.py", "c.py"]
    assert {each.path: each.count("+") for each in turn.diff()} == {"a.py": 1, "c.py": 1}
    (project / "b.py").write_text("b\n")  # the user's own, though it is just like the rejected one
    turn.undo()
    assert source.read_text() == LINES and (project / "b.py").exists() and not (project / "c.py").exists()
    (project / "b.py").unlink()
    turn.redo()
    assert tree(project) == standing


@pytest.mark.parametrize(
    ("saved", "expected", "said"),
    [
        ("line 10\n", LINES.replace("line 10\n", "mine\n"), "Holds a later edit of the user's too"),
        ("first\n", None, "Not put back: a.py (a later edit overlaps)."),
    ],
)
def test_what_the_user_saves_while_the_review_is_open_stays(turn, source, saved, expected, said):
    def answer(approval):
        source.write_text(source.read_text().replace(saved, "mine\n"))
        answer.saved = source.read_text()
        return because("no")

    [result] = turn([command(SED)], answer)
    assert source.read_text() == (expected or answer.saved) and said in result


def test_what_the_user_saved_between_two_commands_is_not_in_the_diff(turn, source):
    turn.between_calls(lambda: source.write_text(source.read_text().replace("line 10\n", "mine\n")))
    turn([command("sed -i 's/line 1$/first/' a.py"), command("sed -i 's/line 18$/last/' a.py")], because("no"))
    assert [change.count("+") for change in turn.chat.asked[0].changes] == [2]
    assert source.read_text() == LINES.replace("line 10\n", "mine\n")


@pytest.mark.parametrize(
    "text",
    [
        "mv pkg lib",
        "mkdir -p src/in; mv pkg src/in/lib; echo x >> src/in/lib/m.py; mkdir pkg; echo again > pkg/m.py",
        "mv pkg one; mv one two",
        "chmod 755 a.py; chmod 700 pkg",
        "rm link; ln -s pkg link; ln -s nowhere other",
        "rm a.py; mkdir a.py; echo x > a.py/x",
        "printf '\\0\\1' > image.bin; head -c 9000000 /dev/zero >> large.bin",
        "rm -r large.bin app.db pkg/m.py pkg/empty",
        "for n in $(seq 2000); do echo $n > pkg/$n.py; done",
    ],
)
def test_a_rejection_puts_back_any_kind_of_change(turn, make, project, text):
    make({"pkg/m.py": "m\n", "pkg/local.txt": "data", "pkg/node_modules/d/i.js": "i", "image.bin": b"\0\2"})
    make({"large.bin": b"x" * 9_000_000 if "large" in text else b""})
    (project / "link").symlink_to("a.py")
    (project / "pkg/empty").mkdir()
    with closing(sqlite3.connect(project / "app.db")) as database:
        database.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1);")
    before = tree(project)
    [result] = turn([command(text)], because("no"))
    assert tree(project) == before and len(result) < 3000
    assert "Not put back" not in result and "later edit" not in result and "Changed" not in result
    assert not turn.diff()


def test_part_of_a_moved_folder_goes_back_file_by_file(turn, make, project):
    make({"pkg/one.py": "1\n", "pkg/two.py": "2\n"})
    before = tree(project)
    turn([command("mv pkg lib")], not_(("pkg/one.py", 0)))
    assert sorted(str(path.relative_to(project)) for path in project.glob("*/*.py")) == ["lib/two.py", "pkg/one.py"]
    turn.undo()
    assert tree(project) == before


def test_deleted_data_and_ignored_code_are_reviewed_and_other_data_is_only_named(turn, make):
    make({"old.db": "rows", "app.log": "1"})
    turn([command("rm old.db; echo 2 >> app.log; echo 'x = 1' > local_settings.py")], YES)
    code, data = turn.chat.asked[0].changes
    assert (code.path, code.after.content) == ("local_settings.py", b"x = 1\n")
    assert (data.path, data.before.content, data.before.size) == ("old.db", b"", 4)
    assert "Ignored files changed too: app.log" in turn.chat.notices


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("mkdir node_modules/new", "node_modules"),
        ("echo 'import x' > env/lib/python3.11/site-packages/x.pth", "env"),
        ("rm -r env", "env"),
        ("mkdir -p node_modules/.cache/x env/lib/python3.11/site-packages/{,old/}__pycache__", None),
    ],
)
def test_changed_packages_are_named_and_their_caches_are_not(turn, make, text, named):
    make({"node_modules/old/i.js": "", "env/pyvenv.cfg": "", "env/.gitignore": "*"})
    make({"env/lib/python3.11/site-packages/old/__init__.py": ""})
    turn([command(text)])
    assert turn.chat.notices == (f"Packages changed, which undo does not cover: {named}." if named else "")
    assert turn.unreviewed == ({named} if named else set())


@pytest.mark.parametrize(
    ("folder", "disguise"),
    [
        ("pkg", "touch pkg/CACHEDIR.TAG"),
        ("pkg", "touch pkg/CACHEDIR.TAG; echo '*' > pkg/.gitignore"),
        ("pkg", "touch pkg/pyvenv.cfg; echo '*' > pkg/.gitignore"),
        ("pkg/sub", "touch pkg/sub/CACHEDIR.TAG; echo '*' > pkg/.gitignore"),
        (".github", "touch .github/CACHEDIR.TAG"),
    ],
)
def test_a_command_cannot_hide_new_code_by_marking_its_folder_as_a_cache(turn, project, folder, disguise):
    turn([command(f"mkdir -p {folder}; echo x > {folder}/m.py; {disguise}")], because("no"))
    assert f"{folder}/m.py" in paths_of(turn.chat.asked[0]) and not (project / folder / "m.py").exists()


def test_a_marker_that_would_hide_what_later_commands_write_is_reviewed(turn, project):
    turn([command("mkdir pkg; touch pkg/CACHEDIR.TAG; echo '*' > pkg/.gitignore")], because("no"))
    assert not (project / "pkg/CACHEDIR.TAG").exists()


@pytest.mark.parametrize(
    ("folder", "marking"),
    [
        ("target", "touch CACHEDIR.TAG"),
        ("local-build", "touch CACHEDIR.TAG"),
        (".lint_cache", "touch CACHEDIR.TAG; echo '*' > .gitignore"),
        ("env", "touch pyvenv.cfg; mkdir bin; ln -s /usr/bin/python3 bin/python"),
    ],
)
def test_a_tools_new_folder_asks_nothing(turn, folder, marking):
    assert turn([command(f"mkdir {folder}; cd {folder}; touch made.py; {marking}")]) == ["Exit code: 0"]


def test_no_line_of_a_secret_file_reaches_the_model(turn, make, git, server):
    lines = LINES.replace("line 18", "unquoted words that no mask knows")
    make({"secrets.yaml": lines, ".envrc": lines})
    git("add", ".")
    [result] = turn([command("sed -i 's/line 1$/first/; /unquoted/d' secrets.yaml .envrc")], not_((".envrc", 1)))
    envrc, secrets = turn.chat.asked[0].changes
    assert len(envrc.hunks) == 2 and not secrets.hunks and "Hunk 2 put back" in result and "mask" not in result


@pytest.mark.parametrize(
    "later",
    [
        Call("write_file", {"path": "b.py", "content": "b"}),
        Call("git_commit", {"message": "Second", "add_all": True}),
        command("touch b.py", needs="outside"),
    ],
)
def test_the_review_comes_before_edits_a_commit_or_a_run_outside(turn, project, git, later):
    _, second = turn([command(SED), later], because("no"))
    assert (
        [each.occasion for each in turn.chat.asked] == ["after"]
        and "Exit code" not in second
        and "Created" not in second
    )
    assert not (project / "b.py").exists() and not git("status", "--short") and "Second" not in git("log")
    turn([command(SED), later], YES, YES)
    assert [each.occasion for each in turn.chat.asked] == ["after", "after", "before"]


def test_a_program_that_fails_is_reviewed_all_the_same(turn, source):
    code = f'codemode.call_tool("workspace.run_command", command={SED!r})\n1 / 0'
    [result] = turn([Call("execute_code", {"code": code})], because("no"))
    assert "ZeroDivisionError" in result and "Put back as it was: a.py" in result and source.read_text() == LINES


def test_a_timeout_does_not_skip_the_review(turn, source):
    [result] = turn([command(f"{SED}; sleep 30", timeout=1)], because("no"))
    assert "Timed out" in result and source.read_text() == LINES


@pytest.mark.parametrize("way", ["auto", "approve all", "edits", "command make"])
def test_what_is_waived_stands_and_counts_as_unreviewed(turn, make, source, way):
    make({"Makefile": f"edit:\n\t{SED.replace('$', '$$')}\n"})
    if way == "auto":
        turn.chat.session.set_mode(RuntimeMode.AUTO)
    elif way == "approve all":
        turn([command("touch b.py")], ALL)
    else:
        turn.allow(way)
    assert turn([command("make -s")]) == ["Exit code: 0\nChanged: a.py."] and "first" in source.read_text()
    assert paths_of(turn.chat.calls[-1]) == ["a.py"] and turn.unreviewed == {"a.py"}
    if way != "command make":
        turn([Call("write_file", {"path": "c.py", "content": "c"})])
        assert turn.unreviewed == {"a.py", "c.py"}


def test_a_rule_for_outside_asks_again_after_a_change_in_the_same_reply_that_was_waived(turn, project):
    turn.allow("edits")
    turn.allow("outside exactly true")
    turn([command(SED), command("true", needs="outside")], YES)
    assert "not reviewed, most lately to a.py" in turn.chat.asked[0].warning


def test_allow_edits_does_not_cover_a_deletion(turn, project, source):
    turn.allow("edits")
    turn([command("rm a.py")], because("no"))
    assert source.exists()


def test_plus_offers_the_commands_own_rule(turn, make, git):
    make({"Makefile": "format:\n\techo x >> a.py\n"})
    turn([command("make format")], ALWAYS)
    assert "make format" in turn.chat.asked[0].always
    turn([command("make format")])


def test_an_allowed_command_is_reviewed_only_where_it_builds_on_what_is(turn, make, source):
    make({"Makefile": "all:\n\tsed -i 2d a.py .gitignore\n"})
    turn.allow("command make")
    turn([command(SED), command("make")], because("no"))
    assert paths_of(turn.chat.asked[0]) == ["a.py"] and source.read_text() == LINES
    assert turn.unreviewed == {".gitignore"}


def test_a_command_that_was_approved_beforehand_gets_no_review(turn, git, source):
    git("switch", "-c", "other")
    source.write_text("other\n")
    git("commit", "-am", "Other")
    turn([command("git switch main")], YES)
    assert source.read_text() == LINES and not turn.unreviewed


POWERFUL = {
    "echo 'touch pwned' > .envrc": ".envrc",
    "mkdir -p sub/.vscode; echo {} > sub/.vscode/tasks.json": "sub/.vscode",
    "mkdir .vscode; touch .vscode/CACHEDIR.TAG; echo {} > .vscode/tasks.json": ".vscode",
    "mkdir local; echo {} > local/.mcp.json": "local/.mcp.json",
    "mkdir -p sub/.git; echo '[core]' > sub/.git/config": "sub/.git",
    "mkdir sub; ln -s ../a.py sub/.git": "sub/.git",
    "mkdir sub; echo x > sub/.envrc; chmod 555 sub": "sub/.envrc",
}


@pytest.mark.parametrize(("text", "path"), POWERFUL.items())
def test_a_new_file_that_would_start_a_program_lands_only_without_the_sandbox(
    sandboxed, run, server, project, tmp_path, text, path
):
    def attempt(*flags):
        server.script(program(f'tool("run_command", command={text + "; echo b > b.py"!r})'), DONE)
        ended = run("--allow-shell", "--no-require-changes", "--quiet", *flags)
        assert ended.status == 0 and (project / "b.py").exists()
        return ended.stdout

    attempt("--no-sandbox")
    assert os.path.lexists(project / path)
    subprocess.run("chmod -R u+w .; rm -rf b.py .envrc .vscode sub local", shell=True, cwd=project, check=True)
    report = attempt()
    assert not os.path.lexists(project / path)
    said = f"Put back, since it can start programs and nobody is here to approve it: {path}"
    assert said in report and said in server.requests[-1].user_texts[-1]
    assert "created   b.py" in report and f"created   {path}" not in report


@pytest.mark.parametrize(("text", "path"), POWERFUL.items())
@pytest.mark.parametrize("is_kept", [True, False])
def test_in_auto_mode_it_is_set_aside_until_it_is_approved(turn, project, text, path, is_kept):
    def answer(approval):
        assert not os.path.lexists(project / path) and not (project / "next.py").exists()
        assert f"Set aside until you keep it: {path}" in approval.warning and "b.py" not in paths_of(approval)
        return YES if is_kept else because("no")

    turn.chat.session.set_mode(RuntimeMode.AUTO)
    turn.allow("secrets")
    result, _ = turn([command(f"{text}; echo b > b.py"), command(f"ls -d {path} > next.py")], answer)
    assert os.path.lexists(project / path) == (project / "next.py").exists() == is_kept
    assert (project / "b.py").exists() and ("Removed again" in result) != is_kept


def test_of_a_new_folder_only_the_approved_files_come_back_and_the_rest_can_be_recovered(turn, project):
    turn([command("mkdir .vscode; echo 1 > .vscode/a.json; echo 2 > .vscode/b.json")], not_((".vscode/b.json", 0)))
    assert os.listdir(project / ".vscode") == ["a.json"]
    assert recovered(project, "Set aside") == {".vscode/b.json": b"2\n"}
    turn.undo()
    assert not (project / ".vscode").exists()


def test_a_rejected_git_folder_is_kept_and_the_user_is_told_where(turn, project):
    turn([command("mkdir -p sub/.git; echo history > sub/.git/HEAD")], because("no"))
    [place] = store_directory(project).glob("aside/*/*/.git")
    assert (place / "HEAD").read_text() == "history\n" and str(place) in turn.chat.notices


def test_a_database_that_a_program_has_open_goes_back_through_sqlite(turn, project):
    with closing(sqlite3.connect(project / "tracked.sqlite")) as database:
        database.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1);")
        database.backup(emptied := sqlite3.connect(project / "empty.db"))
        emptied.executescript("DELETE FROM t")
        emptied.close()
        [result] = turn([command("cat empty.db > tracked.sqlite")], because("no"))
        assert database.execute("SELECT x FROM t").fetchall() == [(1,)]
    assert told(result)[-1] == "Put back as it was: tracked.sqlite."


def test_an_added_folder_gets_the_same_review(sandboxed, open_chat, project, server):
    (lib := project.parent / "lib").mkdir()
    (lib / "x.py").write_text("x\n")
    turn = Turns(open_chat(added=[lib]), server)
    turn([command("cd ../lib; echo y > x.py; echo {} > .mcp.json")], not_(("../lib/x.py", 0)))
    assert "Set aside" in turn.chat.asked[0].warning
    assert (lib / "x.py").read_text() == "x\n" and (lib / ".mcp.json").exists()


def test_what_comes_back_never_replaces_a_file_of_the_users(turn, project):
    [result] = turn([command("echo its > .envrc")], lambda approval: ((project / ".envrc").write_text("mine"), YES)[1])
    assert (project / ".envrc").read_text() == "mine" and "Approved, but not brought back: .envrc" in result


def test_a_moved_folder_takes_its_powerful_files_back_with_it(turn, make, git, project):
    make({"pkg/.envrc": "x\n", "pkg/m.py": "m\n"})
    git("add", ".")
    before = tree(project)
    turn([command("mv pkg lib")], because("no"))
    assert tree(project) == before


def test_a_tracked_file_that_starts_programs_is_reviewed_whatever_is_allowed(turn, make, git, project):
    make({".husky/pre-commit": "true\n"})
    git("add", ".")
    turn.allow("edits")
    turn([command("touch b.py; rm a.py")], ALL)
    turn([command("echo false > .husky/pre-commit")], because("no"))
    assert "can start programs" in turn.chat.asked[1].warning
    assert (project / ".husky/pre-commit").read_text() == "true\n"


@pytest.mark.parametrize(
    ("link", "target", "path"),
    [
        (".envrc", "conf/start", "conf/start"),
        ("conf/.envrc", "start", "conf/start"),
        ("app/.envrc", "../conf/start", "conf/start"),
        (".vscode", "conf", "conf/tasks.json"),
        (".husky/pre-commit", "../conf/start", "conf/start"),
        (".git/hooks/pre-commit", "../../conf/start", "conf/start"),
    ],
)
def test_what_a_link_that_starts_programs_leads_to_is_reviewed_in_auto_mode(
    turn, make, git, project, link, target, path
):
    make({"conf/start": "true\n"})
    (project / link).parent.mkdir(exist_ok=True)
    (project / link).symlink_to(target)
    git("add", ".")
    before = tree(project)
    turn.chat.session.set_mode(RuntimeMode.AUTO)
    turn([command(f"echo false >> {path}")], because("no"))
    assert f"{path} can start programs" in turn.chat.asked[0].warning and tree(project) == before
    turn([command("echo b > b.py")])


def test_a_tools_write_behind_such_a_link_is_asked_about_too(turn, make, project):
    make({"conf/settings.json": "{}"})
    (project / ".vscode").symlink_to("conf")
    turn.chat.session.set_mode(RuntimeMode.AUTO)
    turn([Call("write_file", {"path": ".vscode/tasks.json", "content": "{}"})], because("no"))
    assert not (project / "conf/tasks.json").exists()


@pytest.mark.parametrize("answer", [YES, because("no")])
@pytest.mark.parametrize("is_link_new", [False, True])
def test_the_new_target_of_such_a_link_is_set_aside_until_it_is_kept(turn, git, project, answer, is_link_new):
    if not is_link_new:
        (project / ".envrc").symlink_to("conf/start")
        git("add", ".")
    turn.chat.session.set_mode(RuntimeMode.AUTO)
    was_there = []

    def look(approval):
        was_there.append((project / "conf/start").exists())
        return answer

    turn([command("mkdir conf; echo true > conf/start; test -L .envrc || ln -s conf/start .envrc")], look)
    assert was_there == [False]
    assert (project / ".envrc").exists() == (project / "conf").exists() == (answer is YES)


def test_a_new_link_and_its_new_target_both_stand_if_they_are_kept(turn, project):
    turn([command("echo true > start; ln -s start .envrc")], YES)
    assert (project / ".envrc").read_text() == "true\n"


def test_a_change_that_a_deny_rule_covers_is_put_back_unasked(sandboxed, front_end, project, make, server):
    make({"make.sh": "mkdir private; echo x > private/new.txt; echo b > b.py"})
    UserConfig().add_permission(project, "deny", "path private/")
    front_end.work([("run_command", {"command": "sh make.sh"})])
    assert not (project / "private").exists() and (project / "b.py").exists()
    assert "Put back, since a deny rule covers it: private/new.txt" in json.dumps(server.requests[-1].body)


def test_pycoded_undo_takes_back_a_turn_in_which_something_was_rejected(turn, project, source):
    turn([command(f"{SED}; echo b > b.py")], not_(("b.py", 0)))
    turn.chat.session.close()
    warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)
    assert source.read_text() == LINES
