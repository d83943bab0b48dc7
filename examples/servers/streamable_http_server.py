"""Serves a manual at /utcp, and its tool `tokens`, which streams lines of JSON."""

import json

from aiohttp import web
from common import HOST, manual, message_of, port_or, serve

PORT = port_or(8082)
TEMPLATE = {"call_template_type": "streamable_http", "url": f"http://{HOST}:{PORT}/tokens"}


async def describe(request):
    return web.json_response(manual("tokens", "Stream a message word by word.", TEMPLATE))


async def tokens(request):
    words = message_of(request).split()
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)
    for word in words:
        await response.write(f"{json.dumps({'token': word})}\n".encode())
    return response


serve([web.get("/utcp", describe), web.get("/tokens", tokens)], PORT)
