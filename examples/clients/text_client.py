"""Calls a tool from a manual written in place, with no server."""

import asyncio
import sys

from pycoded.client import CodeModeClient

MANUAL = """
tools:
  - name: motto
    description: Return a fixed text.
    tool_call_template:
      call_template_type: text
      content: Read, edit, verify.
"""
TEMPLATE = {
    "name": "text",
    "call_template_type": "text",
    "content": MANUAL,
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("text.motto", {})
    print(reply)
    if reply != "Read, edit, verify.":
        sys.exit("Wrong answer.")


asyncio.run(main())
