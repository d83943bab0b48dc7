"""Serves a manual at /utcp, and its tool `watch`, which sends server-sent events."""

import json

from aiohttp import web
from common import HOST, manual, message_of, port_or, serve

PORT = port_or(8081)
TEMPLATE = {"call_template_type": "sse", "url": f"http://{HOST}:{PORT}/watch"}


async def describe(request):
    return web.json_response(manual("watch", "Send a message as three numbered events.", TEMPLATE))


async def watch(request):
    message = message_of(request)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for tick in (1, 2, 3):
        await response.write(f"data: {json.dumps({'tick': tick, 'message': message})}\n\n".encode())
    return response


serve([web.get("/utcp", describe), web.get("/watch", watch)], PORT)
