import os
import threading

import pytest
from support.chat import ALL
from support.headless import DONE, program
from support.server import Call, Reply

from pycoded.errors import SecretFileError, ToolError
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


@pytest.fixture
def committed(make, git):
    make({"a": "one\n", "sub/b": "one\n", ".env": "KEY=one\n"})
    git("add", ".")
    git("commit", "-m", "First")


def test_a_clean_status_says_that_nothing_has_changed(committed, make, call):
    assert call("git_status").splitlines()[1].startswith("Nothing has changed")
    make({"new": ""})
    assert call("git_status").splitlines()[1:] == ["?? new"]


def test_a_folder_with_a_line_break_in_its_name_has_a_status(committed, tmp_path, make, git):
    git("worktree", "add", "--detach", "../two\nlines")
    make({"../two\nlines/new": ""})
    assert Project(tmp_path / "two\nlines", os.environ).git.changes(threading.Event()) == ["?? new"]


def test_names_are_never_options_or_globs(make, git, call):
    make(dict.fromkeys(["--all", "*", "漢 x", "other"], ""))
    call("git_add", paths=["--all", "*", "漢 x"])
    assert "漢 x" in call("git_status")
    call("git_commit", message="--amend")
    assert git("ls-files", "-z") == "*\0--all\0漢 x\0"
    assert git("log", "--format=%s") == "--amend\n"


def test_untracked_secrets_are_staged_only_by_name_and_with_approval(workspace, make, git, call):
    make({"a": "", "d/.env": "KEY=1"})
    assert "may hold secrets: d/.env" in call("git_commit", message="All", add_all=True)
    assert git("ls-files") == "a\n"
    with pytest.raises(SecretFileError):
        call("git_add", paths=["d/.env"])
    workspace.approved_secrets.add("d/.env")
    call("git_add", paths=["d/.env"])
    assert git("ls-files") == "a\nd/.env\n"


@pytest.mark.parametrize("staged", [False, True])
def test_a_diff_leaves_secrets_out(committed, make, git, call, staged):
    make({"a": "two\n", ".env": "KEY=two\n"})
    if staged:
        git("add", ".")
    diff = call("git_diff", staged=staged)
    assert "+two" in diff
    assert "KEY" not in diff
    assert diff.endswith("secrets: .env]")


def test_looking_runs_nothing_that_the_repository_names_and_leaves_the_index(committed, project, make, git, call):
    make({".gitattributes": "a filter=x=y diff=x\nb filter=p\n", "a": "two\n", "mark": "#!/bin/sh\ntouch ran\n"})
    (project / "mark").chmod(0o755)
    (project / ".git/hooks/post-index-change").symlink_to(project / "mark")
    os.utime(project / "sub/b", (1, 1))
    keys = "filter.x=y.clean filter.p.process diff.x.textconv diff.external core.fsmonitor core.pager pager.status"
    for key in keys.split():
        git("config", key, str(project / "mark"))
    git("config", "filter.x=y.required", "true")
    index = (project / ".git/index").read_bytes()
    assert " M a" in call("git_status")
    diff = call("git_diff")
    assert "+two" in diff
    assert "sub/b" not in diff
    assert not (project / "ran").exists()
    assert (project / ".git/index").read_bytes() == index


def test_a_commit_obeys_hooks(project, make, git, call):
    make({"a": "", ".git/hooks/pre-commit": "#!/bin/sh\necho lint failed; exit 1"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    with pytest.raises(ToolError, match="lint failed"):
        call("git_commit", message="x", add_all=True)


def test_a_subdirectory_of_a_worktree_sees_and_stages_only_itself(committed, tmp_path, make, git):
    git("worktree", "add", "../tree")
    make({"../tree/a": "outside\n", "../tree/sub/b": "inside\n"})
    workspace, cancelled = Workspace(Project(tmp_path / "tree/sub", os.environ)), threading.Event()
    diff = workspace.diff_in_git(".", cancelled, staged=False).command.stdout.head
    assert b"+inside" in diff
    assert b"outside" not in diff
    workspace.stage_in_git(["."], cancelled)
    assert git("-C", "../tree", "status", "--short") == " M a\nM  sub/b\n"


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("git_commit", {"message": " "}, "blank"),
        ("git_commit", {"message": "x"}, "Nothing to commit"),
        ("git_add", {}, "Give paths"),
        ("git_add", {"paths": ["../x", "../y"]}, "x is outside.*\n../y is outside"),
    ],
)
def test_failures_are_explained(committed, call, name, arguments, reason):
    with pytest.raises(ToolError, match=reason):
        call(name, **arguments)


