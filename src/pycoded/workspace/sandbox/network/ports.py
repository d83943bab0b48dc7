"""Ports that cross between networks: granted ones lead in, and a job's lead out and into other commands' networks."""

import contextlib
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from threading import Event, Lock, Thread

from pycoded.workspace.sandbox.network.connections import Service, Switchboard, bind_loopback, dial_loopback, join
from pycoded.workspace.sandbox.network.proxy import PROXY_PORT
from pycoded.workspace.sandbox.plan import Confined, Loopback

MAX_JOB_PORTS = 64
POLL_SECONDS = 0.5
QUICK_POLL_SECONDS = 0.01  # while a command in another network may be waiting for a job's port
Report = Callable[[int], None]


class Ports:
    def __init__(self, switchboard: Switchboard, on_published: Report, on_taken: Report) -> None:
        self._switchboard = switchboard
        self._on_published, self._on_taken = on_published, on_taken
        self._lock = Lock()
        self._granted: Counter[int] = Counter()
        self._jobs: list[Confined] = []
        self._served: dict[int, Loopback] = {}  # the jobs' ports, and where each is listened on
        # What we listen on in each network, and outside. None marks a port that was taken, and is not tried again.
        self._inside: dict[Loopback, dict[int, Service | None]] = {}
        self._outside: dict[int, Service | None] = {}
        self._wake: Event | None = None  # set while the polling thread runs

    @property
    def granted(self) -> set[int]:
        with self._lock:
            return set(self._granted)

    @property
    def published(self) -> set[int]:
        with self._lock:
            return {port for port, service in self._outside.items() if service}

    def attach(self, loopback: Loopback) -> None:
        with self._lock:
            self._inside[loopback] = {}
            if self._wake:
                self._wake.set()
        self._refresh()

    def detach(self, loopback: Loopback) -> None:
        with self._lock:
            for service in filter(None, self._inside.pop(loopback, {}).values()):
                self._switchboard.shut(service)
            self._served = {port: where for port, where in self._served.items() if where is not loopback}
        self._refresh(scan=False)

    def grant(self, ports: Iterable[int], holds: int) -> None:
        with self._lock:
            self._granted.update(dict.fromkeys(ports, holds))
            self._granted = +self._granted
        self._refresh(scan=False)

    def add_job(self, job: Confined) -> None:
        with self._lock:
            self._jobs.append(job)
            if not self._wake:
                self._wake = Event()
                Thread(target=self._poll, args=(self._wake,), name="pycoded-ports", daemon=True).start()

    def remove_job(self, job: Confined) -> None:
        with self._lock:
            self._jobs = [other for other in self._jobs if other is not job]
            self._stop_polling_if_idle()
        self._refresh()

    def close(self) -> None:
        with self._lock:
            self._jobs.clear()
            self._inside.clear()
            self._stop_polling_if_idle()

    def _stop_polling_if_idle(self) -> None:
        if self._wake and not self._jobs:
            wake, self._wake = self._wake, None
            wake.set()

    def _poll(self, wake: Event) -> None:
        while self._wake is wake:
            began = time.thread_time()
            self._refresh()
            quick = max(QUICK_POLL_SECONDS, 20 * (time.thread_time() - began))
            wake.wait(min(quick, POLL_SECONDS) if len(self._inside) > 1 else POLL_SECONDS)
            wake.clear()

    def _refresh(self, *, scan: bool = True) -> None:
        """Listen on just the ports that should cross now."""
        with self._lock:
            if scan:
                self._served = self._scan()
            for loopback, services in self._inside.items():
                wanted = {*self._granted, *(port for port, where in self._served.items() if where is not loopback)}
                for service in filter(None, [services.pop(port) for port in services.keys() - wanted]):
                    self._switchboard.shut(service)
                for port in wanted - services.keys():
                    services[port] = self._open(loopback, port)
            for service in filter(None, [self._outside.pop(port) for port in self._outside.keys() - self._served]):
                self._switchboard.shut(service, cut=False)  # a server that is stopping may finish its answers
            new = {port: self._open(None, port) for port in self._served if port not in self._outside}
            self._outside |= new
        for port, published in new.items():
            (self._on_published if published else self._on_taken)(port)

    def _scan(self) -> dict[int, Loopback]:
        served: dict[int, Loopback] = {}
        for loopback in dict.fromkeys(job.loopback for job in self._jobs):
            if loopback in self._inside:
                assert loopback
                with contextlib.suppress(OSError):
                    for port in loopback.listening():
                        if port != PROXY_PORT and not self._inside[loopback].get(port) and len(served) < MAX_JOB_PORTS:
                            served.setdefault(port, loopback)
        return served

    def _open(self, where: Loopback | None, port: int) -> Service | None:
        try:
            listeners = bind_loopback(where.socket if where else socket.socket, port)
        except OSError:
            return None
        return self._switchboard.open(listeners, partial(self._carry, where, port))

    def _carry(self, origin: Loopback | None, port: int, client: socket.socket) -> None:
        target = self._served.get(port)
        if target and target is not origin:
            join(client, dial_loopback(target.socket, port))
        elif origin and port in self._granted:
            join(client, dial_loopback(socket.socket, port))
