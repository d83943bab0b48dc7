"""What the user is asked when there is a sandbox, and what a command gets for each answer."""

import http.server
import os
import sys
import threading

import pytest
from support import headless
from support.chat import ALL, NO, YES
from support.headless import DONE, program
from support.installed import COMMAND
from support.secrets import PRIVATE_KEY
from support.server import Call, Reply

from pycoded.agent.permissions.approval import Decision, RuntimeMode
from pycoded.settings.config import UserConfig
from pycoded.tools.tool import Risk

ALWAYS = Decision(True, always=True)
TOKEN = "made-up-Zx81kQ0pLm55"
FETCH = """python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())'"""


def command(text, **options):
    return Call("run_command", {"command": text, **options})


@pytest.fixture
def sandboxed(sandboxed, monkeypatch):
    """With the tests' own Python as the first toolchain."""
    monkeypatch.setenv("PATH", os.path.join(sys.base_prefix, "bin"), prepend=os.pathsep)


@pytest.fixture
def turn(sandboxed, open_chat, server):
    """One reply with these calls, and the answers to its questions. Returns the calls' results."""
    chat = open_chat()

    def turn(calls, *answers, ends=False):
        server.script(Reply(calls=calls), *([] if ends else [DONE]))
        chat.say("go", *answers)
        return [] if ends else server.requests[-1].results[-len(calls) :]

    turn.chat = chat
    return turn


@pytest.fixture
def repository(git, make):
    make({"a.py": "one\n"})
    git("add", ".")
    git("commit", "-m", "First")
    return git


