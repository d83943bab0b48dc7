"""External tools in `pycoded run`."""

import json

import pytest
from support.external import MCP, many_tools, write_tools
from support.headless import DONE, program
from support.processes import assert_ends


@pytest.fixture
def run(run):
    return lambda *arguments: run("--no-require-changes", *arguments)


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
