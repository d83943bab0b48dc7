"""Serves a manual at /utcp, and its tool `echo`."""

from aiohttp import web
from common import HOST, manual, message_of, port_or, serve

PORT = port_or(8080)
TEMPLATE = {"call_template_type": "http", "http_method": "POST", "url": f"http://{HOST}:{PORT}/echo"}


async def describe(request):
    return web.json_response(manual("echo", "Repeat a message.", TEMPLATE))


async def echo(request):
    return web.json_response({"echo": message_of(request)})


serve([web.get("/utcp", describe), web.post("/echo", echo)], PORT)
