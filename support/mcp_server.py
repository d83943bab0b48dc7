"""An MCP server written by hand, so that it can misbehave. The argument is `stdio`, `http`, or a way to fail early."""

import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODE = sys.argv[1]
PAGES = {None: (["reply", "about"], "2"), "2": (["hang", "die", "raw", "huge", "endless"], None)}


def answer(request, headers):
    """Yield the reply's bytes."""
    method, params = request["method"], request.get("params", {})
    name, arguments = params.get("name"), params.get("arguments")
    if method == "initialize":
        about = {"name": "test", "version": "1"}
        body = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif method == "tools/list":
        names, cursor = ([], "2") if MODE == "circular" else PAGES[params.get("cursor")]
        tools = [{"name": each, "inputSchema": {"type": "object"}} for each in names]
        if MODE == "typed":
            tools = [tool | {"outputSchema": {"type": "object", "required": ["count"]}} for tool in tools]
        body = {"result": {"tools": tools} | ({"nextCursor": cursor} if cursor else {})}
    elif name == "reply":
        body = {"result": arguments}
    elif name == "about":
        about = {"pid": os.getpid(), "session": os.getsid(0), "cwd": os.getcwd(), "env": dict(os.environ)}
        body = {"result": {"content": [], "structuredContent": about | {"headers": headers}}}
    elif name == "hang":
        return
    elif name == "die":
        subprocess.Popen(["sleep", "300"] if MODE == "stdio" else ["true"])  # it holds the pipes open
        print("x" * 100_000, "out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    elif name == "raw":
        yield arguments["text"].encode()
        return
    elif name in ("huge", "endless"):
        yield b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"' % request["id"]
        for _ in range(50 if name == "huge" else 10**9):
            yield b"x" * 10**6
        yield b'"}]}}\n'
        return
    else:
        body = {"error": {"code": -32601, "message": f"No {name or method} here"}}
    yield json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body).encode() + b"\r\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = request.get("params", {}).get("name")
        if name == "hang":
            time.sleep(300)
        if name == "die" and self.path == "/json":  # with no length, a body cut short would pass for garbage
            os._exit(3)
        self.send_response(401 if self.path == "/locked" else 200 if "id" in request else 202)
        self.send_header("Content-Type", "text/event-stream" if self.path == "/events" else "application/json")
        self.end_headers()
        if "id" in request and self.path != "/locked":
            self.wfile.write(b"data: " * (self.path == "/events"))
            self.wfile.writelines(answer(request, dict(self.headers)))
            self.wfile.write(b"\n\n")


if MODE == "http":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("A banner", flush=True)
print("A log line", file=sys.stderr, flush=True)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        sys.stdout.buffer.writelines(answer(request, {}))
        sys.stdout.flush()
time.sleep(300)
