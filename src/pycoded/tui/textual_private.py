"""Every use of Textual's private names, so that an upgrade of Textual has one file to check."""

import os
import select
import signal
from codecs import getincrementaldecoder
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, cast

from textual._xterm_parser import XTermParser
from textual.app import App
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Paste
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
READ_BYTES = 65_536


def paint_now(screen: Screen[Any], widgets: Iterable[Widget]) -> None:
    """Show the widgets' changes at once. Textual's own repaint waits for a 60 Hz timer."""
    if not screen.is_current:
        return
    changed, compositor = set(widgets), screen._compositor
    if any(each._layout_required for each in (screen, *changed)):
        screen._refresh_layout()
    # Naming a hidden widget would make the compositor lay the screen out again, and send no Resize events.
    compositor.update_widgets(changed & compositor.visible_widgets.keys())
    screen.app._display(screen, compositor.render_update())


class TerminalApp(App[None], inherit_bindings=False):
    """It keeps a crash for its caller to report: Textual's traceback shows local variables, and so API keys."""

    def __init__(self) -> None:
        super().__init__(driver_class=TerminalDriver)
        self.crash: Exception | None = None

    def write_to_terminal(self, text: str) -> None:
        if self._driver:
            self._driver.write(text)

    def panic(self, *renderables: object) -> None:
        super().panic()

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or error
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        self.panic()


class InputReader:
    """Textual's parser takes a paste a character at a time, and turns escape sequences inside it into keys."""

    def __init__(self) -> None:
        self.parser = XTermParser()
        self._decode = getincrementaldecoder("utf-8")("replace").decode
        self._paste: bytearray | None = None

    def feed(self, data: bytes) -> Iterator[Message]:
        while data:
            if self._paste is None:
                typed, start, data = data.partition(PASTE_START)
                # The parser reads Alt+Enter as Enter, which would send the draft.
                if text := self._decode(typed.replace(b"\x1b\r", b"\n")):
                    yield from self.parser.feed(text)
                self._paste = bytearray() if start else None
                continue
            searched = max(len(self._paste) - len(PASTE_END), 0)
            self._paste += data
            if (end := self._paste.find(PASTE_END, searched)) < 0:
                return
            yield Paste(self._paste[:end].decode(errors="replace"))
            data, self._paste = bytes(self._paste[end + len(PASTE_END) :]), None


class _Output:
    """Once the terminal has gone, a failed write would end Textual's writer thread and block the exit."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class TerminalDriver(LinuxDriver):
    """Its input thread sleeps while idle, and reads a paste in bulk."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._file = cast(Any, _Output(cast(IO[str], self._file)))
        self._stop_reader, self._stop_writer = os.pipe()

    def disable_input(self) -> None:
        if self._key_thread and self._key_thread.is_alive():
            os.write(self._stop_writer, b".")
        super().disable_input()

    def _run_input_thread(self) -> None:
        try:
            self.run_input_thread()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._app._handle_exception, error)

    def run_input_thread(self) -> None:
        reader, timeout = InputReader(), None
        while self._stop_reader not in (ready := select.select([self.fileno, self._stop_reader], [], [], timeout)[0]):
            if not ready:  # an Esc that nothing followed is the key itself
                messages, timeout = reader.parser.tick(), None
            elif data := self._read():
                messages, timeout = reader.feed(data), ESCAPE_DELAY
            else:
                os.kill(os.getpid(), signal.SIGHUP)
                return
            for message in messages:
                self.process_message(message)
        os.read(self._stop_reader, 1)

    def _read(self) -> bytes:
        """Empty once the terminal has gone."""
        with suppress(OSError):
            return os.read(self.fileno, READ_BYTES)
        return b""
