from contextlib import ExitStack

from support import warm
from support.headless import DONE, Runner, program
from support.installed import COMMAND
from support.server import ScriptedServer
from tests.soak.scale import count

from pycoded.store.conversations import Conversations

EDITS = count(150, 25)


def adding_lines(name):
    """Each line goes into a shared file, until it is accepted, and into a file of this run's own."""
    return program(f"""
        tool("write_file", path="{name}.txt", content="END")
        for number in range({EDITS}):
            line = "{name} " + str(number) + "\\nEND"
            tool("edit_file", path="{name}.txt", old_text="END", new_text=line)
            while True:
                tool("read_file", path="shared.txt")
                if "error" not in tool("edit_file", path="shared.txt", old_text="END", new_text=line):
                    break
    """)


def test_two_runs_in_one_project_lose_none_of_each_others_edits_conversations_or_checkpoints(project, home):
    (project / "shared.txt").write_text("END")
    names = ("one", "two")
    with ExitStack() as stack:
        servers = [stack.enter_context(ScriptedServer()) for _ in names]
        runners = [Runner(project, server) for server in servers]

        def together(reply):
            return lambda request: [each.wait_for_requests(1) for each in servers] and reply

        for name, server, runner in zip(names, servers, runners, strict=True):
            stack.callback(runner.close)
            server.script(together(adding_lines(name)), DONE)
        started = [runner.start("--quiet", task=name) for name, runner in zip(names, runners, strict=True)]
        assert [runner.finish(each).status for runner, each in zip(runners, started, strict=True)] == [0, 0]
        assert not any(server.violations for server in servers)

    shared = (project / "shared.txt").read_text().splitlines()
    for name in names:
        assert [line for line in shared if line.startswith(name)] == [f"{name} {n}" for n in range(EDITS)]
    saved = Conversations(project)
    assert sorted(saved.open(each.id).turns()[0].text for each in saved.listing()) == list(names)

    warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)
    (kept,) = (name for name in names if (project / f"{name}.txt").exists())
    assert (project / "shared.txt").read_text().count(kept) == EDITS
    assert not list(home.rglob("crash.log"))