def test_a_folder_that_is_no_repository_is_explained(call):
    with pytest.raises(ToolError, match="not in a git repository"):
        call("git_status")


def test_settings_in_the_users_environment_still_apply(project, make, git):
    make({"a": ""})
    env = {**os.environ, "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Other"}
    Workspace(Project(project, env)).commit("x", threading.Event(), print, add_all=True)
    assert git("log", "--format=%an") == "Other\n"


def test_a_missing_identity_is_explained(home, make, git, call):
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    make({"a": ""})
    with pytest.raises(ToolError, match="no author identity"):
        call("git_commit", message="x", add_all=True)


@pytest.fixture
def submodule(committed, make, git):
    make({"../lib/code": "one\n", "../lib/other": "one\n", "../lib/.env": "KEY=one\n"})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Lib"]):
        git("-C", "../lib", *arguments)
    git("-c", "protocol.file.allow=always", "submodule", "add", "../lib", "deps/lib")
    git("commit", "-m", "Add lib")


def test_edits_inside_a_submodule_are_shown_but_for_secrets(submodule, make, git, call):
    assert call("git_diff") == "(no output)"
    make({"deps/lib/code": "two\n", "deps/lib/other": "three\n", "deps/lib/new": "", "deps/lib/.env": "KEY=two\n"})
    git("-C", "deps/lib", "add", "other")

    assert {" M deps/lib/code", "M  deps/lib/other", "?? deps/lib/new"} < set(call("git_status").split("\n"))
    for path in (".", "deps", "deps/lib"):
        diff = call("git_diff", path=path)
        assert "+++ b/deps/lib/code" in diff and "+two" in diff and "+three" in diff
        assert "KEY" not in diff and diff.endswith("secrets: deps/lib/.env]")
    one = call("git_diff", path="deps/lib/code")
    assert "+two" in one and "+three" not in one
    assert call("git_diff", path="sub") == call("git_diff", staged=True) == "(no output)"


def test_looking_into_a_submodule_runs_none_of_its_programs(submodule, project, make, git, call):
    make({"deps/lib/.gitattributes": "code filter=x\n", "deps/lib/code": "two\n"})
    for key in ("filter.x.clean", "core.fsmonitor", "diff.external"):
        git("-C", "deps/lib", "config", key, f"touch {project}/ran; cat")

    assert all("Could not judge deps/lib/code:" in call(name) for name in ("git_status", "git_diff"))
    assert not (project / "ran").exists()


def test_a_submodule_that_cannot_be_looked_into_is_named(submodule, make, git, call):
    git("-C", "deps/lib", "config", "--unset", "core.worktree")

    assert all("Could not judge deps/lib/:" in call(name) for name in ("git_status", "git_diff"))


def test_files_that_need_the_repositorys_filter_are_named_as_not_judged(committed, make, git, call):
    git("config", "filter.strip.clean", "grep -v output")
    make({".gitattributes": "*.ipynb filter=strip\n", "n.ipynb": "code\noutput 1\n", "plain.ipynb": "code\n"})
    git("add", ".")
    git("commit", "-m", "Notebooks")
    make({"n.ipynb": "code\noutput 2\n", "plain.ipynb": "code\n", "a": "two\n"})

    assert all("[Could not judge n.ipynb: they need a filter" in call(name) for name in ("git_status", "git_diff"))
    assert "Could not judge" not in call("git_diff", path="a")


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
