"""Serves a manual and its tool `echo` on a WebSocket."""

from aiohttp import web
from common import HOST, answer, port_or, serve

PORT = port_or(8083)
TEMPLATE = {"call_template_type": "websocket", "url": f"ws://{HOST}:{PORT}/", "response_format": "json"}


async def converse(request):
    channel = web.WebSocketResponse()
    await channel.prepare(request)
    async for message in channel:
        if message.type == web.WSMsgType.TEXT:
            await channel.send_str(answer(message.data, TEMPLATE))
    return channel


serve([web.get("/", converse)], PORT)
