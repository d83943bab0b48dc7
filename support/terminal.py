"""A program in a real pseudo-terminal, and the screen that a terminal would show for it."""

import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import threading
from contextlib import suppress
from copy import copy

import pyte

from support import warm

PATIENCE = 60  # seconds; only a failing test waits this long
GRACE = 3  # seconds for a program to leave after a hang-up
ESCAPE_GAP = 0.3  # seconds; a key that follows Esc sooner is read as part of one sequence
ALTERNATE_SCREEN = 1049
FULL_SCREEN = "[agent]"  # in the title bar. The placeholder is drawn earlier, before Textual has loaded
SPINNER = re.compile("[\u2801-\u28ff]")

KEYS = {
    "enter": "\r",
    "shift+enter": "\x1b[13;2u",
    "escape": "\x1b",
    "tab": "\t",
    "shift+tab": "\x1b[Z",
    "space": " ",
    "backspace": "\x7f",
    "delete": "\x1b[3~",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
} | {f"ctrl+{chr(ord('a') + index)}": chr(index + 1) for index in range(26)}


class Screen(pyte.Screen):
    def __init__(self, size, answer):
        super().__init__(*size)
        self.write_process_input = answer  # cursor position reports, which prompt libraries wait for
        self._main = None  # the ordinary screen and its cursor, while a full-screen program covers them

    def set_mode(self, *modes, **options):
        if ALTERNATE_SCREEN in modes and self._main is None:
            self._main = dict(self.buffer), copy(self.cursor)
            self.buffer.clear()
        super().set_mode(*modes, **options)

    def reset_mode(self, *modes, **options):
        if ALTERNATE_SCREEN in modes and self._main is not None:
            (rows, self.cursor), self._main = self._main, None
            self.buffer.clear()
            self.buffer.update(rows)
        super().reset_mode(*modes, **options)

    def text(self):
        rows = ("".join(self.buffer[y][x].data for x in range(self.columns)) for y in range(self.lines))
        return "\n".join(row.rstrip() for row in rows)


class Stream(pyte.ByteStream):
    """Skips the keyboard protocol's `CSI < u` and `CSI = u`, which pyte would print, by making them private."""

    def __init__(self, screen):
        super().__init__(screen)
        self._tail = b""

    def feed(self, data):
        joined = self._tail + data
        private = joined.replace(b"\x1b[<", b"\x1b[?").replace(b"\x1b[=", b"\x1b[?")
        super().feed(private[len(self._tail) :])
        self._tail = joined[-2:]


class Terminal:
    def __init__(self, argv, cwd, env, size=(100, 30), may_fork=False):
        self._fd, child_end = os.openpty()
        self.first_settings = self.settings
        self.device = os.ttyname(child_end)
        self._raw = bytearray()
        self._screen = Screen(size, self.type)
        self._changed = threading.Condition()
        self._has_ended = False
        self.resize(*size)
        self.process = warm.Process(
            argv,
            cwd=cwd,
            env={"TERM": "xterm-256color", "COLORTERM": "truecolor", **env},
            stdin=child_end,
            stdout=child_end,
            stderr=child_end,
            takes_terminal=True,
            may_fork=may_fork,
        )
        os.close(child_end)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def screen(self):
        with self._changed:
            return self._screen.text()

    @property
    def raw(self):
        """Every byte that the program has written."""
        with self._changed:
            return bytes(self._raw)

    @property
    def settings(self):
        return termios.tcgetattr(self._fd)

    def type(self, text):
        data = text if isinstance(text, bytes) else text.encode()
        while data:
            data = data[os.write(self._fd, data) :]

    def press(self, *keys):
        for key in keys:
            self.type(key if len(key) == 1 else KEYS[key])
            if key == "escape":
                with self._changed:
                    self._changed.wait_for(lambda: self._has_ended, ESCAPE_GAP)

    def say(self, text):
        """Send a message or a command, once no turn is running."""
        self.wait_for(lambda screen: not SPINNER.search(screen))
        self.type(f"{text}\r")

    def answer(self, subject, key):
        """Press a key when the approval that shows `subject` takes keys."""
        self.wait_for(lambda screen: subject in screen and "y/Enter " in screen)
        self.press(key)

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def resize(self, columns, rows):
        with self._changed:
            self._screen.resize(rows, columns)
            fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def wait_for(self, expected, timeout=PATIENCE):
        """Wait until the screen holds this text, or `expected(screen)` is true, and return the screen."""
        matches = expected if callable(expected) else lambda screen: expected in screen
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or matches(self.screen), timeout)
            if not matches(screen := self.screen):
                reason = "The program ended" if self._has_ended else "Time ran out"
                raise AssertionError(f"{reason} before {expected!r} appeared. The screen:\n{screen}")
            return screen

    def wait_for_exit(self, timeout=PATIENCE):
        """Return the exit status, once the last output is on the screen."""
        try:
            status = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"The program is still running. The screen:\n{self.screen}") from None
        self._reader.join(GRACE)
        return status

    def close(self):
        """Hang up, as closing the window would, and kill the program if it stays."""
        if self._fd is None:
            return
        for ending in (signal.SIGHUP, signal.SIGKILL):
            if self.process.poll() is None:
                os.killpg(self.process.pid, ending)
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(GRACE)
        self._reader.join(GRACE)
        os.close(self._fd)
        self._fd = None

    def _read(self):
        stream = Stream(self._screen)
        try:
            with suppress(OSError):  # how Linux reports that the other end has closed
                while data := os.read(self._fd, 65536):
                    with self._changed:
                        self._raw += data
                        stream.feed(data)
                        self._changed.notify_all()
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()
