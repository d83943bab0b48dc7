"""Tools files, and sources to put in them."""

import json
import sys
from pathlib import Path

MCP = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py")), "stdio"]}
REPLY = {"content": [{"type": "text", "text": "hello"}]}  # arguments, for which its tool `reply` gives "hello"


def write_tools(path, servers=None, templates=None):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers, "manual_call_templates": templates}))
    return path


def text_source(name, schemas):
    """Each tool answers with its own name."""
    tools = [
        {
            "name": tool,
            "description": f"Counts the stock of {tool} in every warehouse.",
            "inputs": schema,
            "tool_call_template": {"call_template_type": "text", "content": tool},
        }
        for tool, schema in schemas.items()
    ]
    return {"name": name, "call_template_type": "text", "content": json.dumps({"tools": tools})}


def many_tools(count):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    return text_source("many", {f"widget_{number}": schema for number in range(count)})
