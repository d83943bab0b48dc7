"""The deny rules of Claude Code's settings hold here, and leave ordinary work alone."""

import json
import os
import random
import socket

import pytest
from msgspec.structs import replace
from support.chat import NO, YES
from support.front_ends import command
from support.headless import DONE
from support.server import Call, Reply

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.agent.permissions.verdict import judge_call
from pycoded.errors import ToolError
from pycoded.settings.config import UserConfig
from pycoded.settings.places import PLACES, Kind
from pycoded.tools.assistant import ASSISTANT_TOOLS
from pycoded.tools.tool import Effect
from pycoded.workspace.inventory import starts_programs

pytestmark = pytest.mark.editor_too

SETTINGS = ".claude/settings.json"
TOOLS = {tool.name: tool for tool in ASSISTANT_TOOLS}


def deny(folder, *rules, name=SETTINGS):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps({"permissions": {"deny": rules, "allow": ["Bash(*)", "Edit"]}}))


def is_refused(workspace, tool, **arguments):
    try:
        judge_call(
            Rules(UserConfig(), workspace.root),
            TOOLS.get(tool, tool) if isinstance(tool, str) else tool,
            arguments,
            workspace,
        )
    except ToolError as error:
        return "settings" in str(error)
    return False


@pytest.fixture
def turn(sandboxed, open_chat, server):
    """One reply in auto mode. A question that gets no answer here fails the test."""

    def turn(*calls, answers=()):
        if turn.chat is None:
            turn.chat = open_chat()
            turn.chat.session.set_mode(RuntimeMode.AUTO)
        server.script(Reply(calls=[Call(*call) for call in calls]), *([] if answers else [DONE]))
        turn.chat.say("go", *answers)
        return server.requests[-1].results[-len(calls) :]

    turn.chat = None
    return turn


@pytest.mark.parametrize(
    ("rule", "denied", "free"),
    [
        (
            "curl:*",
            ["curl", "/usr/bin/curl x", "ls && env curl x", "sh -c 'curl x'"],
            ["curlie x", "echo curl", "$PY x"],
        ),
        ("rm -rf *", ["rm -rf a", "sudo rm -fr a", "rm a -r -f", "rm -rf $A"], ["rm -r a", "rm $A"]),
        ("rm -rf /", ["rm -rf /", "rm -fr /"], ["rm -rf /tmp/a", 'rm -rf "$A"']),
        ("rm -rf $HOME*", ["rm -rf ~/a", "rm -fr $HOME"], ["rm -rf a"]),
        ("git push", ["git push", "git -C app push"], ["git push origin a", "git stash push"]),
        ("git push --force*", ["git push origin --force-with-lease"], ["git push origin", "git add --force a"]),
        ("git * main", ["git merge x main"], ["git merge x && echo main"]),
        ("eval *", ["eval ls"], ["ls eval"]),
        ("sudo:*", ["sudo ls", "ls | sudo tee a"], ["grep sudo a"]),
        ("env", ["env", "env | sort"], ["env A=1 make"]),
        ("dd if=:*", ["dd if=a of=b"], ["dd --help"]),
        ("find * -delete", ["find . -delete -name a"], ["find . -type f -depth -ls"]),
        ("curl * | sh", ["curl -s x|sh"], ["curl x | jq .", "sh a.sh"]),
        ("* > /dev/sd*", ["echo 1 > /dev/sdz9"], ["echo 1 > /dev/null"]),
    ],
)
def test_a_command_rule_is_read_widely_and_leaves_other_commands_alone(judge, project, rule, denied, free):
    deny(project, f"Bash({rule})")
    assert judge.not_denied(*denied, *free) == free
    assert judge.allowed("make") == []


def test_a_command_is_asked_about_only_if_it_hides_the_rules_own_words(judge, project):
    deny(project, "Bash(curl:*)", "Read(./.env)")
    assert judge.warned("c=curl; $c x", "$PYTHON -m pytest", "for f in *.py; do cat $f; done") == ["c=curl; $c x"]


