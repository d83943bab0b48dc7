"""Which ports a job listens on, as Linux's /proc tells. Other commands may share its network."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pycoded.workspace.sandbox.plan import Loopback

MAX_JOB_PORTS = 64
_LOOKS = 3  # before a socket counts as another's: one look can miss a process that is just forking
_LISTENING = "0A"


class JobPorts:
    def __init__(self, pid: int, loopback: Loopback) -> None:
        self.loopback = loopback
        self.since: dict[int, float] = {}  # each port, and when it was first seen
        self.reported: set[tuple[int, bool]] = set()  # each port, and whether it could be published
        self._pid = pid
        self._own: set[int] = set()  # the inodes of its listening sockets
        self._looks: Counter[int] = Counter()
        self._counts: list[list[str]] = []

    @property
    def may_have_changed(self) -> bool:
        """A scan takes milliseconds, as the kernel walks the whole machine's table. Counting sockets does not."""
        return self._count_sockets() != self._counts

    def scan(self) -> None:
        self._counts = self._count_sockets()
        rows = [line.split() for table in ("tcp", "tcp6") for line in self._lines(table)[1:]]
        ports = {int(row[9]): int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
        self._looks = Counter({inode: self._looks[inode] + 1 for inode in ports.keys() - self._own})
        if any(looks <= _LOOKS for looks in self._looks.values()):
            self._own.update(_open_sockets(self._pid))
        self._own &= ports.keys()
        own_ports = sorted({ports[inode] for inode in self._own})[:MAX_JOB_PORTS]
        self.since = {port: self.since.get(port, time.monotonic()) for port in own_ports}

    def _count_sockets(self) -> list[list[str]]:
        lines = [*self._lines("sockstat"), *self._lines("sockstat6")]
        return [line.split()[:3] for line in lines if line.startswith("TCP")]  # as in "TCP: inuse 2"

    def _lines(self, table: str) -> list[str]:
        with contextlib.suppress(OSError):  # the job has ended, or there is no IPv6
            return Path(f"/proc/{self._pid}/net/{table}").read_text().splitlines()
        return []


def _open_sockets(pid: int) -> Iterator[int]:
    """The inodes of the sockets that a process's descendants hold."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
                for descriptor in descriptors:
                    with contextlib.suppress(OSError):
                        if (target := os.readlink(descriptor)).startswith("socket:["):
                            yield int(target.removeprefix("socket:[").removesuffix("]"))
