"""What the example servers share: their address, and a manual with one tool."""

import json
import os

from aiohttp import web

HOST = "127.0.0.1"
MESSAGE = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}


def port_or(default):
    return int(os.environ.get("PORT", default))


def manual(name, description, template):
    tool = {"name": name, "description": description, "inputs": MESSAGE, "tool_call_template": template}
    return {"utcp_version": "1.0.1", "manual_version": "1.0.0", "tools": [tool]}


def answer(request, template):
    """On a socket, discovery and calls arrive the same way."""
    try:
        sent = json.loads(request)
    except ValueError:
        sent = None
    match sent:
        case {"type": "utcp"}:
            return json.dumps(manual("echo", "Repeat a message.", template))
        case {"message": message}:
            return json.dumps({"echo": message})
    return json.dumps({"error": "Expected a JSON object with a message."})


def message_of(request):
    if "message" not in request.query:
        raise web.HTTPBadRequest(text="Expected a message.")
    return request.query["message"]


def serve(routes, port):
    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, host=HOST, port=port, print=lambda _: announce(port))


def announce(port):
    print(f"Listening on {HOST}:{port}", flush=True)