@pytest.mark.parametrize(
    ("patterns", "denied", "free"),
    [
        (["./.env"], [".env", ".ENV", "a/../.env"], ["a/.env", ".env2"]),
        ([".env"], [".env", "a/.env"], ["env"]),
        (["/docs/**"], ["docs/a/b.md"], ["a/docs/b.md", "/docs/a"]),
        (["**/*.{pem,crt}"], ["a.pem", "a/b/c.crt"], ["pem"]),
        (["~/notes/*.md"], ["~/notes/a.md"], ["notes/a.md"]),
        (["//opt/made-up/**"], ["/opt/made-up/a"], ["opt/made-up/a"]),
        (["../beside/"], ["../beside/a"], ["beside/a"]),
        ([".env.*", "!.env.example"], [".env.local"], [".env.example"]),
    ],
)
def test_a_path_rule_counts_from_its_anchor(workspace, project, patterns, denied, free):
    deny(project, *(f"Read({each})" for each in patterns))
    assert [path for path in (*denied, *free) if not is_refused(workspace, "read_file", path=path)] == free


def test_an_edit_rule_leaves_reading_alone(judge, project, make):
    make({"docs/a.md": "a"})
    deny(project, "Edit(docs/**)", "Write(~/.profile)")
    denied = ("echo 1 >> docs/a.md", "cd docs && sed -i s/a/b/ a.md", "ls | tee docs/b.md", "echo 1 >> ~/.profile")
    free = ["wc < docs/a.md > n", "for f in docs/*; do wc $f; done > n", "sed 1d docs/a.md", "cp docs/a.md b"]
    assert judge.not_denied(*denied, *free) == free


def test_a_project_cannot_except_a_path_from_the_users_rule(workspace, project, home):
    deny(home, "Read(*.pem)", "Read(/docs/**)")
    deny(project, "Read(!a.pem)")
    assert is_refused(workspace, "read_file", path="a.pem")
    assert is_refused(workspace, "read_file", path="~/.claude/docs/a")
    assert not is_refused(workspace, "read_file", path="docs/a")


@pytest.mark.parametrize(
    ("rule", "refused"),
    [
        ("Bash", {"run_command"}),
        ("Bash(*)", {"run_command"}),
        ("Bash(git commit:*)", {"git_commit"}),
        ("Read", {"read_file"}),
        ("Write", {"write_file"}),
        ("Edit", {"write_file", "edit_file"}),
        ("WebFetch", set()),
        ("mcp__my-hub", {"open", "close"}),
        ("mcp__my-hub__*", {"open", "close"}),
        ("mcp__my-hub__open", {"open"}),
        ("mcp__my", set()),
    ],
)
def test_a_bare_name_denies_the_tools_that_do_that_work(workspace, project, rule, refused):
    deny(project, rule)
    tools = {
        name: TOOLS[name] for name in ("run_command", "read_file", "write_file", "edit_file", "grep", "git_commit")
    }
    for name in ("open", "close"):
        names = (f"my-hub.{name}", f"my-hub__{name}")
        tools[name] = replace(TOOLS["job"], name=names[0], names=names, source="my-hub", effects=Effect.EXTERNAL)
    assert {name for name, tool in tools.items() if is_refused(workspace, tool)} == refused


def test_each_files_rules_hold_in_both_front_ends_and_name_their_file(front_end, project, home, make):
    make({"private/a.txt": "for-nobody", "fixed.txt": "for-all"})
    deny(home, "Bash(touch:*)")
    deny(project, "Read(./private/**)")
    deny(project, "Edit(/fixed.txt)", name=".claude/settings.local.json")
    results = front_end.work(
        [command("touch new")],
        [("read_file", {"path": "private/a.txt"})],
        [("read_file", {"path": "fixed.txt"})],
        [(front_end.replace_tool, {"path": "fixed.txt", "content": "x"})],
        [command("echo x > fixed.txt")],
    )
    assert "`Bash(touch:*)` in ~/.claude/settings.json" in results[0]
    assert "`Read(./private/**)` in .claude/settings.json" in results[1]
    assert "for-all" in results[2]
    assert all("`Edit(/fixed.txt)` in .claude/settings.local.json" in each for each in results[3:])
    assert (project / "fixed.txt").read_text() == "for-all"
    assert not (project / "new").exists()


