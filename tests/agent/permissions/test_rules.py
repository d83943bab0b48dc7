"""Rules cover what is known to be harmless, and the rest asks."""

import os
import random
import re
import subprocess
from contextlib import closing
from threading import Event

import pytest
from support.chat import NO
from support.headless import DONE, Runner, program
from support.server import Call, Reply
from support.workspaces import open_workspace

from pycoded.agent.permissions.approval import Decision
from pycoded.agent.permissions.parsing import parse
from pycoded.agent.permissions.paths_reached import MAX_ENTRIES, Expander
from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.agent.permissions.verdict import judge_call, judge_command
from pycoded.config import UserConfig
from pycoded.errors import ToolError
from pycoded.tools.tool import Risk, Tool

ALWAYS = Decision(True, always=True)
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'hush' * 16}\n-----END OPENSSH PRIVATE KEY-----\n"


def command(text):
    return ("run_command", {"command": text})


def ask(chat, server, text, *answers):
    server.script(Reply(calls=[Call(*command(text))]), *([] if NO in answers else [DONE]))
    chat.say("go", *answers)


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
def judge(project):
    with open_workspace(project) as workspace:
        yield Judge(workspace)


@pytest.fixture
def secrets(project, home, shell):
    shell("git init -q; mkdir src keys ~/.ssh; echo .env > .gitignore; echo text | tee README.md src/a.py ../outside")
    shell("echo K=hush > .env; ln -s .env notes; ln -s .. up")
    (home / ".ssh/id_ed25519").write_text(KEY)
    (project / "keys/deploy").write_text(KEY)


@pytest.fixture
def clean(shell):
    shell("git init -q; echo 1 | tee a b; git add .; git commit -qm one; git branch other")


@pytest.fixture
def dirty(clean, shell):
    shell("echo 2 > a; echo new > new")


@pytest.mark.parametrize(
    ("first", "offer", "same", "worse"),
    [
        ("aws s3 ls", "aws s3 ls …", "aws s3 ls s3://b", "aws rds delete-db-instance"),
        ("gh repo view", "gh repo view …", "gh repo view me/x", "gh repo delete me/x"),
        ("gh api user", "exactly gh api user", "gh api 'user'", "gh api user -X DELETE"),
        ("make test", "exactly make test", "make test 2>&1", "make test deploy"),
        ("git branch", "exactly git branch", "git branch", "git branch -m x"),
        ("git push", "git push …", "git push -u origin x", "git push --force-with-lease"),
        ("rg a", "rg …", "rg -n b", "rg --pre ./x a"),
        ("uv run pytest", "uv run pytest …", "uv run pytest -q", "uv run pytest --basetemp=src"),
        ("go test", "go test …", "go test -v ./...", "go test -exec ./x"),
        ("ls ..", "exactly ls ..", "ls ..", "ls ../.."),
    ],
)
def test_an_offered_rule_covers_that_action_and_no_worse_one(judge, first, offer, same, worse):
    verdict = judge(first)
    assert verdict.offer_text == offer
    judge.add("allow", *map(str, verdict.offer))
    assert judge.allowed(first, same, worse) == [first, same]


def test_plus_saves_an_exact_rule_for_an_unknown_program(chat, server, project):
    ask(chat, server, "printf 'a b'", ALWAYS)
    ask(chat, server, "printf 'a b'")
    ask(chat, server, "printf 'a b' c", NO)
    assert UserConfig().permissions(project) == [("allow", "exactly printf 'a b'")]


def test_plus_on_cat_does_not_send_secret_files(chat, server, secrets):
    ask(chat, server, "cat README.md", ALWAYS)
    ask(chat, server, "cat src/a.py")
    ask(chat, server, "cat .env ~/.ssh/id_ed25519", NO)
    assert [approval.always for approval in chat.asked] == ["cat …", ""]


