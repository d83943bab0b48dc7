"""Makes a tool of a shell command, and calls it. It needs no server."""

import asyncio
import json
import shlex
import sys

from pycoded.client import CodeModeClient


def running(command):
    return {"call_template_type": "cli", "commands": [{"command": command}]}


SHOUT = {
    "name": "shout",
    "description": "Put a message in capitals.",
    "inputs": {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]},
    "tool_call_template": running("printf %s UTCP_ARG_message_UTCP_END | tr a-z A-Z"),
}


async def main():
    manual = shlex.quote(json.dumps({"tools": [SHOUT]}))
    async with await CodeModeClient.create([{"name": "cli", **running(f"echo {manual}")}]) as client:
        reply = await client.call_tool("cli.shout", {"message": "it's $(only) text"})
    print(reply)
    if reply != "IT'S $(ONLY) TEXT":
        sys.exit("Wrong answer.")


asyncio.run(main())
