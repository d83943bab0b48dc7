"""Passes requests on to a chat server and notes each reply, those that pycoded drops too."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Relay(ThreadingHTTPServer):
    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = target.removesuffix("/v1")
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = {"text": "", "calls": "", "finish": None}
        if self.command == "POST":
            self.server.replies.append(reply)
        url = self.server.origin + self.path
        with (
            suppress(ConnectionError),
            httpx.stream(self.command, url, content=body, timeout=None, trust_env=False) as response,
        ):
            self.send_response(response.status_code)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    note(reply, json.loads(line.removeprefix("data: ")))
                self.wfile.write(f"{line}\n".encode())

    do_GET = do_POST = forward

    def log_message(self, *_):
        pass


def note(reply, chunk):
    if "error" in chunk:
        reply["error"] = chunk["error"]
    for choice in chunk.get("choices", ()):
        reply["text"] += choice["delta"].get("content") or ""
        for call in choice["delta"].get("tool_calls", ()):
            reply["calls"] += "".join(call["function"].values())
        reply["finish"] = choice["finish_reason"]
