"""Any change completes a task, and a question gets its answer with no push to edit."""

import subprocess

import pytest
from support.headless import DONE, NO_CHANGES, program
from support.server import Call, Reply

WRITE = program('tool("write_file", path="new.txt", content="a")')


@pytest.mark.parametrize("work", [WRITE, program("""tool("run_command", command="sed -i.bak s/1/2/ a; rm a.bak")""")])
def test_a_change_needs_no_read(run, server, project, work):
    (project / "a").write_text("1")
    server.script(work, DONE)

    assert run("--allow-shell").status == 0


def test_an_early_report_earns_one_request_to_continue(run, server):
    server.script(Reply("FINAL: I would add it."), WRITE, DONE)

    ended = run()

    assert (ended.status, ended.stdout.splitlines()[0]) == (0, "Done.")
    assert "question or needs no change, that is right: edit nothing" in server.requests[1].user_texts[-1]


@pytest.mark.parametrize(
    ("replies", "options"),
    [
        (["FINAL: ANSWER: It rounds."], []),
        (["**ANSWER:** It rounds."], []),
        (["ANSWER: It rounds."], ["--response-mode", "tools"]),
        (["FINAL: Hm.", "FINAL: It rounds."], []),
        (["FINAL: It rounds."], ["--max-turns", "1"]),
    ],
)
def test_a_question_gets_its_answer_and_the_status_says_that_nothing_changed(run, server, replies, options):
    server.script(*map(Reply, replies))

    ended = run("--quiet", *options, task="Why does total() fail?")

    assert ended[:2] == (1, f"It rounds.\n\n{NO_CHANGES}")
    assert "--no-require-changes" in ended.stderr
    assert "It rounds" not in ended.stderr
    assert len(server.requests) == len(replies)


GIT = "git -c user.name=t -c user.email=t@example.com"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (f"{GIT} commit -qam two", 0),
        ("git add a", 0),
        ("git switch -qc other", 0),
        ("git tag v1", 0),
        ("mkdir -p new/empty", 0),
        ("echo x > a.db", 0),
        ("echo 'test:; echo x > a.db' | make -f - test", 1),
        ("echo 'test:; echo x > a.db' | make -f - test | tee b.db > c.db", 1),
        ("touch a.db && echo 'test:; true' | make -f - test", 0),
        ("git status; git log", 1),
        ("mkdir new; rmdir new", 1),
        ("mkdir logs __pycache__; echo x > logs/a.log", 1),
    ],
)
def test_a_commit_or_a_folder_is_a_change_and_what_a_command_leaves_behind_is_not(
    run, server, project, command, status
):
    start = f"git init -q; echo '*.log\n*.db' > .gitignore; echo 1 > a; git add -A; {GIT} commit -qm 1; echo 2 > a"
    subprocess.run(start, shell=True, cwd=project, check=True)
    server.script(program(f'tool("run_command", command={command!r})'), DONE)

    assert run("--allow-shell", "--max-turns", "2").status == status


def test_a_program_follows_a_job_and_what_the_job_wrote_is_a_change(run, server, project):
    work = """
        tool("run_command", command="sleep 2; echo 1 > made; echo ready; sleep 600", background=True)
        print(tool("job", id=1, wait=60)["output"])
    """
    server.script(program(work), DONE)

    ended = run("--allow-shell", "--max-turns", "2")

    assert "ready" in "".join(server.requests[1].user_texts[1:])
    assert ended.status == 0, ended
    assert "running" in ended.stderr
    assert "made" in ended.stdout


def test_an_idle_argument_beside_a_program_costs_no_request(run, server, project):
    code = 'workspace.write_file(path="new.txt", content="a")'
    idle = Call("execute_code", {"code": code, "description": "Write", "language": "python", "timeout": 30})
    server.script(Reply(calls=[Call("execute_code", {"code": code.replace("new", "dry"), "dry_run": True})]))
    server.script(Reply(calls=[idle]), Reply("Done."))

    assert run("--response-mode", "tools").status == 0
    assert "dry_run" in server.requests[1].results[0]
    assert [path.name for path in project.glob("*.txt")] == ["new.txt"]
