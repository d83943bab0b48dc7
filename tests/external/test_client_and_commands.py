"""External tools from Python, `pycoded run` and `pycoded tools`."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.external import MCP, REPLY, many_tools, text_source, write_tools
from support.headless import DONE, Runner, program
from support.installed import COMMAND
from support.processes import assert_ends

from pycoded.client import CodeModeClient
from pycoded.codemode.prompt import descriptor, interfaces_text
from pycoded.errors import ProgramError, PycodedError, ToolError
from pycoded.external.declarations import Declarations, Origin, load_transport
from pycoded.external.source import RemoteTool
from pycoded.external.tools import as_functions, declare_tools

DEMO = {"name": "demo", "call_template_type": "mcp", "config": {"mcpServers": {"any": MCP}}}


async def test_a_client_calls_tools_and_programs_and_ends_its_children(project):
    (project / "a.txt").write_text("x")
    async with await CodeModeClient.create([DEMO, many_tools(3)], workspace=project) as client:
        pid = (await client.call_tool("demo.about"))["pid"]
        assert client.search_tools("widget 2")[0]["name"] == "many.widget_2"
        assert await client.call_tool("many.widget_1", {"count": None}) == "widget_1"
        code = f"print(codemode.call_tool('demo.reply', {REPLY}))\ncodemode.call_tool('workspace.find_files')['files']"
        assert await client.call_tool_chain(code) == {"result": ["a.txt"], "logs": "hello\n"}
        with pytest.raises(ProgramError, match="limit of 2 tool calls"):
            await client.call_tool_chain("while True: codemode.call_tool('many.widget_1')", max_steps=2)
        with pytest.raises(ProgramError, match="time limit"):
            await client.call_tool_chain("codemode.call_tool('demo.hang')", timeout=0.3)
        with pytest.raises(ToolError, match="over 1,048,576 bytes"):
            await client.call_tool("demo.reply", {"content": [{"type": "text", "text": "x" * 2**21}]})
    assert_ends(pid)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "sleep", "args": ["300"], "connect_timeout": 0.2}, "did not connect in 0.2 s"),
        ({"command": "${NOT_SET}"}, "NOT_SET is not set"),
        ({"command": "no-such-program"}, "no-such-program"),
    ],
)
async def test_a_broken_source_is_named(entry, cause):
    with pytest.raises(PycodedError, match=f"demo: .*{cause}"):
        await CodeModeClient.create([DEMO | {"config": {"mcpServers": {"any": entry}}}])


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycoded.external.utcp.grpc", None)
    with pytest.raises(PycodedError, match=r"pip install '\.\[grpc\]'"):
        load_transport("grpc")


def test_a_mistake_names_the_file_and_the_entry_and_spares_the_rest(project):
    path, declared = project / "tools.yaml", Declarations()
    path.write_bytes(
        b"\xef\xbb\xbfMCPServers:\r\n  slow: {command: x, timeout: soon}\r\n\r\n  My Server: {Command: x}\r\n"
        b"Manual_Call_Templates:\r\n- {name: odd, call_template_type: ftp}\r\n- 3\r\n"
        b"- {Name: web, call_template_type: HTTP}\r\n"
    )
    declared.read(path, project)
    assert [(source.name, source.kind) for source in declared.sources] == [("My_Server", "mcp"), ("web", "http")]
    assert [problem.split(": ")[:2] for problem in declared.problems] == [
        [str(path), entry] for entry in ("slow", "odd", "template 2")
    ]


WORDS = st.sampled_from(
    "name call_template_type mcp config mcpServers command env safe timeout "  # noqa: SIM905
    "type properties items required enum anyOf array object default $ref #".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(st.dictionaries(WORDS, VALUES), st.sampled_from([{}, {"name": "a", "call_template_type": "mcp"}]))
def test_any_template_is_either_read_or_reported(template, start):
    declared = Declarations()
    declared.add_templates([template | start], Origin("file", None))
    assert declared.sources or declared.problems


@given(st.dictionaries(WORDS, VALUES), st.text(max_size=8))
def test_any_schema_can_be_described_and_checked(schema, name):
    declared = Declarations()
    declared.add_templates([text_source("a", {})], Origin("file", None))
    remotes = [RemoteTool(name, "", each, each) for each in (schema, {"properties": {"x": schema}})]
    tools = declare_tools(declared.sources[0], remotes, None)
    assert len({descriptor(tool)["name"] for tool in tools}) == len(interfaces_text(tools).splitlines()) == 2
    assert all(tool.schema.parameters["type"] == "object" for tool in as_functions(tools))


def test_a_renamed_tool_never_takes_the_place_of_another():
    declared = Declarations()
    declared.add_templates([text_source("a", {})], Origin("file", None))
    remotes = [RemoteTool(name, name, {}) for name in ("get_3", "get", "GET")]
    tools = declare_tools(declared.sources[0], remotes, None)
    assert {tool.name: tool.description for tool in tools} == {"a.get_3": "get_3", "a.get": "get", "a.GET_3_3": "GET"}


@pytest.fixture
def run(project, server):
    runner = Runner(project, server)
    yield lambda *arguments: runner("--no-require-changes", *arguments)
    runner.close()


def test_a_run_loads_only_named_files_and_goes_on_without_a_dead_source(run, server, home, project):
    for path in (home / ".ruby_coded/tools.yaml", project / ".mcp.json"):
        write_tools(path, {"unnamed": {"command": "touch", "args": ["started"]}})
    write_tools(project / "named.yaml", {"demo": MCP, "dead": {"command": "false"}})
    server.script(program("codemode.call_tool('demo.about')"), DONE)
    ended = run("--tools", "named.yaml", "--json")
    assert ended.status == 0
    assert "named.yaml: dead:" in ended.stdout
    assert "demo.about()" in json.dumps(server.requests[0].body)
    assert not (project / "started").exists()
    assert_ends(ended.steps[0]["pid"])


def test_500_tools_add_under_a_kilobyte_to_a_runs_request(run, server, project):
    write_tools(project / "many.yaml", templates=[many_tools(500)])
    server.script(DONE, DONE)
    assert [run().status, run("--tools", "many.yaml").status] == [0, 0]
    bare, full = (len(json.dumps(request.body)) for request in server.requests)
    assert 0 < full - bare < 1000


def test_the_tools_command_lists_and_calls_the_users_tools_but_not_the_projects(home, project):
    write_tools(home / ".ruby_coded/tools.yaml", templates=[text_source("mine", {"error_log": {}})])
    write_tools(project / ".mcp.json", {"demo": MCP})

    def tools(*arguments):
        return subprocess.run([COMMAND, "tools", *arguments], cwd=project, capture_output=True, text=True, check=True)

    listed = tools("list").stdout
    assert "mine.error_log()" in listed
    assert "demo." not in listed
    assert tools("call", "mine.error_log").stdout == '"error_log"\n'
    assert tools("call", "demo.reply", json.dumps(REPLY), "--tools", ".mcp.json").stdout == '"hello"\n'