def test_no_rule_covers_a_secret_file_or_a_path_outside(judge, secrets):
    judge.add("allow", *(f"command {name}" for name in ("cat", "cd", "grep", "rg", "git", "mkdir", "env", "cp", "sh")))
    assert not judge.allowed(
        *("cat .env", "cat ./src/../.env", "cat '.e'nv", "cat .en*", "cat .[e]nv", "cat .[^x]nv", "cat {.env,a}"),
        *("cat notes", "cat n*", "cat keys/deploy", "cat */*", "cat < .env", "cat < notes", "cat <(cat .env)"),
        *("cat ~/.ssh/id_ed25519", "cat $HOME/.ssh/id_ed25519", 'cat "$HOME"/.ssh/*', "cat $PWD/.env", "cat $X"),
        *("cat ../outside", "cat up/outside", "cat .*/outside", "cat /etc/passwd", "cat $(cat README.md)"),
        *("cd keys && cat deploy", "cd src; cat ../.env", "(cd src); cat .env", "cd src | cat .env", "cd .. && cat x"),
        *("cd && cat .ssh/id_ed25519", "cd - && cat a", "cd src && cat a.py || cat .env", "cat .[[:alpha:]]nv"),
        *("grep -r K .", "grep -rn K", "grep -R K keys", "grep -r --include=*.env K .", "grep -r -A 1 src"),
        *("grep --file=.env a", "grep -f.env a", "rg hush", "rg -uu K src .", "rg -g .env K", "git grep hush"),
        *("git show HEAD:.env", "git -C keys diff --no-index deploy a", "git -C .. status", "mkdir ../new"),
        *("env cat .en*", "env grep -r K .", "sh -c 'cat .env'", "cp -r keys copy", "cat -- --exclude .env"),
    )


def test_ordinary_commands_stay_covered_beside_secret_files(judge, secrets, shell):
    shell("rm keys/deploy")
    judge.add("allow", *(f"command {name}" for name in ("cat", "cd", "grep", "rg", "git", "mkdir", "echo", "pytest")))
    ordinary = [
        *("cat README.md src/*.py", "cat *.md < README.md", "cat src/{a,b}.py", "cat $PWD/README.md /dev/null"),
        *("cd src && cat ../README.md && cd ..", "cd src && pytest ../src 2>&1 | cat", "echo $HOME ~ .env"),
        *("grep -rn process.env src", "grep -r /api/users src", "grep -r --include='*.py' K .", "grep '~' README.md"),
        *("grep -r --exclude=.env K .", "rg K", "rg -g '*.py' K .", "rg -t py K", "git grep K", "mkdir -p x/y"),
        *("git commit -m 'Read .env from ~/x, see /etc'", "git show HEAD:src/a.py", "pytest . src/a.py::test_a"),
    ]
    assert judge.allowed(*ordinary) == ordinary


def test_git_diff_is_not_covered_while_it_would_show_a_secret_file(judge, clean, shell):
    shell("echo K=1 > prod.env; git add .; git commit -qm env; echo 2 > a")
    judge.add("allow", "command git diff")
    assert judge("git diff").is_allowed
    shell("echo K=2 > prod.env")
    others = ["git diff a", "git diff --stat", "git diff -- ':!prod.env'"]
    assert judge.allowed("git diff", "git diff HEAD .", "git diff --stat -p", *others) == others


def test_no_command_makes_judging_it_fail(judge, dirty):
    judge.add("allow", "command cat", "command git")
    judge.add("deny", "path nowhere")
    starts = [
        "cat ",
        "cd ",
        "grep -r ",
        "rg -g ",
        "cp -r ",
        "git ",
        "git -C ",
        "git worktree remove ",
        "git branch -M ",
    ]
    pieces = [*"a./*[]{},~:= ;'\"\\\0é", "-", "--", " && ", "$HOME", "$X", "''", "x" * 300, " > ", "cd "]
    chance = random.Random(5)
    for _ in range(400):
        text = chance.choice(starts) + "".join(chance.choices(pieces, k=chance.randint(0, 5)))
        if not re.search(r"[ =][\"']*/|\.\.", text):  # which would search outside the test's folders
            assert not (judge(text).is_allowed and "$X" in text and "'" not in text and "\\" not in text), text


