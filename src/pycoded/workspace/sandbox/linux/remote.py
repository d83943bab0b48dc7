"""pycoded's side of the processes in `inside/`: how they are started, and how they are asked for things."""

import locale
import os
import socket
import sys
from collections.abc import Sequence
from threading import Lock
from typing import Any

import pycoded
from pycoded.workspace.sandbox.linux import inside
from pycoded.workspace.sandbox.linux.inside.channel import Channel

PYTHON = os.path.realpath(sys.executable)  # not by way of a virtual environment, which a command may be able to write
_IS_UTF8 = sys.getfilesystemencoding() == "utf-8"
PYTHON_ENV = {} if _IS_UTF8 else {"LC_ALL": locale.setlocale(locale.LC_CTYPE)}  # both sides must spell a path alike
PACKAGE = os.path.dirname(os.path.realpath(pycoded.__file__))


def python_calling(module: str, function: str, package: str = PACKAGE) -> list[str]:
    code = f"import sys; sys.path.append(sys.argv[1]); from {inside.__name__}.{module} import {function}; {function}()"
    return [PYTHON, "-I", "-S", "-X", f"utf8={_IS_UTF8:d}", "-c", code, os.path.dirname(package)]


class Remote:
    """A process that takes requests from any thread, and the `Loopback` that it lives in."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = Lock()

    def tell(self, request: str, subject: Any, descriptors: Sequence[int]) -> None:
        with self._lock:
            self._channel.send((request, subject), descriptors)

    def ask(self, request: str, subject: Any) -> tuple[Any, list[int]]:
        with self._lock:
            self._channel.send((request, subject))
            return self._channel.receive()

    def close(self) -> None:
        with self._lock:
            self._channel.close()

    def socket(self, family: int) -> socket.socket:
        error, descriptors = self.ask("socket", int(family))
        if not descriptors:
            raise OSError(*error or ["too many open files"])
        return socket.socket(fileno=descriptors[0])