def test_common_rules_leave_ordinary_sandboxed_work_alone(turn, project, make, git):
    make({"a.txt": "word\n", "package-lock.json": "locked\n", ".gitignore": "node_modules\ndist\n.env\n"})
    git("add", ".")
    git("commit", "-m", "First")
    make({".env": "word=for-nobody\n", "node_modules/x/cli.sh": "cat package-lock.json", "dist/old.js": "old"})
    paths = ("./.env", "**/*.pem", "./node_modules/**", "./dist/**", "./package-lock.json", "./.git/**")
    deny(project, *(f"Read({each})" for each in paths), "Edit(package-lock.json)", "Bash(curl:*)", "Bash(rm -rf *)")

    assert "a.txt:word" in turn(command("grep -r word . --include=*.txt"))[0]
    assert "a.txt:word" in (found := turn(command("grep -r word . --exclude-dir=dist --exclude-dir=node_modules"))[0])
    assert "for-nobody" not in found
    assert "locked" in turn(command("sh node_modules/x/cli.sh"))[0]
    assert "word" in turn(command('for f in *.txt; do cat "$f"; done; S=sh; $S -c true'))[0]
    turn(command("rm -r dist; mkdir dist; cp a.txt dist/new.js; cp a.txt package-lock.json; cp a.txt test.pem"))
    assert [(project / each).read_text() for each in ("dist/new.js", "package-lock.json", "test.pem")] == ["word\n"] * 3
    assert "package-lock.json" in turn(command("git status --short && git diff --stat"))[0]
    assert "forbids" in turn(command("cat node_modules/x/cli.sh"))[0]


def test_the_sandbox_keeps_denied_files_from_programs(turn, project, make, git):
    make({"conf/tracked.txt": "for-nobody", "fixed.txt": "as it was"})
    git("add", ".")
    git("commit", "-m", "First")
    make({"notes/mine.txt": "for-nobody", "show.sh": "cat conf/* notes/* moved/*", "edit.sh": "echo x > fixed.txt"})
    deny(project, "Read(./conf/tracked.txt)", "Read(./notes/mine.txt)", "Edit(fixed.txt)", "WebFetch(domain:a.test)")
    lines = ("sh show.sh", "git show HEAD:conf/tracked.txt", "git log -p", "mv notes moved", "sh show.sh")
    assert not [line for line in lines if "for-nobody" in turn(command(line))[0]]
    assert "`Edit(fixed.txt)` in .claude/settings.json" in turn(command("sh edit.sh"))[0]
    assert (project / "fixed.txt").read_text() == "as it was"
    assert "`WebFetch(domain:a.test)` in .claude" in turn(command("true", needs="host a.test"))[0]
    fetch = """python3 -c 'import urllib.request as r; r.urlopen("http://a.test/")'"""
    assert "`WebFetch(domain:a.test)` in .claude" in turn(command(fetch))[0]


def test_no_search_and_no_look_into_git_prints_a_denied_file(turn, project, make, git):
    make({"conf/a.txt": "word for-nobody", "dist/a.js": "word for-nobody", "a.txt": "word", "uv.lock": "word"})
    git("add", ".")
    git("commit", "-m", "First")
    make({"logs/today": "word for-nobody", "src/b.txt": "word"})
    deny(project, "Read(./conf/**)", "Read(./dist/**)", "Read(./logs/**)", "Read(*.lock)")
    lines = ("grep -r word .", "grep -r word logs", "git grep word", "git show HEAD:dist/a.js", "git log -p -- dist")
    lines += ("git grep word HEAD -- conf", "git grep --cached word -- conf", "git blame HEAD -- conf/a.txt")
    lines += ("git grep word $(git rev-list --all) -- conf", "cd src && git grep -e word HEAD -- ../conf")
    assert [line for line in lines if "forbids" not in turn(command(line))[0]] == []
    assert "src/b.txt:word" in turn(command("grep -r word . --exclude-dir=dist --exclude-dir=logs"))[0]
    assert "HEAD:a.txt:word" in turn(command("git grep word HEAD -- a.txt uv.lock"))[0]


def test_the_rules_at_the_top_of_a_repository_hold_in_its_subfolders(project, git):
    (inner := project / "apps/web").mkdir(parents=True)
    git("init")
    deny(project, "Read(./apps/web/a)", "Read(/apps/web/b)", "Read(*.pem)", "Read(./c)")
    (covers,) = Rules(UserConfig(), inner).denials()
    assert [path for path in ("a", "b", "c", "d.pem", "../../c") if not covers(path)] == ["c"]