def test_a_rule_that_names_a_file_covers_that_file_for_that_program(judge, secrets):
    judge.add("allow", "command cat .env", "command cat ../outside", "command ls notes", "command head")
    named = ["cat .env", "cat ../outside README.md"]
    assert judge.allowed(*named, "cat .env keys/deploy", "ls notes; head notes") == named


def test_a_tools_rule_does_not_cover_a_secret_file_or_a_path_outside(judge, secrets):
    judge.add("allow", "tool files.*")
    paths = ["README.md", "/users/1", ".env", "notes", "~/.ssh/id_ed25519", "../outside"]
    read = Tool("files.read", "", Risk.CONFIRM, False, print)
    verdicts = [judge_call(judge.rules, read, {"path": path}, judge.workspace) for path in paths]
    assert [verdict.is_allowed for verdict in verdicts] == [True, True, False, False, False, False]


def test_a_command_that_reaches_too_many_paths_asks(judge):
    judge.add("allow", "command cat")
    assert judge.allowed("cat {a,b}", "cat " + "{a,b}" * MAX_ENTRIES.bit_length()) == ["cat {a,b}"]


def test_every_file_that_bash_finds_for_a_word_is_found(project, shell):
    shell("mkdir -p a/b .h; touch x .x a/x a/.x a/b/x .h/x 'a b' '*' '[x]' '~' '{a,x}' ab")
    pieces = ["a", "b", "x", ".", "/", "*", "*", "?", "[a-x]", "[!a]", "[^x]", "'*'", "\\*", '"a b"', "{a,x}", "{,.}"]
    pieces += ["'[x]'", "'~'", "'{a,x}'", "a/", "./", "[", "]", "''"]
    chance = random.Random(3)
    words = ["./" + "".join(chance.choices(pieces, k=chance.randint(1, 4))) for _ in range(1500)]
    script = "\n".join(f"printf '%s:' {word}; echo" for word in words)
    lines = subprocess.check_output(["bash"], input=script, cwd=project, text=True).splitlines()
    compared = 0
    for word, line in zip(words, lines, strict=True):
        parsed = parse(f"cat {word}")
        if parsed.is_understood and (glob := parsed.steps[0].globs[1]):
            real = {os.path.normpath(project / path) for path in line.split(":")[:-1] if (project / path).exists()}
            assert real <= set(map(os.path.normpath, Expander(Event()).expand(glob, str(project)))), word
            compared += bool(real)
    assert compared > 200


def test_a_denied_path_is_seen_through_globs_folders_and_links(judge, shell):
    shell("mkdir -p app/private src; touch app/private/a src/b; ln -s app/private link")
    judge.add("deny", "path app/private/")
    others = ["cat src/*", "grep -r x src", "cd src && ls", "cp src/b app", 'git commit -m "$(date)"', "rm -r src"]
    assert others == judge.not_denied(
        *("cat app/*/a", "cd app && cat private/a", "cd app; cat p*/*", "cat link/a", "cat < app/priv?te/a"),
        *("grep -r x .", "rg x", "tar czf x.tgz app", "rm -rf app", "mv app old", "echo x > app/{private,b}/a"),
        *("for f in app/*/*; do wc $f; done", "F=app/private/a; wc $F", "sh -c 'cd app; cat private/a'"),
        *others,
    )
    assert judge.warned(*others, "cat $F") == ["cat $F"]


