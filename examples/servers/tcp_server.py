"""Serves a manual and its tool `echo` over TCP. Each message follows its length, in four big-endian bytes."""

from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from common import HOST, announce, answer, port_or

PORT = port_or(9000)
TEMPLATE = {"call_template_type": "tcp", "host": HOST, "port": PORT, "framing_strategy": "length_prefix"}
MAX_REQUEST_BYTES = 2**20


class Handler(StreamRequestHandler):
    def handle(self):
        while 0 < (size := int.from_bytes(self.rfile.read(4), "big")) <= MAX_REQUEST_BYTES:
            reply = answer(self.rfile.read(size), TEMPLATE).encode()
            self.wfile.write(len(reply).to_bytes(4, "big") + reply)


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


with Server((HOST, PORT), Handler) as server, suppress(KeyboardInterrupt):
    announce(PORT)
    server.serve_forever()
