"""One program finds a tool, calls it twice and combines the replies. Start servers/http_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "http",
    "call_template_type": "http",
    "url": os.environ.get("UTCP_HTTP_MANUAL", "http://127.0.0.1:8080/utcp"),
}
PROGRAM = """
name = codemode.search_tools("repeat a message")[0]["name"]
print("found", name)
replies = [codemode.call_tool(name, message=word) for word in ("code", "mode")]
" ".join(reply["echo"].upper() for reply in replies)
"""


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        outcome = await client.call_tool_chain(PROGRAM)
    print(outcome)
    if outcome["result"] != "CODE MODE" or "found http.echo" not in outcome["logs"]:
        sys.exit("Wrong answer.")


asyncio.run(main())