def test_deny_rules_of_the_folders_above_hold(front_end, server, project, shell):
    shell("mkdir secrets; echo hush words | tee secrets/a ../top.txt; echo open words > b")
    for entry in (f"path {project.name}/secrets/", "path ./top.txt", "command touch"):
        UserConfig().add_permission(project.parent, "deny", entry)
    calls = [("read_file", {"path": "secrets/a"}), *map(command, ("cat s*/a", "cat ../top.txt", "touch x"))]

    *refused, found = front_end.work([*calls, ("grep", {"pattern": "words"})])

    assert ["forbids" in result for result in refused] == [True] * 4
    assert "open words" in found and b"hush" not in server.requests[-1].raw


def test_only_deny_rules_come_from_above_and_can_be_removed_from_below(chat, project):
    UserConfig().add_permission(project.parent, "allow", "command touch")
    UserConfig().add_permission(project.parent, "deny", "command rm")
    UserConfig().add_permission(project.with_name(project.name[:-1]), "deny", "command ls")
    chat.send("/permissions")
    (choice,) = chat.state.dialog.choices
    assert choice.label == f"deny command rm (set in {project.parent})"
    choice.choose()
    assert UserConfig().permissions(project.parent) == [("allow", "command touch")]


def test_a_deny_rule_sees_through_a_git_alias(judge, clean, shell):
    shell("git config alias.up 'push -q'; git config alias.ship '!git fetch && git up'; git config alias.st status")
    judge.add("deny", "command git push")
    assert judge.not_denied("git up", "git ship", "git st") == ["git st"]


EVERYDAY = [
    *(
        "git add -A && git commit -m '-f: git reset --hard'",
        "git commit -am x --amend",
        "git switch -c x",
        "git log -p",
    ),
    *("git switch other", "git checkout other", "git checkout -b x main", "git checkout -", "git checkout -B x"),
    *("git merge other", "git merge other || git merge --abort", "git rebase other", "git rebase --continue"),
    *("git stash", "git stash -u -m x", "git stash && git checkout other && git stash pop", "git stash show stash@{0}"),
    *("git fetch --prune", "git pull --rebase", "git push -u origin HEAD:main", "git push --follow-tags", "git"),
    *("git add . && git commit -m x && git checkout other && git merge main", "git branch -d other", "git --version"),
    *("git branch -D other", "git branch -M trunk", "git tag -a v1 -m x", "git reset HEAD~", "git reset --soft $X"),
    *("git restore --staged .", "git rm --cached a", "git rm b", "git mv b c", "git cherry-pick other", "git gc"),
    *("git worktree add ../x", "git submodule update --init", "git apply x.patch", "git st", "git co other"),
    *("git commit -m \"$(cat <<'EOF'\nExplain `git clean`\nEOF\n)\"", "git add *.py $(git ls-files)", "git reflog"),
    *("cd $X && git status", "echo git clean", "git restore b", "git remote -v", "git config user.name x"),
]


def test_everyday_git_does_not_ask_on_a_dirty_tree(judge, clean, shell):
    shell("git config alias.st 'status -s'; git config alias.co checkout; echo 0 > a; git stash -q")
    shell("echo 2 > a; echo new > new")
    assert judge.warned(*EVERYDAY) == []


