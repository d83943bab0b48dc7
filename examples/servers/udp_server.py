"""Serves a manual and its tool `echo` over UDP: one datagram each way."""

from contextlib import suppress
from socketserver import DatagramRequestHandler, UDPServer

from common import HOST, announce, answer, port_or

PORT = port_or(9001)
TEMPLATE = {"call_template_type": "udp", "host": HOST, "port": PORT}


class Handler(DatagramRequestHandler):
    def handle(self):
        self.wfile.write(answer(self.rfile.read(), TEMPLATE).encode())


with UDPServer((HOST, PORT), Handler) as server, suppress(KeyboardInterrupt):
    announce(PORT)
    server.serve_forever()
