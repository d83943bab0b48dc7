"""Standard output or error, whose reader may go away, as `| head` does."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO


class Stream:
    """Any thread may write. A failed write is remembered, not raised, so that the run can still wind down."""

    def __init__(self, file: TextIO | None) -> None:
        self.is_broken = False
        self.problem = ""  # why, unless it is only that the reader has left
        self._when_broken: list[Callable[[], object]] = []
        self.is_terminal = bool(file and file.isatty())
        self.takes_colour = self.is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._file = file  # None if the process was started without it
        self._lock = threading.Lock()

    def when_broken(self, listener: Callable[[], object]) -> None:
        self._when_broken.append(listener)

    def write(self, text: str | bytes) -> None:
        if self._file is None or self.is_broken:
            return
        data = memoryview(text if isinstance(text, bytes) else text.encode(self._file.encoding, "backslashreplace"))
        try:
            with self._lock:
                while data:  # unbuffered, so nothing is left to fail again at exit
                    try:
                        data = data[os.write(self._file.fileno(), data) :]
                    except BlockingIOError:  # the parent made the pipe non-blocking, and it is full
                        select.select([], [self._file], [])
        except OSError as error:
            self.problem = "" if isinstance(error, BrokenPipeError) else str(error.strerror)
            self.is_broken = True
            for listener in self._when_broken:
                listener()


@contextmanager
def reserved_stdout() -> Iterator[Stream]:
    """Meanwhile all else that is printed, as by a plugin or a program that it starts, goes to standard error."""
    if not (sys.stdout and sys.stderr):
        yield Stream(sys.stdout)
        return
    usual = sys.stdout.fileno()
    with open(os.dup(usual), "w", encoding=sys.stdout.encoding) as reserved, redirect_stdout(sys.stderr):
        os.dup2(sys.stderr.fileno(), usual)
        try:
            yield Stream(reserved)
        finally:
            os.dup2(reserved.fileno(), usual)