@pytest.mark.parametrize(
    ("setup", "text", "lost"),
    [
        ("git worktree add -q ../wt; echo 2 > ../wt/a", "git worktree remove --force ../wt", "../wt/a"),
        ("git worktree add -q ../wt; echo 2 > ../wt/n", "git worktree remove -f wt", "../wt/n"),
        ("git worktree add -q ../wt; echo db >> .git/info/exclude; touch ../wt/db", "git worktree remove wt", "wt/db"),
        ("git worktree add -q ../wt; echo 2 > ../wt/a", "git -C ../wt reset --hard", "a"),
        ("git worktree add -q ../wt; echo 2 > ../wt/a", "git frobnicate", "wt/a"),
        ("git init -q inner; echo 1 > inner/x", "git clean -ffd", "inner/"),
        ("echo 2 > a", "git stash && git stash drop", "a"),
        ("touch new", "git stash -u; git stash clear", "new"),
        ("echo db >> .git/info/exclude; touch db", "git stash -a && git stash drop", "db"),
        ("echo db >> .git/info/exclude; touch db", "git add -f db && git reset --hard", "db"),
        ("touch new", "git add -A && git reset --hard", "new"),
        ("echo 2 > a; git stash -q", "git stash pop && git checkout .", "a (stashed)"),
        ("echo 2 > a; git stash -q", "git stash drop stash@{0}", "a (stashed)"),
        ("touch new; git add new", "git reset && git clean -f", "new"),
        ("echo 2 > a; git config alias.undo 'reset --hard'", "git undo", "a"),
        ("echo 2 > a; git config alias.co checkout; git config alias.c co", "git c a", "a"),
        ("echo 2 > a; git config alias.wipe '!rm a'", "git wipe", "a"),
        ("echo 2 > a; git config alias.st status", "git -c alias.st='reset --hard' st", "a"),
        ("echo 2 > a; git config alias.st status", "git config alias.st 'reset --hard'; git st", "a"),
        ("git switch -q other; git commit -qm x --allow-empty; git switch -q main", "git branch -D other", "other"),
        ("git switch -q other; git commit -qm x --allow-empty", "git switch main && git branch -df other", "other"),
        ("git switch -q other; git commit -qm x --allow-empty; git switch -q main", "git checkout -B other", "other"),
        ("git commit -qm x --allow-empty; git branch c", "git branch -D c; git update-ref -d refs/heads/main", "main"),
        ("echo 2 > a", "git switch -c t && git commit -am x && git switch main && git branch -D t", "a"),
        ("git commit -qm x --allow-empty; git reset -q HEAD~", "git reflog expire --expire=now --all", "reflog"),
        ("git rm -q b; git commit -qm x; echo mine > b", "git reset --hard other", "b"),
        ("git rm -q b; git commit -qm x; echo mine > b", "git checkout other -- b", "b"),
        ("echo 2 > a; git add a", "git reset --merge", "a"),
        ("echo 2 > a", "git diff | git apply -R", "a"),
        ("echo 2 > a", "git mv -f b a", "a"),
        ("echo 2 > a", "echo git reset --hard | sh", "a"),
        ("true", "git push --force", "remote"),
        ("true", "git push origin :other", "remote"),
    ],
)
def test_git_that_would_lose_work_asks_and_names_it(judge, clean, shell, setup, text, lost):
    shell(setup)
    assert lost in judge(text).warning.rpartition(" in " if lost != "remote" else " on ")[2]


def test_with_no_work_to_lose_the_rest_of_git_passes(judge, clean, shell):
    shell("git worktree add -q ../wt")
    rest = ("git frobnicate", "git reset --hard", "git clean -ffd", "git stash && git stash drop", "git tag -d x")
    shell("git switch -q other; git commit -qm x --allow-empty; git switch -q main")
    assert (
        judge.warned(*rest, "git switch --force other", "git worktree remove -f ../wt", "git push --force-with-lease")
        == []
    )


def test_an_abort_asks_once_a_conflict_has_been_worked_on(judge, clean, project, shell):
    shell("echo 2 > a; git commit -qam two; git switch -q other; echo 3 > a; git commit -qam three; ! git merge main")
    assert not judge("git merge --abort").warning
    later = (project / ".git/MERGE_HEAD").stat().st_mtime + 5
    os.utime(project / "a", (later, later))
    assert judge("git merge --abort").warning == "This would discard uncommitted work in a."


def test_work_in_a_submodule_counts(judge, clean, shell):
    shell("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib")
    shell("echo 2 > lib/a")
    losing = ["git submodule foreach git reset --hard", "git submodule deinit -f lib", "git submodule update --force"]
    losing += ["git reset --hard --recurse-submodules", "cd lib && git checkout ."]
    assert judge.warned(*losing, "git reset --hard", "git submodule update") == losing