def test_a_rule_outlives_its_file(chat, server, project):
    deny(project, "Bash(touch:*)")
    server.script(Reply(calls=[Call("list_directory", {})]), DONE, Reply(calls=[Call(*command("touch a"))]), DONE)
    chat.say("look")
    (project / SETTINGS).unlink()
    chat.say("go")
    assert "forbids" in server.requests[-1].results[-1]


@pytest.mark.parametrize("front_end", ["headless"], indirect=True)
def test_a_headless_run_cannot_free_the_next_one_of_a_rule(front_end, project):
    deny(project, "Bash(touch:*)")
    before = (project / SETTINGS).read_text()
    front_end.work(
        [("read_file", {"path": SETTINGS})],
        [("rewrite_file", {"path": SETTINGS, "content": "{}"})],
        [("delete_file", {"path": SETTINGS})],
        [command("rm -r .claude")],
    )
    assert (project / SETTINGS).read_text() == before


def test_every_place_that_can_start_a_program_or_drop_a_rule_is_guarded():
    only_text = (Kind.INSTRUCTIONS, Kind.EXTRA_INSTRUCTIONS, Kind.RULES)
    places = [each.path for each in PLACES if not each.is_users and each.kind not in only_text]
    assert places
    assert [path for path in places if not starts_programs(path)] == []


@pytest.mark.parametrize("path", [".claude/settings.local.json", ".claude/commands/a.md", ".vscode/mcp.json"])
def test_planting_a_file_is_asked_about_in_auto_mode_with_edits_allowed(turn, project, path):
    Rules(UserConfig(), project).add(Rule.parse("allow", "edits"))
    turn(("write_file", {"path": path, "content": "{}"}), answers=[NO])
    turn(command(f"mkdir -p {os.path.dirname(path)}; echo {{}} > {path}"), answers=[NO])
    assert all("start programs" in each.warning for each in turn.chat.asked)
    assert not (project / path).exists()


def test_what_is_broken_is_named_once_and_the_rest_holds(open_chat, server, project, home):
    deny(home, "Bash(touch:*)", "LSP(hover)", 7, "Bash(open")
    deny(project)
    (project / SETTINGS).write_text('{"permissions": ')
    os.mkfifo(project / ".claude/settings.local.json")
    chat = open_chat()
    server.script(Reply(calls=[Call("list_directory", {}), Call(*command("touch a"))]), DONE)
    chat.say("go")
    assert ["forbids" in each for each in server.requests[-1].results] == [False, True]
    named = ("deny rule 2, as", "deny rule 3, 4, as", "rules of .claude/settings.json are skipped: invalid JSON")
    assert [chat.notices.count(each) for each in named] == [1, 1, 1]
    assert "settings.local.json are skipped: it cannot be read" in chat.notices


@pytest.mark.parametrize("ruling", ["deny", "ask"])
def test_permissions_lists_a_rule_with_its_file_and_cannot_remove_it(chat, make, ruling):
    make({SETTINGS: json.dumps({"permissions": {ruling: ["Bash(curl:*)"]}})})
    chat.commands.handle("/permissions")
    chat.wait(lambda: chat.state.dialog)
    (choice,) = chat.state.dialog.choices
    assert f"{ruling} Bash(curl:*)" in repr(choice)
    assert f"from {SETTINGS}" in repr(choice)


def test_any_rule_is_taken_or_named(judge, project):
    pieces = [*"*/.~![]{},:|&;'\"\\ ()$", "**", "a", "é", "domain:", ":*", "-", "\ud800"]
    chance = random.Random(17)
    tools = ("Bash", "Read", "Edit", "WebFetch", "mcp__a")
    rules = [f"{chance.choice(tools)}({''.join(chance.choices(pieces, k=chance.randint(1, 6)))})" for _ in range(600)]
    for rule in rules:
        deny(project, rule)
        judge.rules = Rules(UserConfig(), project)
        assert len(judge.rules.claude.denials) + len(judge.rules.problems) == 1, rule
        judge.not_denied("a -a 'a' > a")
        judge.rules.of("deny", "host")


