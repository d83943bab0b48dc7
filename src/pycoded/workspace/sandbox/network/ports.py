"""Ports that cross between networks: granted ones lead in, and a job's lead out and into other commands' networks."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from threading import Event, Lock, Thread

from pycoded.workspace.sandbox.network.connections import Service, Switchboard, bind_loopback, dial_loopback, join
from pycoded.workspace.sandbox.network.job_ports import JobPorts
from pycoded.workspace.sandbox.plan import Loopback

POLL_SECONDS = 0.5
QUICK_POLL_SECONDS = 0.01  # while a command in another network may be waiting for a job's port
# Linux picks a port from here up for a server that asks for any. Those of tests and workers are mostly soon gone.
FIRST_RANDOM_PORT = 32768
RANDOM_PORT_SECONDS = 2.0
Report = Callable[[int], None]
Services = dict[int, Service | None]  # None for a port that was taken. It is left to its owner, even during a restart


class Ports:
    def __init__(self, switchboard: Switchboard, on_published: Report, on_taken: Report) -> None:
        self._switchboard = switchboard
        self._on_published, self._on_taken = on_published, on_taken
        self._lock = Lock()
        self._granted: Counter[int] = Counter()
        self._jobs: list[JobPorts] = []
        self._served: dict[int, JobPorts] = {}
        self._inside: dict[Loopback, Services] = {}
        self._outside: Services = {}
        self._wake: Event | None = None  # that of the polling thread, which runs only while there are jobs

    @property
    def granted(self) -> set[int]:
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
        self._refresh(self._jobs)

    def detach(self, loopback: Loopback) -> None:
        with self._lock:
            services = self._inside.pop(loopback, {})
            self._listen_on((), loopback, services, cut=list(services))
        self._refresh()

    def grant(self, ports: Iterable[int], holds: int) -> None:
        with self._lock:
            before, self._granted = self._granted, self._granted + Counter(dict.fromkeys(ports, holds))
            ended = before.keys() - self._granted.keys() - self._served.keys()
            for loopback, services in self._inside.items():
                self._listen_on(services.keys() - ended, loopback, services, cut=ended)
        self._refresh()

    def add_job(self, job: JobPorts) -> None:
        with self._lock:
            self._jobs = [*self._jobs, job]
            if not self._wake:
                self._wake = Event()
                Thread(target=self._poll, args=(self._wake,), name="pycoded-ports", daemon=True).start()

    def remove_job(self, job: JobPorts) -> None:
        with self._lock:
            self._jobs = [other for other in self._jobs if other is not job]
            self._stop_polling_if_idle()
        self._refresh()

    def close(self) -> None:
        with self._lock:
            self._jobs, self._inside = [], {}
            self._stop_polling_if_idle()

    def _stop_polling_if_idle(self) -> None:
        if self._wake and not self._jobs:
            wake, self._wake = self._wake, None
            wake.set()

    def _poll(self, wake: Event) -> None:
        next_full_scan = 0.0
        while self._wake is wake:
            began, jobs = time.thread_time(), self._jobs
            if time.monotonic() >= next_full_scan:
                next_full_scan = time.monotonic() + POLL_SECONDS
                self._refresh(jobs)
            elif changed := [job for job in jobs if job.may_have_changed]:
                self._refresh(changed)
            quick = max(QUICK_POLL_SECONDS, 20 * (time.thread_time() - began))  # at most a twentieth of a core
            wake.wait(min(quick, POLL_SECONDS) if len(self._inside) > 1 else POLL_SECONDS)
            wake.clear()

    def _refresh(self, scanned: Iterable[JobPorts] = ()) -> None:
        """Listen on just the ports that should cross now."""
        with self._lock:
            for job in scanned:
                job.scan()
            jobs = [job for job in reversed(self._jobs) if job.loopback in self._inside]
            self._served = served = {port: job for job in jobs for port in job.since}
            for loopback, services in self._inside.items():
                of_others = [port for port, job in served.items() if job.loopback is not loopback]
                self._listen_on({*self._granted, *of_others}, loopback, services)
            settled = time.monotonic() - RANDOM_PORT_SECONDS
            lasting = [port for port, job in served.items() if port < FIRST_RANDOM_PORT or job.since[port] <= settled]
            self._listen_on(lasting, None, self._outside)
            outcomes = [(port, service is not None) for port, service in self._outside.items()]
            news = [outcome for outcome in outcomes if outcome not in served[outcome[0]].reported]
            for outcome in news:
                served[outcome[0]].reported.add(outcome)
        for port, is_published in news:
            (self._on_published if is_published else self._on_taken)(port)

    def _listen_on(
        self, ports: Collection[int], where: Loopback | None, services: Services, cut: Collection[int] = ()
    ) -> None:
        """Connections outlive their port, so that a job that is stopping can finish its answers, unless it is `cut`."""
        for port in services.keys() - ports:
            if service := services.pop(port):
                self._switchboard.shut(service, cut=port in cut)
        for port in set(ports) - services.keys():
            try:
                listeners = bind_loopback(where.socket if where else socket.socket, port)
                services[port] = self._switchboard.open(listeners, partial(self._carry, where, port))
            except OSError:
                services[port] = None

    def _carry(self, origin: Loopback | None, port: int, client: socket.socket) -> None:
        job = self._served.get(port)
        if job and job.loopback is not origin:
            join(client, dial_loopback(job.loopback.socket, port))
        elif origin and port in self._granted:
            join(client, dial_loopback(socket.socket, port))
