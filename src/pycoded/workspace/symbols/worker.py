"""Parses in a process of its own, because odd source can crash a grammar's C code or keep it busy for minutes."""

import signal
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe

import msgspec

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import TICK_SECONDS
from pycoded.workspace.scan import Scan
from pycoded.workspace.symbols.languages import LANGUAGES, Language
from pycoded.workspace.symbols.naming import name_all

PARSE_SECONDS = 4.0  # for one file
_UNPARSED = msgspec.msgpack.encode((True, []))


class Worker:
    """Starts its process at first use, and again after a file has ended it."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def outline(self, language: Language, source: bytes, scan: Scan) -> bytes:
        """Whether the source has errors and its definitions, packed. Empty if the scan stopped first."""
        process, connection = self._running = self._running or _start()
        try:
            connection.send((LANGUAGES.index(language), source, PARSE_SECONDS))
            while not connection.poll(TICK_SECONDS):
                if scan.must_stop():
                    return b""
            return connection.recv_bytes()
        except (EOFError, ConnectionError):
            status = process.wait()
            self.close()
            if status >= 0:
                raise ToolError(f"The symbol parser failed with status {status}. Use grep.") from None
            return _UNPARSED

    def close(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        # -P and the folder keep a project's modules from being imported in place of ours.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    return process, ours


def _serve(connection: Connection) -> None:
    from pycoded.workspace.symbols.parsing import capture

    while True:
        index, source, seconds = connection.recv()
        signal.setitimer(signal.ITIMER_REAL, seconds)  # ends this process, even inside C code
        captures, has_errors = capture(LANGUAGES[index], source)
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send_bytes(msgspec.msgpack.encode((has_errors, name_all(LANGUAGES[index], captures))))


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()))