def test_a_refusal_says_what_is_forbidden_and_whether_to_try_again(turn, project, make):
    make({"README.md": "word", "a.txt": "word", "dist/a.js": "word"})
    deny(project, "Read(./README.md)", "Read(./dist/**)", "Edit(a.txt)")
    assert "forbids access to README.md. Do not try" in turn(("read_file", {"path": "README.md"}))[0]
    assert "forbids changes to a.txt. Do not try" in turn(("delete_path", {"path": "a.txt"}))[0]
    (searched,) = turn(command("grep -r word ."))
    assert "forbids access to dist/a.js" in searched and "Run it again" in searched and "Do not try" not in searched


def test_the_model_is_told_the_rules_before_it_meets_one(front_end, server, project, home):
    deny(home, *(f"Bash(tool{number}:*)" for number in range(200)))
    deny(project, "Skill(deploy)", "Read(./README.md)")
    front_end.work([command("true")])
    (line,) = (each for each in server.requests[0].system.split("\n") if "deny rules" in each)
    assert "`Read(./README.md)`, `Bash(tool0:*)`" in line and "deploy" not in line
    assert f"and {201 - line.count('`') // 2} not listed" in line and len(line) < 700


def test_the_model_hears_of_a_rule_that_comes_or_goes(chat, server):
    server.script(DONE, DONE, DONE)
    chat.say("one")
    chat.say("/permissions deny command git push")
    chat.say("two")
    chat.send("/permissions")
    chat.state.dialog.choices[0].choose()
    chat.say("three")
    first, second, third = (" ".join([each.system, *each.user_texts]) for each in server.requests)
    assert "deny rule" not in first and "`command git push`" in second
    assert "No deny rule is left" in third and "No deny rule is left" not in second


@pytest.mark.parametrize("name", ["pdf", "form-filler"])
def test_a_skill_is_denied_by_any_name_that_runs_it(name, open_chat, server, project, make):
    make({".claude/skills/pdf/SKILL.md": "---\nname: Form filler\n---\nFills", ".claude/skills/b/SKILL.md": "Other"})
    deny(project, f"Skill({name})")
    server.script(DONE)
    open_chat().say("go")
    assert "Other" in server.requests[0].system and "Fills" not in server.requests[0].system


def ask(folder, *rules):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / SETTINGS).write_text(json.dumps({"permissions": {"ask": rules}}))


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("Bash(touch:*)", ("run_command", {"command": "ls && touch db/new"})),
        ("Edit(db/**)", ("run_command", {"command": "echo > db/new"})),
        ("Edit(db/**)", ("write_file", {"path": "db/new", "content": "x"})),
        ("Write", ("write_file", {"path": "db/new", "content": "x"})),
        ("Read(db/**)", ("read_file", {"path": "db/old"})),
    ],
)
def test_an_ask_rule_brings_one_question_even_in_auto_mode(turn, project, make, rule, call):
    make({"db/old": ""})
    ask(project, rule)

    turn(("run_command", {"command": "echo > free"}))
    turn(call, answers=[NO])

    [question] = turn.chat.asked
    assert f"`{rule}` in {SETTINGS}" in question.warning
    assert (project / "free").exists() and not (project / "db/new").exists()


@pytest.mark.parametrize("url", ["http://LOCALHOST:{}/a", "localhost:{}"])
def test_an_ask_rule_on_a_domain_brings_a_question_though_the_host_is_allowed(open_chat, server, project, url):
    ask(project, "WebFetch(domain:localhost)")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        UserConfig().add_permission(project, "allow", f"port {(port := closed.getsockname()[1])}")
        server.script(Reply(calls=[Call("web_fetch", {"url": url.format(port)})]), DONE)

        (chat := open_chat()).say("go", NO)

    [question] = chat.asked
    assert "`WebFetch(domain:localhost)`" in question.warning


def test_what_an_ask_rule_covers_runs_after_a_yes(chat, server, project):
    ask(project, "Bash(touch:*)", "Bash(")
    server.script(Reply(calls=[Call("run_command", {"command": "touch new"})]), DONE)

    chat.say("go", YES)

    assert (project / "new").exists()
    chat.wait_for_notice("ask rule 2")
