import shlex

import pytest
from support.installed import COMMAND

pytestmark = pytest.mark.interop

CONTENT = 'it\'s "$HOME" and `date`\nsecond line\n'


async def test_the_stock_client_writes_finds_and_reads_a_file(project):
    from utcp.utcp_client import UtcpClient  # not at collection: importing it sets up logging

    command = shlex.join([str(COMMAND), "tools", "manual", "--workspace", str(project)])
    manual = {"name": "workspace", "call_template_type": "cli", "commands": [{"command": command}]}
    client = await UtcpClient.create(config={"manual_call_templates": [manual]})

    await client.call_tool("workspace.write_file", {"path": "a b.txt", "content": CONTENT})
    found = await client.call_tool("workspace.grep", {"pattern": "SECOND", "ignore_case": True})
    read = await client.call_tool("workspace.read_files", {"files": [{"path": "a b.txt", "start_line": 2}]})

    assert (project / "a b.txt").read_text() == CONTENT
    assert [(match["path"], match["line"]) for match in found["matches"]] == [("a b.txt", 2)]
    assert read["files"][0]["content"].strip() == "2: second line"
