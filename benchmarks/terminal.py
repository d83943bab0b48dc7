"""Drives the installed assistant on a pseudo-terminal. It searches raw output, so no screen emulation is timed."""

import itertools
import os
import select
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

from timing import Timing

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.installed import COMMAND, trust
from support.server import Call, Reply, ScriptedServer
from support.terminal import KEYS
from support.warm import TAKE_TERMINAL

from pycoded.settings.config import UserConfig
from pycoded.tui.panels.bars import SPINNER_SECONDS

__all__ = ["COMMAND", "END", "KEYS", "ROUTE", "Bench", "Call", "Measure", "Reply", "Terminal", "bench"]

PATIENCE = 60  # seconds
KEY_GAP = 0.01  # seconds from one key's echo to the next key
QUIET = 2 * SPINNER_SECONDS  # without output, which counts as rest
ROUTE = "openrouter"
END = "Ƒinis"  # the last word of a reply. The painter steps over unchanged ASCII, so could leave out a plain F
PROBES = [chr(code) for code in range(0x1401, 0x1660)]  # narrow letters that no sample holds


class Measure(NamedTuple):
    job: Timing
    worst_key: float

    def __str__(self) -> str:
        return f"{self.job}, key {self.worst_key * 1000:.0f} ms"


class Terminal:
    def __init__(self, argv: Sequence[object], cwd: Path, env: Mapping[str, str]) -> None:
        self._fd, child_end = os.openpty()
        os.set_blocking(self._fd, False)
        self.output = bytearray()
        self._unsent = bytearray()
        self._probes = itertools.cycle(PROBES)
        self.resize(120, 40)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", TAKE_TERMINAL, *map(str, argv)],
            cwd=cwd,
            env=env,
            stdin=child_end,
            stdout=child_end,
            stderr=child_end,
            start_new_session=True,
        )
        os.close(child_end)

    def send(self, text: str) -> None:
        self._unsent += text.encode()
        self._pump(0)

    def resize(self, columns: int, rows: int) -> None:
        termios.tcsetwinsize(self._fd, (rows, columns))

    def expect(self, text: str) -> Callable[[], bool]:
        """A test of whether `text` has been drawn, in one style, since this call."""
        wanted, start = text.encode(), len(self.output)

        def is_drawn() -> bool:
            nonlocal start
            found = self.output.find(wanted, start)
            start = found if found >= 0 else max(start, len(self.output) - len(wanted))
            return found >= 0

        return is_drawn

    def wait(self, is_done: Callable[[], object]) -> None:
        deadline = time.perf_counter() + PATIENCE
        while not is_done():
            if time.perf_counter() > deadline:
                raise TimeoutError(f"Time ran out. The last output: {bytes(self.output[-2000:])!r}")
            self._pump(0.002)

    def send_until(self, keys: str, text: str) -> None:
        is_drawn = self.expect(text)
        self.send(keys)
        self.wait(is_drawn)

    def settle(self) -> None:
        """Wait until nothing more is drawn."""
        self.wait(lambda: not self._pump(QUIET))

    def echo(self) -> float:
        """Type a letter and erase it. Return the seconds until it was drawn."""
        self.wait(lambda: not self._unsent)
        letter, start = next(self._probes), time.perf_counter()
        self.send_until(letter, letter)
        waited = time.perf_counter() - start
        self.send(KEYS["backspace"])
        return waited

    def measure(self, keys: str, until: str | Callable[[], object]) -> Measure:
        """Send `keys`, then keep typing until that text is drawn, or that test holds."""
        is_done = self.expect(until) if isinstance(until, str) else until
        start, cpu = time.perf_counter(), self.cpu_seconds()
        self.send(keys)
        waits = [self.echo()]
        while not is_done():
            if time.perf_counter() > start + PATIENCE:
                raise TimeoutError(f"Time ran out before {until!r}. The last output: {bytes(self.output[-2000:])!r}")
            next_key = time.perf_counter() + KEY_GAP
            self.wait(lambda: is_done() or time.perf_counter() > next_key)  # noqa: B023
            waits.append(self.echo())
        return Measure(Timing(time.perf_counter() - start, self.cpu_seconds() - cpu), max(waits))

    def cpu_seconds(self) -> float:
        """Of the program's threads, without its children. Linux only."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        os.close(self._fd)  # a hang-up, as closing the window would be
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(3)
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _pump(self, seconds: float) -> bool:
        readable, writable, _ = select.select([self._fd], [self._fd] if self._unsent else [], [], seconds)
        if writable:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._fd, self._unsent[:65_536])]
        if readable:
            self.output += os.read(self._fd, 65_536)
        return bool(readable or writable)


class Server(ScriptedServer):
    more_models: Sequence[str] = ()  # for OpenRouter's list

    def __init__(self) -> None:
        super().__init__()
        self._openrouter._check_parameters = lambda body: None  # quadratic in the conversation, and would be timed

    def _pages(self) -> dict[str, Any]:
        pages = super()._pages()
        rows = pages["/api/v1/models"]["data"]
        rows += [rows[0] | {"id": name, "name": name} for name in self.more_models]
        return pages


class Bench(NamedTuple):
    home: Path
    project: Path
    server: Server

    @property
    def env(self) -> dict[str, str]:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        env["PYCODED_NO_LANGUAGE_SERVERS"] = "1"  # or the figures would depend on what is installed
        return env | self.server.env(ROUTE)

    def lift_window(self, tokens: int) -> None:
        """Nothing is compacted below this."""
        self.server.window = tokens
        with patch.dict(os.environ, HOME=str(self.home)), UserConfig().edit() as config:
            config["user_config"]["compact_at"] = tokens

    @contextmanager
    def launch(self, *arguments: str, ready: str = ROUTE, **variables: str) -> Iterator[Terminal]:
        """The assistant, as soon as it has drawn `ready`. The title bar names the route once the full screen is up."""
        argv = [COMMAND, "--model", self.server.model(ROUTE), *arguments]
        terminal = Terminal(argv, self.project, self.env | variables)
        try:
            terminal.wait(terminal.expect(ready))
            yield terminal
        finally:
            terminal.close()


@contextmanager
def bench() -> Iterator[Bench]:
    """A temporary home, an empty trusted project and a scripted model."""
    sys.setswitchinterval(0.0005)  # the server's threads must not hold up the clock
    with TemporaryDirectory() as folder, Server() as server:
        home, project = Path(folder).resolve() / "home", Path(folder).resolve() / "project"
        home.mkdir()
        project.mkdir()
        trust(home, project)
        yield Bench(home, project, server)
