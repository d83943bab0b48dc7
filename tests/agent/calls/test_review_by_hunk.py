import json

import pytest
from msgspec.structs import replace
from support.server import Call, Reply

from pycoded.agent.permissions.approval import Decision, Remark
from pycoded.workspace.edit.selection import ChangePart

MIDDLE = "".join(f"line {n}\r\n" for n in range(10))
READ = Call("read_file", {"path": "a.py"})
NOT_THE_LAST = Decision(True, reason="keep the end", rejected=frozenset({ChangePart("a.py", 1)}))


def edit(old, new):
    return Call("edit_file", {"path": "a.py", "old_text": old, "new_text": new})


@pytest.fixture
def source(project):
    path = project / "a.py"
    path.write_bytes(f"first\r\n{MIDDLE}last".encode())
    return path


def test_the_model_learns_what_was_applied_and_must_read_again(chat, server, source, project):
    write = Call("write_file", {"path": "b.py", "content": "b"})
    calls = [READ, edit("first", "1\n2"), edit("last", "end"), write, Call("run_command", {"command": "touch ran"})]
    server.script(Reply(calls=calls), Reply(calls=[edit("line 5", "5")]), Reply("Done."))
    chat.say("go", NOT_THE_LAST)
    _, first, second, written, ran = server.requests[1].results
    assert source.read_bytes() == f"1\r\n2\r\n{MIDDLE}last".encode()
    assert json.loads(first)["error"].splitlines() == [
        "The user rejected some of the changes. Their reason: keep the end",
        "Partly applied: a.py, 1 of 2 hunks. Read it again before changing it.",
        "Hunk 1 applied: lines 1-5 of the file as it is now",
        "Hunk 2 rejected: lines 10-13 of the file as it is now",
        "The file does not have this change:",
        "-last",
        "+end",
    ]
    assert "Partly applied" in second and "Created b.py" in written and "Not run" in ran
    assert not (project / "ran").exists()
    assert "Read a.py with read_file" in server.requests[2].results[-1]


@pytest.mark.parametrize("decision", [Decision(True), Decision(False), NOT_THE_LAST], ids=["all", "none", "a part"])
def test_comments_reach_the_model_once_with_the_result_and_the_turn_goes_on(chat, server, source, decision):
    server.script(Reply(calls=[READ, edit("first", "1"), edit("last", "end")]), Reply("Done."))
    chat.say("go", replace(decision, remarks=(Remark("a.py", 1, 2, "why?"), Remark("a.py", 12, 12, "good"))))
    results = server.requests[1].results
    assert "a.py:1-2: why?" in results[-1] and "a.py:12: good" in results[-1] and "".join(results).count("why?") == 1
    assert (b"first" in source.read_bytes()) != decision.approved


@pytest.mark.parametrize("ending", ["saved", 'codemode.call_tool("workspace.run_command", command="touch ran")'])
def test_a_program_stops_and_reports_no_hash_of_what_was_not_written(chat, server, source, project, ending):
    code = f"""\
codemode.call_tool("workspace.read_file", path="a.py")
codemode.call_tool("workspace.edit_file", path="a.py", old_text="first", new_text="1")
saved = codemode.call_tool("workspace.write_file", path="new/b.py", content="b")
{ending}"""
    server.script(Reply(calls=[Call("execute_code", {"code": code})]), Reply("Done."))
    chat.say("go", Decision(True, rejected=frozenset({ChangePart("new/b.py")})))
    result = server.requests[1].results[0]
    assert "Not applied: create new/b.py" in result and "Applied: change a.py" in result and "sha256" not in result
    assert [path.name for path in project.iterdir()] == ["a.py"]
