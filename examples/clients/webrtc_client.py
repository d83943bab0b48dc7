"""Calls `echo` on a WebRTC data channel. Start servers/webrtc_server.py first."""

import asyncio
import os
import sys

from pycoded.client import CodeModeClient

TEMPLATE = {
    "name": "webrtc",
    "call_template_type": "webrtc",
    "signaling_server": os.environ.get("UTCP_WEBRTC_SIGNALING", "http://127.0.0.1:8084"),
    "peer_id": os.environ.get("UTCP_WEBRTC_PEER_ID", "example"),
    "data_channel_name": "tools",
}


async def main():
    async with await CodeModeClient.create([TEMPLATE]) as client:
        reply = await client.call_tool("webrtc.echo", {"message": "Hello WebRTC"})
    print(reply)
    if reply != {"echo": "Hello WebRTC"}:
        sys.exit("Wrong answer.")


asyncio.run(main())
