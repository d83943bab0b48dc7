"""Listens, dials and copies bytes, for the proxy and for forwarded ports."""

import contextlib
import errno
import resource
import select
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from threading import Lock, Semaphore, Thread

MAX_CONNECTIONS = 512
CONNECT_SECONDS = 15
CHUNK_BYTES = 256 * 1024
LOOPBACK_ADDRESSES: dict[int, str] = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

NewSocket = Callable[[int], socket.socket]  # given an address family. `socket.socket` makes one on the real network
Serve = Callable[[socket.socket], None]
Rewrite = Callable[[bytes], bytes]


def bind_loopback(
    new_socket: NewSocket, port: int, families: Iterable[int] = LOOPBACK_ADDRESSES
) -> list[socket.socket]:
    """Listening sockets for each of those families that the network has. Raises OSError if any is refused."""
    bound: list[socket.socket] = []
    with contextlib.ExitStack() as undo:
        for family in families:
            try:
                bound.append(undo.enter_context(_bind(new_socket, family, port)))
            except OSError as error:
                if family == socket.AF_INET or error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                    raise
        undo.pop_all()
    return bound


def _bind(new_socket: NewSocket, family: int, port: int) -> socket.socket:
    listener = new_socket(family)
    with _closed_on_failure(listener):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK_ADDRESSES[family], port))
        listener.listen(socket.SOMAXCONN)
    return listener


@contextlib.contextmanager
def _closed_on_failure(made: socket.socket) -> Iterator[None]:
    try:
        yield
    except BaseException:
        made.close()
        raise


def dial(new_socket: NewSocket, addresses: Iterable[str], port: int) -> socket.socket:
    """The first of the addresses that answers. Raises OSError for the first failure."""
    failures = []
    for address in addresses:
        try:
            server = new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            with _closed_on_failure(server):
                server.settimeout(CONNECT_SECONDS)
                server.connect((address, port))
            return server
        except OSError as error:
            failures.append(error)
    raise failures[0]


def dial_loopback(new_socket: NewSocket, port: int) -> socket.socket:
    return dial(new_socket, LOOPBACK_ADDRESSES.values(), port)


class Service:
    """One port that is listened on, and its open connections."""

    def __init__(self, listeners: list[socket.socket], serve: Serve) -> None:
        self.listeners = listeners
        self.serve = serve
        self.clients: set[socket.socket] = set()


class Switchboard:
    """One thread sleeps until a connection arrives at any service, and gives it a thread of its own."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._services: set[Service] = set()
        self._selector: selectors.BaseSelector | None = None
        self._bell: socket.socket | None = None  # closing it ends the thread
        self._is_closed = False
        # A connection takes two descriptors, and half of them are left for the rest of pycoded.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._room = Semaphore(descriptors // 4 if 0 < descriptors < 4 * MAX_CONNECTIONS else MAX_CONNECTIONS)

    def open(self, listeners: list[socket.socket], serve: Serve) -> Service:
        service = Service(listeners, serve)
        with self._lock:
            if self._is_closed:
                self._stop_listening(service)
                return service
            if not self._selector:
                self._selector = selectors.DefaultSelector()
                self._bell, heard = socket.socketpair()
                self._selector.register(heard, selectors.EVENT_READ)
                Thread(target=self._run, args=(self._selector, heard), name="pycoded-listener", daemon=True).start()
            self._services.add(service)
            for listener in listeners:
                listener.setblocking(False)
                self._selector.register(listener, selectors.EVENT_READ, service)
        return service

    def shut(self, service: Service, *, cut: bool = True) -> None:
        """Its port is free on return. Without `cut`, the connections that are open go on."""
        with self._lock:
            self._stop_listening(service)
            for client in service.clients if cut else ():
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
            if cut or not service.clients:
                self._services.discard(service)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            services = list(self._services)
        for service in services:
            self.shut(service)
        if self._bell:
            self._bell.close()

    def _stop_listening(self, service: Service) -> None:
        while service.listeners:
            with service.listeners.pop() as listener:
                if self._selector and service in self._services:
                    self._selector.unregister(listener)

    def _run(self, selector: selectors.BaseSelector, heard: socket.socket) -> None:
        with selector, heard:
            while True:
                for key, _ in selector.select():
                    if key.fileobj is heard:
                        return
                    assert isinstance(key.fileobj, socket.socket)
                    self._room.acquire()  # past the limit, connections wait in the kernel's queue
                    if not self._accept(key.fileobj, key.data):
                        self._room.release()

    def _accept(self, listener: socket.socket, service: Service) -> bool:
        try:
            with self._lock:
                client = listener.accept()[0]
                service.clients.add(client)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                time.sleep(0.1)  # the listener stays ready, so this would spin
            return False
        Thread(target=self._serve, args=(service, client), name="pycoded-connection", daemon=True).start()
        return True

    def _serve(self, service: Service, client: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError):
                service.serve(client)
        finally:
            with self._lock:
                service.clients.discard(client)
                client.close()
                if not service.listeners and not service.clients:
                    self._services.discard(service)
            self._room.release()


class Flow:
    """One direction of a connection. `first` is sent before anything is read."""

    def __init__(
        self, source: socket.socket, sink: socket.socket, first: bytes = b"", rewrite: Rewrite | None = None
    ) -> None:
        self.source, self.sink = source, sink
        self.unsent = memoryview(first)
        self.has_ended = False
        self._rewrite = rewrite

    def advance(self) -> None:
        """Move one chunk, as far as that goes without waiting."""
        try:
            if not self.unsent:
                chunk = self.source.recv(CHUNK_BYTES)
                if not chunk:
                    return self._end()
                self.unsent = memoryview(self._rewrite(chunk) if self._rewrite else chunk)
            if self.unsent:
                self.unsent = self.unsent[self.sink.send(self.unsent) :]
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            self._end()  # the other direction may still hold an answer

    def _end(self) -> None:
        self.has_ended = True
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.sink, socket.SHUT_WR)  # a TLS socket's own method would stop decrypting too


def relay(there: Flow, back: Flow, idle_seconds: float | None = None) -> None:
    """Copy both ways until both have ended, or one side has gone, or nothing has moved for that long."""
    for flow in (there, back):
        flow.source.setblocking(False)
        flow.source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while live := [flow for flow in (there, back) if not flow.has_ended]:
        # A side that has finished sending is still watched, with no events, to learn when it hangs up altogether.
        wanted = {flow.source: 0 for flow in (there, back) if flow.has_ended}
        for flow in live:
            side, event = (flow.sink, select.POLLOUT) if flow.unsent else (flow.source, select.POLLIN)
            wanted[side] = wanted.get(side, 0) | event
        poll = select.poll()
        for side, events in wanted.items():
            poll.register(side, events)
        ready = dict(poll.poll(idle_seconds and idle_seconds * 1000))
        if not ready or any(side.fileno() in ready for side, events in wanted.items() if not events):
            return
        for flow in live:
            if (flow.sink if flow.unsent else flow.source).fileno() in ready:
                flow.advance()


def join(client: socket.socket, server: socket.socket) -> None:
    with server:
        relay(Flow(client, server), Flow(server, client))