def test_a_run_refuses_git_that_loses_work_and_runs_the_rest(server, project, dirty, shell):
    shell("git worktree add -q ../wt; echo 2 > ../wt/a; git init -q inner; touch inner/x")
    losing = ["git worktree remove --force ../wt", "git clean -ffd", "git stash && git stash drop"]
    everyday = ["git stash && git stash pop", "git switch -c x && git add a && git commit -m two && git merge other"]
    server.script(program(f"for text in {[*losing, *everyday]!r}: tool('run_command', command=text)"), DONE)

    with closing(Runner(project, server)) as run:
        steps = run("--allow-shell", "--no-require-changes", "--json").steps

    assert ["error" in step for step in steps] == [True, True, True, False, False]
    assert shell("git show HEAD:a; cat ../wt/a; ls inner") == "2\n2\nx\n"


def test_the_assistant_asks_before_git_loses_work_whatever_is_allowed(chat, server, dirty):
    chat.send("/permissions allow command git")
    ask(chat, server, "git stash && git stash pop")
    ask(chat, server, "git stash && git stash drop", NO)
    assert chat.asked[0].warning.endswith("there is work to lose in a.")


@pytest.fixture
def once_committed(clean, shell):
    """The last commit but one removes a secret file and private/a."""
    shell("mkdir private; echo K=1 | tee prod.env private/a; git add .; git commit -qm add")
    shell("git rm -qr prod.env private; git commit -qm remove; echo 2 > a; git commit -qam two")


SHOWING_OLD_FILES = [
    *("git show HEAD~", "git log -p", "git log -p -2", "git log -p -1 --grep add", "git log -n 1 --skip 1 -p"),
    *("git diff other HEAD~2", "git diff other..HEAD~2 -- .", "git log -p --all -S K", "git show --stat -p HEAD~2"),
]
SHOWING_NONE = [
    *("git show", "git show --stat HEAD~", "git show -s HEAD~", "git log", "git log --stat", "git log -p -1"),
    *("git log -p -n 1 --oneline", "git log -p -- a", "git log -p a", "git show HEAD~:a", "git diff other HEAD"),
    *("git log -p HEAD~..", "git log -p other", "git show HEAD~ -- b", "git log --pretty=short"),
]


def test_no_rule_covers_git_showing_a_secret_file_that_was_committed(judge, once_committed):
    judge.add("allow", "command git")
    assert judge.allowed(*SHOWING_OLD_FILES, *SHOWING_NONE) == SHOWING_NONE


def test_git_cannot_show_a_denied_path_that_was_committed(judge, once_committed):
    judge.add("deny", "path private/")
    assert judge.not_denied(*SHOWING_OLD_FILES, *SHOWING_NONE) == SHOWING_NONE


def test_no_rule_covers_showing_a_stashed_secret_file(judge, clean, shell):
    shell("echo K=1 > prod.env; git add .; git commit -qm env; echo K=2 > prod.env; git stash -q")
    judge.add("allow", "command git")
    assert judge.allowed("git stash show -p", "git show stash@{0}", "git stash show") == ["git stash show"]


def test_no_rule_covers_the_file_that_a_secret_name_links_to(judge, shell):
    shell("echo K=1 | tee local other; ln -s local .env")
    judge.add("allow", "command cat")
    assert judge.allowed("cat local", "cat other") == ["cat other"]


def test_a_pattern_or_a_message_that_looks_like_a_path_outside_is_still_covered(judge, secrets):
    judge.add("allow", *(f"command {name}" for name in ("grep", "rg", "sed", "awk", "git")))
    text = ["grep -n / README.md", "grep -rn /usr/bin src", "rg -F .env src", "sed -n '/def /,/^$/p' src/a.py"]
    text += ["awk '/x/ {print $1}' README.md", "git commit -m '/api: fix'", "git log --grep=/api/users"]
    paths = ["grep -e K .env", "grep .env -e K", "grep -f .env src", "grep .e* a", "sed p ../outside", "grep K .env"]
    assert judge.allowed(*text, *paths, "git init ../new") == text