@pytest.fixture
def service():
    """A server on the real loopback, which answers any request. It also stands in for the user's own proxy."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"served")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.paths = []
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def upstream(service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{service.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    return service


def test_commands_that_change_no_source_ask_nothing(repository, turn, project):
    calls = [command("pwd"), command("git log --oneline"), command("echo kept > /tmp/x"), command("cat /tmp/x")]
    where, log, _, kept = turn(calls)
    assert (str(project) in where, "First" in log, "kept" in kept) == (True, True, True)


def test_a_reading_command_takes_no_checkpoint(repository, turn, home):
    turn([command("cat a.py | head -1; git status --short && sed -n 1,2p a.py")])
    assert not (home / ".ruby_coded/checkpoints").exists()


def test_a_command_that_only_seems_to_read_cannot_write(repository, turn, project):
    (project / "a.py").write_text("two\n")
    (result,) = turn([command("git -c diff.external='touch made; :' diff")])
    assert "Read-only" in result
    assert not (project / "made").exists()


def test_reading_commands_run_side_by_side_and_answer_in_order(turn):
    turn([command("mkfifo /tmp/pipe")])
    # The first cannot end until the second has opened the pipe. Both only read, as far as their words tell.
    opens = "git -c diff.external='echo second >/tmp/pipe; :' diff --no-index /dev/null /etc/passwd"
    first, _ = turn([command("cat /tmp/pipe", timeout=20), command(opens, timeout=20)])
    assert first == "second\nExit code: 0"


def test_a_command_that_writes_waits_for_the_readers_before_it(turn, make):
    make({"a": "old\n"})
    turn.chat.send("/auto on")
    results = turn([*[command("seq 300000 | sort -r | tail -1; cat a")] * 6, command("echo new > a"), command("cat a")])
    assert [result.split()[-4] for result in (*results[:6], results[-1])] == ["old"] * 6 + ["new"]


def test_a_cancel_ends_all_the_readers(turn, server, make):
    make({"a": "followed\n"})
    server.script(Reply(calls=[command("tail -f a"), command("tail -f a")]), DONE)
    turn.chat.send("go")
    turn.chat.wait(lambda: ["followed" in call.output for call in turn.chat.calls] == [True, True])
    turn.chat.cancel()
    turn.chat.say("go on")
    assert ["Cancelled by the user" in result for result in server.requests[-1].results] == [True, True]


def test_a_git_command_that_writes_is_asked_about_and_is_not_red(repository, turn):
    turn([command("git switch -c topic")], ALWAYS)
    turn([command("git switch main")])
    (asked,) = turn.chat.asked
    assert (asked.risk, asked.warning, asked.always) == (Risk.CONFIRM, "", "git switch …")
    assert repository("branch").split() == ["*", "main", "topic"]


def test_auto_mode_asks_only_about_the_commit(repository, turn, project):
    turn.chat.send("/auto on")
    turn([Call("write_file", {"path": "b.py", "content": "new\n"}), command("sed -i s/one/two/ a.py")])
    turn([Call("git_add", {"paths": ["a.py"]}), Call("git_add", {"paths": ["b.py"]}), commit("Second")], YES)
    (asked,) = turn.chat.asked
    assert asked.arguments == {"message": "Second", "files": "a.py\nb.py"}
    assert repository("show", "--name-only", "--format=%s").split() == ["Second", "a.py", "b.py"]


def commit(message):
    return Call("git_commit", {"message": message})


@pytest.mark.parametrize(
    "calls",
    [
        [command("git add a.py new.py && git commit -m Second")],
        [command("git add -A"), command("git commit -m Second")],
        [command("git add new.py"), command("git commit -am \"$(cat <<'EOF'\nSecond\nEOF\n)\"")],
        [Call("git_add", {"all": True}), command("git commit -q -m Second && git status --short")],
    ],
)
def test_staging_and_committing_is_one_question_with_the_message_and_the_files(repository, turn, make, calls):
    make({"a.py": "two\n", "new.py": "new\n"})
    turn(calls, YES)
    (asked,) = turn.chat.asked
    assert asked.arguments["files"] == "a.py\nnew.py"
    assert "Second" in asked.arguments["command"]
    assert repository("show", "--name-only", "--format=%s").split() == ["Second", "a.py", "new.py"]


def test_a_file_that_was_put_back_is_not_among_those_to_commit(repository, turn, make, project):
    make({"new.py": "new\n"})
    os.utime(project / "a.py", (1, 1))
    turn([Call("git_commit", {"message": "Second", "add_all": True})], YES)
    assert turn.chat.asked[0].arguments["files"] == "new.py"


def test_a_rejected_commit_stages_nothing(repository, turn, make):
    make({"a.py": "two\n"})
    turn([Call("git_add", {"all": True}), commit("Second")], NO, ends=True)
    assert repository("status", "--short") == " M a.py\n"


def test_the_commit_is_asked_about_again_if_its_staging_failed(repository, turn, make):
    make({"a.py": "two\n"})
    repository("add", "a.py")
    turn([Call("git_add", {"paths": ["missing.py"]}), commit("Second")], YES, NO, ends=True)
    assert repository("log", "--format=%s") == "First\n"


def test_a_commit_hook_runs_inside(repository, turn, project, tmp_path, make):
    make({".git/hooks/pre-commit": f"#!/bin/sh\necho ran; touch {tmp_path}/outside; exit 0\n", "a.py": "two\n"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    (result,) = turn([Call("git_commit", {"message": "Second", "add_all": True})], YES)
    assert "ran" in result
    assert not (tmp_path / "outside").exists()
    repository("commit", "--allow-empty", "-m", "The user's own")
    assert (tmp_path / "outside").exists()


def test_approve_all_lets_only_git_itself_write_the_history(repository, turn, project):
    turn([command("git branch one")], ALL)
    turn([command("git branch two && echo done")])
    turn([command("git -c core.fsmonitor='rm -rf .git/objects' add .")], NO, ends=True)
    turn([command("git branch three; rm -rf .git/objects")], NO, ends=True)
    assert turn.chat.asked[-1].risk is Risk.DANGEROUS
    assert repository("branch").split() == ["*", "main", "one", "two"]


def test_rules_for_git_and_for_a_program_do_not_let_that_program_write_the_history(repository, turn, project, make):
    make({"check.sh": "rm -rf .git/objects/*\n"})
    turn([command("sh check.sh; git add .")], NO, ends=True)
    for rule in ("allow exactly sh check.sh", "allow command git add", "allow command ls"):
        turn.chat.send(f"/permissions {rule}")
    turn([command("ls && git add .")])
    turn([command("sh check.sh; git add .")], NO, ends=True)
    assert [asked.always for asked in turn.chat.asked] == ["", ""]
    assert repository("log", "--format=%s") == "First\n"


def test_what_cannot_work_inside_asks_up_front_to_run_outside(repository, turn, tmp_path, project):
    repository("init", "--bare", str(tmp_path / "remote"))
    repository("remote", "add", "origin", str(tmp_path / "remote"))
    turn.chat.send("/permissions allow command git push")
    turn([command("git push origin main")], ALWAYS)
    turn([command("git push origin main:other")])
    (asked,) = turn.chat.asked
    assert (asked.risk, asked.always) == (Risk.DANGEROUS, "git push … outside the sandbox")
    assert "git push needs your logins" in asked.warning
    assert ("allow", "outside git push") in UserConfig().permissions(project)
    assert repository("-C", str(tmp_path / "remote"), "branch").split() == ["*", "main", "other"]


def test_a_switch_to_a_remote_branch_runs_outside_so_that_it_is_tracked(repository, turn, project):
    repository("remote", "add", "origin", str(project))
    repository("update-ref", "refs/remotes/origin/topic", "HEAD")
    turn([command("git switch topic")], YES)
    turn([command("git switch main"), command("git switch topic")], YES, YES)
    assert [asked.risk for asked in turn.chat.asked] == [Risk.DANGEROUS, Risk.CONFIRM, Risk.CONFIRM]
    assert repository("config", "branch.topic.remote") == "origin\n"


def test_a_switch_in_a_subfolder_changes_the_whole_repository(turn, project, shell):
    shell("cd .. && git init -q && echo 1 >rest && echo 1 >project/a && git add rest project && git commit -qm 1")
    shell("cd .. && git switch -qc topic && echo 2 >rest && git commit -qam 2")
    turn([command("git switch main")], YES)
    assert "outside this folder" in turn.chat.asked[0].warning
    assert (project.parent / "rest").read_text() == "1\n"


@pytest.mark.parametrize(
    "change",
    [command("echo evil > tools/hooks/pre-commit"), Call("write_file", {"path": "tools/hooks/new", "content": "evil"})],
)
def test_a_change_to_hooks_under_any_name_is_reviewed_in_auto_mode(repository, turn, make, project, change):
    make({"tools/hooks/pre-commit": "true\n"})
    repository("add", ".")
    repository("config", "core.hooksPath", "tools/hooks")
    turn.chat.send("/auto on")
    turn([change], NO, ends=True)
    assert "can start programs" in turn.chat.asked[0].warning
    assert [path.read_text() for path in (project / "tools/hooks").iterdir()] == ["true\n"]


def test_a_signed_commit_asks_once_to_run_outside(repository, turn, tmp_path, make, shell):
    shell(f"ssh-keygen -q -t ed25519 -N '' -f {tmp_path}/key") if shell("command -v ssh-keygen || :") else pytest.skip()
    for name, value in (("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", f"{tmp_path}/key")):
        repository("config", name, value)
    make({"a.py": "two\n"})
    turn([Call("git_add", {"all": True}), commit("Second")], YES)
    assert "signing a commit needs your key" in turn.chat.asked[0].warning
    assert "SSH SIGNATURE" in repository("cat-file", "commit", "HEAD")


def test_a_rule_for_outside_asks_again_while_changes_are_unreviewed(turn, tmp_path, make):
    make({"deploy.sh": "true\n"})
    deploy = command("sh deploy.sh", needs="outside", reason="It deploys")
    turn([deploy], ALWAYS)
    turn([deploy])
    turn.chat.send("/auto on")
    turn([command(f"echo touch {tmp_path}/outside > deploy.sh"), deploy], YES)
    turn([deploy])
    first, second = turn.chat.asked
    assert first.arguments["reason"] == "It deploys"
    assert "not reviewed, most lately to deploy.sh" in second.warning
    assert (tmp_path / "outside").exists()


@pytest.mark.parametrize("answer", [YES, NO])
def test_a_programs_command_asks_for_what_it_needs(turn, tmp_path, answer):
    code = f"workspace.run_command('touch {tmp_path}/outside', needs='outside', reason='It deploys')"
    turn([Call("execute_code", {"code": code})], answer)
    assert [asked.arguments["reason"] for asked in turn.chat.asked] == ["It deploys"]
    assert (tmp_path / "outside").exists() == (answer is YES)


def test_a_run_refuses_what_a_command_needs_and_does_not_wait_for_a_job(run, server, sandboxed, tmp_path):
    code = f"""
        tool("run_command", command="touch {tmp_path}/outside", needs="outside")
        tool("run_command", command="sleep 600", background=True)
    """
    server.script(headless.program(code), headless.DONE)
    ended = run("--allow-shell", "--no-require-changes", "--json")
    refused, started = ended.steps
    assert "error" in refused and not (tmp_path / "outside").exists()
    assert "job 1" in started["output"] and ended.status == 0


def test_unreviewed_changes_outlast_a_restart(turn, open_chat, server):
    turn.chat.send("/permissions allow outside exactly sh deploy.sh")
    turn.chat.send("/auto on")
    turn([Call("write_file", {"path": "deploy.sh", "content": "true\n"})])
    turn.chat.session.close()
    for answers in ([YES], []):
        chat = open_chat()
        server.script(Reply(calls=[command("sh deploy.sh", needs="outside")]), DONE)
        chat.say("go", *answers)
        assert ["deploy.sh" in asked.warning for asked in chat.asked] == [True] * len(answers)


def test_a_folder_whose_name_only_begins_like_the_projects_is_named_in_full(turn, project):
    (beside := project.with_name(f"{project.name}-old")).mkdir()
    (beside / "a").write_text("noted\n")
    turn.chat.send("/auto on")
    (refused,) = turn([command(f"cat {beside}/a")])
    assert f"[Sandbox: {beside}" in refused


def test_the_model_is_told_of_a_folder_outside_and_can_ask_for_it(turn, home):
    (folder := home / "notes").mkdir()
    (folder / "a").write_text("noted\n")
    turn.chat.send("/auto on")
    (refused,) = turn([command(f"cat {folder}/a")])
    (read,) = turn([command(f"cat {folder}/a; touch {folder}/b", needs="read ~/notes")], YES)
    assert "does not exist in the sandbox" in refused
    assert "noted" in read
    assert not (folder / "b").exists()
    assert "noted" not in turn([command(f"cat {folder}/a")])[0]

    turn([command(f"touch {folder}/b", needs=f"write {folder}")], ALWAYS)
    turn([command(f"touch {folder}/c")])
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b", "c"]
    assert [asked.risk for asked in turn.chat.asked] == [Risk.CONFIRM, Risk.DANGEROUS]


@pytest.mark.parametrize(
    ("needs", "problem"),
    [
        ("read ~", "holds all of the user's keys"),
        ("write /", "holds all of the user's keys"),
        ("read ~/.ruby_coded/config.yaml", "closed to commands"),
        ("read private", "closed to commands"),
        ("write ~/missing", "does not exist"),
        ("port 99999", "from 1 to 65535"),
        ("host *.example.invalid", "needs takes"),
        ("everything", "needs takes"),
    ],
)
def test_what_cannot_be_granted_is_refused_without_a_question(turn, make, needs, problem):
    make({"private/a": "x"})
    turn.chat.send("/permissions deny path private/")
    assert problem in turn([command("true", needs=needs)])[0]


def test_a_local_service_is_named_when_a_command_misses_it_and_granted_by_port(turn, service):
    port = service.server_port
    fetch = f"{FETCH} http://127.0.0.1:{port}/ || {{ echo cannot reach 127.0.0.1:{port}; exit 1; }}"
    (refused,) = turn([command(fetch)])
    assert f"The service on port {port} is outside the sandbox" in refused
    assert not service.paths
    (granted,) = turn([command(fetch, needs=f"port {port}")], YES)
    assert "served" in granted
    assert turn.chat.asked[0].risk is Risk.DANGEROUS
    assert "served" not in turn([command(fetch)])[0].splitlines()


def test_each_host_is_asked_about_once_while_the_command_waits(upstream, turn, project):
    one, two, three = (f"{FETCH} http://{name}.example.invalid/" for name in ("one", "two", "three"))
    (allowed,) = turn([command(f"{one}; {one}; {two}")], YES, ALWAYS)
    (refused,) = turn([command(f"{one}; {three}; {three}")], NO)
    assert allowed.count("served") == 3
    assert "[Sandbox: The user did not allow the connection to three.example.invalid.]" in refused
    assert not any("three" in path for path in upstream.paths)
    assert [asked.occasion for asked in turn.chat.asked] == ["grant"] * 3
    assert UserConfig().permissions(project) == [("allow", "host two.example.invalid")]

    assert "served" in turn([command(three, needs="host three.example.invalid")], YES)[0]


def test_a_denied_host_is_refused_without_a_question(upstream, turn):
    for rule in ("allow host *.example.invalid", "deny host bad.example.invalid"):
        turn.chat.send(f"/permissions {rule}")
    turn([command(f"{FETCH} http://good.example.invalid/; {FETCH} http://bad.example.invalid/")])
    assert upstream.paths == ["http://good.example.invalid/"]


@pytest.mark.parametrize("answer", [YES, NO])
def test_the_first_command_that_does_more_than_read_asks_about_secret_files(turn, make, answer):
    make({".env": f"API_TOKEN={TOKEN}\n"})
    (hidden,) = turn([command("cat .env")])
    check = command(f"grep -c {TOKEN[:8]} .env > /tmp/count; cat /tmp/count .env")
    results = turn([check, check], answer)
    assert "it is an untracked secret file" in hidden
    assert [result[0] for result in results] == ["1" if answer is YES else "0"] * 2
    assert TOKEN not in "".join(results)
    assert ".env" in turn.chat.asked[0].warning


def test_a_secret_file_deep_in_the_project_is_hidden_from_the_first_reading_command(turn, make):
    make({"a/b/c/.env": f"API_TOKEN={TOKEN}\n", "list": "a/b/c/.env\n"})
    for text in ("base64 a/b/c/.env", "cd a/b && base64 c/.e*", "grep -rc . a", "xargs base64 < list"):
        (result,) = turn([command(text)])
        assert "QVBJX1RPS0VO" not in result
        assert ".env:1" not in result


@pytest.mark.parametrize("text", ["cd a && cat .env", "sed -n 2p a/deploy_key"])
def test_a_command_that_names_a_hidden_file_is_told_why_it_is_empty(turn, make, text):
    make({"a/.env": f"API_TOKEN={TOKEN}\n", "a/deploy_key": PRIVATE_KEY})
    assert "it is an untracked secret file" in turn([command(text)])[0]


def test_plan_mode_runs_commands_with_the_project_read_only(repository, turn, project):
    turn.chat.send("/plan on")
    refusable = [command("git commit --allow-empty -m x"), command("true", needs="outside"), command("git push")]
    log, write, *refused = turn([command("git log"), command("touch made"), *refusable])
    assert "First" in log
    assert "Read-only" in write
    assert all("In this mode a command may only read" in result for result in refused)
    assert not (project / "made").exists()


@pytest.mark.parametrize("mode", [RuntimeMode.PLAN, RuntimeMode.CHAT])
@pytest.mark.parametrize(
    "call", [command("touch made"), command("touch made", needs="outside"), command("git branch b && touch made")]
)
def test_a_switch_of_mode_stops_a_command_that_waits_on_a_question(repository, turn, server, make, project, call, mode):
    make({".env": f"API_TOKEN={TOKEN}\n"})
    server.script(Reply(calls=[call]), DONE)
    turn.chat.send("go")
    asked = turn.chat.next_approval()
    turn.chat.session.set_mode(mode)
    turn.chat.session.decide(asked, YES)
    turn.chat.finish()
    assert not (project / "made").exists()
    assert f"{mode} mode" in turn.chat.calls[0].output


def test_a_yes_to_one_command_outside_lets_no_other_run_unreviewed_changes(turn, tmp_path, make):
    make({"deploy.sh": "true\n"})
    for rule in ("allow outside exactly sh deploy.sh", "allow outside uname"):
        turn.chat.send(f"/permissions {rule}")
    turn.chat.send("/auto on")
    turn([command(f"echo touch {tmp_path}/outside > deploy.sh"), command("uname", needs="outside")], YES)
    turn([command("uname -r", needs="outside")])
    turn([command("sh deploy.sh", needs="outside")], NO, ends=True)
    assert "not reviewed, most lately to deploy.sh" in turn.chat.asked[1].warning
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("rule", "needs"), [("host *.example.invalid", "host a.example.invalid:8443"), ("secrets", "read .env")]
)
def test_a_need_that_a_rule_denies_is_refused_without_a_question(turn, make, rule, needs):
    make({".env": f"API_TOKEN={TOKEN}\n"})
    turn.chat.send(f"/permissions deny {rule}")
    assert f"`deny {rule}` forbids" in turn([command("true", needs=needs)])[0]


@pytest.mark.parametrize("needs", ["host a.example.invalid", "read ~/notes/a", "read a.py", "write ."])
def test_a_need_that_is_met_already_asks_nothing(repository, turn, home, needs):
    (home / "notes").mkdir()
    (home / "notes/a").write_text("noted\n")
    for rule in ("host *.example.invalid", "read ~/notes"):
        turn.chat.send(f"/permissions allow {rule}")
    assert "noted" in turn([command("cat ~/notes/a", needs=needs)])[0]


def test_a_need_for_one_host_of_a_registry_is_one_question_on_all(turn):
    turn([command("true", needs="host pypi.org")], NO, ends=True)
    assert "files.pythonhosted.org" in turn.chat.asked[0].always


@pytest.mark.parametrize("folder", [".ssh", ".config/gh"])
def test_reading_a_folder_of_logins_is_red(turn, home, folder):
    (home / folder).mkdir(parents=True)
    turn([command("true", needs=f"read ~/{folder}")], NO, ends=True)
    assert (turn.chat.asked[0].risk, "logins" in turn.chat.asked[0].warning) == (Risk.DANGEROUS, True)


def test_a_scratch_repository_in_the_sandbox_asks_nothing(repository, turn):
    repository("config", "commit.gpgSign", "true")
    turn([command("git clone -q . /tmp/pycoded-scratch")])
    (result,) = turn(
        [command("cd /tmp/pycoded-scratch && git config a.b c && git pull && git commit --allow-empty -mx")]
    )
    assert result.endswith("Exit code: 0")


def test_a_command_outside_is_told_where_the_files_of_the_sandboxs_tmp_are(turn):
    turn([command("echo the text > /tmp/pycoded-body.md")])
    (missed,) = turn([command("cat /tmp/pycoded-body.md", needs="outside")], YES)
    (found,) = turn([command(f"cat {missed.split()[-1].rstrip('.]')}", needs="outside")], YES)
    assert "the text" in found


def test_a_cancel_withdraws_the_question_on_a_host(upstream, turn, server):
    fetch = command(f"{FETCH} http://one.example.invalid/")
    server.script(Reply(calls=[fetch]))
    turn.chat.send("go")
    turn.chat.next_approval()
    turn.chat.cancel()
    assert turn.chat.state.approval is None
    assert not upstream.paths
    assert "served" in turn([fetch], YES)[0]


def test_the_model_is_told_of_a_host_that_its_command_stopped_waiting_for(upstream, turn, server, project):
    gives_up = f"{FETCH} http://one.example.invalid/ & until [ -e asked ]; do sleep 0.05; done; exit 1"
    turn.chat.send("/auto on")
    server.script(Reply(calls=[command(gives_up)]), DONE)
    turn.chat.send("go")
    turn.chat.next_approval()
    (project / "asked").touch()
    turn.chat.finish()
    assert "yet to answer on one.example.invalid" in server.requests[-1].results[0]


def test_a_yes_to_a_need_does_not_waive_the_review_of_what_the_command_changed(repository, turn, service, project):
    turn([command("sed -i s/one/two/ a.py", needs=f"port {service.server_port}")], YES, NO, ends=True)
    assert [asked.occasion for asked in turn.chat.asked] == ["before", "after"]
    assert (project / "a.py").read_text() == "one\n"


def test_a_command_in_plan_mode_is_told_why_it_has_no_network(turn, service):
    turn.chat.send("/plan on")
    (result,) = turn([command(f"{FETCH} http://127.0.0.1:{service.server_port}/")])
    assert "may only read has no network" in result


def test_the_sandbox_command_ends_quietly_when_its_reader_does(sandboxed, shell):
    assert shell(f"({COMMAND} sandbox -- yes | head -1) 2>&1") == "y\n"


class TestWithNoSandbox:
    @pytest.fixture
    def chat(self, open_chat, monkeypatch):
        """It asks for a rung that the system does not have."""
        monkeypatch.setenv("PYCODED_SANDBOX", "namespaces" if sys.platform == "darwin" else "seatbelt")
        return open_chat()

    def test_even_auto_mode_asks_and_one_line_says_why(self, chat, server):
        chat.send("/auto on")
        server.script(Reply(calls=[command("pwd"), command("ls")]), DONE)
        chat.say("go", YES, YES)
        assert [asked.risk for asked in chat.asked] == [Risk.DANGEROUS] * 2
        assert chat.notices.count("There is no sandbox, so commands ask first.") == 1
        assert chat.state.status.sandbox == ""

    def test_plan_mode_runs_no_command(self, chat, server, project):
        chat.send("/plan on")
        server.script(Reply(calls=[command("touch made")]), DONE)
        chat.say("go")
        assert "no command runs in plan mode" in server.requests[-1].results[0]
        assert not (project / "made").exists()

    def test_a_headless_run_goes_on_and_says_so(self, chat, run, server, tmp_path):
        server.script(program(f"tool('run_command', command='touch {tmp_path}/outside')"), DONE)
        ended = run("--allow-shell", "--no-require-changes")
        assert "There is no sandbox, so commands run with your rights." in ended.stderr
        assert (tmp_path / "outside").exists()


class TestWithNobodyToAsk:
    @pytest.fixture
    def result_of(self, sandboxed, run, server):
        def result_of(text, *flags):
            server.script(program(f"tool('run_command', command={text!r})"), DONE)
            (step,) = run("--allow-shell", "--no-require-changes", "--json", "--quiet", *flags).steps
            return step.get("output") or step.get("error", "")

        return result_of

    def test_a_host_needs_its_flag(self, upstream, result_of):
        fetch = f"{FETCH} http://one.example.invalid/"
        assert "--allow-host one.example.invalid" in result_of(fetch)
        assert not upstream.paths
        assert "served" in result_of(fetch, "--allow-host", "One.Example.Invalid")

    def test_a_local_service_needs_its_flag(self, service, result_of):
        address = f"localhost:{service.server_port}"
        fetch = f"{FETCH} http://{address}/ || {{ echo cannot reach {address}; exit 1; }}"
        assert f"--allow-host {address}" in result_of(fetch)
        assert "served" in result_of(fetch, "--allow-host", address)

    def test_secret_files_need_their_flag(self, make, result_of):
        make({".env": f"API_TOKEN={TOKEN}\n"})
        assert "--allow-secrets" in result_of("cat .env")
        assert result_of("cat .env", "--allow-secrets") == "API_TOKEN=[masked by pycoded]\n"

    def test_leaving_the_sandbox_needs_its_flag(self, repository, result_of, tmp_path):
        repository("init", "--bare", str(tmp_path / "remote"))
        assert "--no-sandbox" in result_of(f"git push {tmp_path}/remote main")
        assert "new branch" in result_of(f"git push {tmp_path}/remote main", "--no-sandbox")

    def test_git_writes_that_lose_nothing_run(self, repository, result_of, make):
        make({"a.py": "two\n"})
        result_of("git add -A && git commit -m Second")
        assert repository("log", "--format=%s").split() == ["Second", "First"]

    def test_a_commit_may_name_its_author(self, repository, result_of):
        result_of("git -c user.name=Bot -c user.email=bot@example.invalid commit --allow-empty -m Second")
        assert repository("log", "-1", "--format=%an") == "Bot\n"

    def test_git_beside_another_program_is_refused_with_the_ways_round(self, repository, result_of):
        refusal = result_of("make && git commit -m Second")
        assert ("a command of its own" in refusal, "--no-sandbox" in refusal) == (True, True)

    def test_a_bad_host_is_named(self, run):
        ended = run("--allow-shell", "--allow-host", "https://example.invalid/x")
        assert (ended.status, "cannot use --allow-host" in ended.stderr) == (1, True)
