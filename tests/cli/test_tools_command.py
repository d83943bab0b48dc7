import json
import os
import re
import subprocess
from hashlib import sha256

import pytest
from support import warm
from support.external import MCP, REPLY, text_source, write_tools
from support.installed import COMMAND

from pycoded.text.masking import MASK


@pytest.fixture
def tools(project):
    def tools(*arguments, stdin="", cwd=project):
        done = warm.run([COMMAND, "tools", *arguments], cwd=cwd, input=stdin)
        assert "Traceback" not in done.stderr
        return done

    return tools


def test_list_offers_commands_only_with_allow_shell(tools):
    assert len(re.findall(r"(?m)^workspace\.", tools("list").stdout)) == 15
    assert "workspace.run_command(command,timeout=60," in tools("--allow-shell", "list").stdout


def test_call_prints_the_result_with_credentials_masked(tools, project, home, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdefghij")
    (project / "a.txt").write_text("x = sk-0123456789abcdefghij\n")
    done = tools("call", "workspace.grep", "-", "--workspace", project, stdin='{"pattern": "x"}', cwd=home)
    assert done.returncode == 0
    assert [match["text"] for match in json.loads(done.stdout)["matches"]] == [f"x = {MASK}"]


def test_a_change_needs_no_read_but_a_given_hash_must_be_current(tools, project):
    (project / "a").write_text("old")
    rewrite = ("call", "rewrite_file", '{"path": "a", "content": "new"}', "--arg")
    assert tools(*rewrite, "expected_sha256=0").returncode == 1
    assert (project / "a").read_text() == "old"
    assert tools(*rewrite, f"expected_sha256={sha256(b'old').hexdigest()}").returncode == 0
    assert (project / "a").read_text() == "new"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["workspace.nope"], "no tool named"),
        (["workspace.grep", "{"], "not valid JSON"),
        (["workspace.grep", "[]"], "JSON object"),
        (["workspace.grep", "--arg", "pattern"], "KEY=VALUE"),
        (["workspace.read_files", "--arg", "files=[{"], "neither JSON nor"),
        (["workspace.read_file", '{"path": ".env"}'], "may hold secrets"),
        (["workspace.run_command", '{"command": "true"}'], "--allow-shell"),
    ],
)
def test_a_failed_call_prints_an_error_value_and_exits_1(tools, project, arguments, cause):
    (project / ".env").write_text("A=1")
    done = tools("call", *arguments)
    assert done.returncode == 1
    assert cause in json.loads(done.stdout)["error"]


def test_a_missing_workspace_is_named(tools):
    done = tools("list", "--workspace", "nowhere")
    assert (done.returncode, done.stderr) == (
        1,
        "pycoded: cannot open the workspace 'nowhere': No such file or directory.\n",
    )


def test_commands_see_only_allowed_variables(tools, monkeypatch):
    monkeypatch.setenv("PRIVATE", "yes")
    done = tools("call", "run_command", '{"command": "echo $LANG-$PRIVATE"}', "--allow-shell")
    assert json.loads(done.stdout)["output"] == "C.UTF-8-\n"


def test_a_closed_pipe_ends_it_quietly(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([COMMAND, "tools", "list"], cwd=project, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_manuals_commands_take_values_as_a_utcp_client_writes_them(tools, project, home):
    (folder := project / "it's $HERE").mkdir()
    (folder / "12").write_text("a a\n")
    manual = json.loads(tools("manual", "--workspace", folder).stdout)
    (tool,) = (tool for tool in manual["tools"] if tool["name"] == "edit_file_batch")
    command = tool["tool_call_template"]["commands"][0]["command"]
    edits = [{"old_text": "a", "new_text": "'\"\\", "replace_all": True}]
    values = {"path": "12", "edits": str(edits), "expected_sha256": "MISSING_ARG_expected_sha256"}
    script = re.sub(r"UTCP_ARG_(\w+?)_UTCP_END", r'"$\1"', command)
    subprocess.run(["bash", "-c", script], cwd=home, env=os.environ | values, check=True, capture_output=True)
    assert (folder / "12").read_text() == "'\"\\ '\"\\\n"
    assert not re.search(r"\$\w", command)


def test_an_option_may_stand_between_the_name_and_the_arguments(tools, project, home):
    (project / "a").write_text("x\n")
    done = tools("call", "read_file", "--workspace", project, '{"path": "a"}', cwd=home)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["total_lines"] == 1


def test_the_tools_command_lists_and_calls_the_users_tools_but_not_the_projects(home, project):
    write_tools(home / ".ruby_coded/tools.yaml", templates=[text_source("mine", {"error_log": {}})])
    write_tools(project / ".mcp.json", {"demo": MCP})

    def tools(*arguments):
        return warm.run([COMMAND, "tools", *arguments], cwd=project, check=True)

    listed = tools("list").stdout
    assert "mine.error_log()" in listed
    assert "demo." not in listed
    assert tools("call", "mine.error_log").stdout == '"error_log"\n'
    assert tools("call", "demo.reply", json.dumps(REPLY), "--tools", ".mcp.json").stdout == '"hello"\n'
