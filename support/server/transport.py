"""HTTP/1.1 on loopback, with keep-alive and server-sent events."""

import json
import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from support.server.protocol import FAULT, PAUSE


def encode(value):
    # A lone surrogate comes out as a JSON escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def frame(event, names_events):
    if isinstance(event, str):
        return f"{event}\n\n".encode()
    name = f"event: {event['type']}\n" if names_events else ""
    return name.encode() + b"data: " + encode(event) + b"\n\n"


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        self.raw = self.rfile.read(length)
        if len(self.raw) < length:
            raise ConnectionResetError
        self.server.answer(self)

    do_GET = do_POST

    def do_HEAD(self):
        self.server.greetings.append((self.path, self.headers))
        self.send_response(404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        """Stay out of the tests' output."""

    def send_json(self, status, value, retry_after=None, headers=()):
        body = encode(value)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, text in dict(headers).items():
            self.send_header(name, text)
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body)

    def send_stream(self, protocol, request, reply):
        """Raises ConnectionError if the client hangs up first."""
        self.send_response(200)
        if reply.content_type:
            self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self._pending = bytearray()
        for event in reply.events or protocol.events(request, reply):
            if event is FAULT and reply.fault:
                if reply.fault == "stall":
                    self._hold(None)
                elif reply.fault == "error":
                    self._queue(frame(protocol.stream_error(), protocol.names_events), reply.quirks)
                break
            if event is PAUSE and reply.delay:
                self._hold(reply.delay)
            elif event is not PAUSE and event is not FAULT:
                self._queue(frame(event, protocol.names_events), reply.quirks)
        # The body ends properly even after a fault, so only the missing finish event gives it away.
        self.wfile.write(self._pending + b"0\r\n\r\n")

    def _queue(self, data, split_characters):
        for piece in re.split(rb"(?<=[\xc0-\xff])", data, maxsplit=1) if split_characters else [data]:
            self._pending += b"%x\r\n%b\r\n" % (len(piece), piece)

    def _hold(self, seconds):
        self.wfile.write(self._pending)
        self._pending.clear()
        # A client says nothing during a reply, so a readable socket is a closed one.
        if select.select([self.connection], [], [], seconds)[0]:
            raise ConnectionResetError


class Listener(socketserver.ThreadingTCPServer):
    """Calls `answer(exchange)` for each request, on the connection's own thread."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.answer = answer
        self._tls = tls
        self.accepted = []
        self.greetings = []  # the path and headers of each HEAD, with which a client opens its connection early
        self.is_stopping = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self.is_stopping:
            self.handle_request()

    def get_request(self):
        connection, address = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def verify_request(self, request, client_address):
        if not self.is_stopping:
            self.accepted.append(request)
        return not self.is_stopping

    def stop(self):
        if self.is_stopping:
            return
        self.is_stopping = True
        socket.create_connection(self.server_address).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()
        for connection in self.accepted:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
