"""Every use of Textual's private names, so that an upgrade of Textual has one file to check."""

import asyncio
import os
import re
import signal
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from rich.color import ColorSystem
from rich.segment import Segment
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS, SYNC_END, SYNC_START
from textual._keyboard_protocol import FUNCTIONAL_KEYS, MODIFIER_FUNCTIONAL_KEYS
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Key, Paste
from textual.geometry import Region
from textual.keys import Keys, _character_to_key
from textual.message import Message
from textual.screen import Screen
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from pycoded.agent.input.dragged import dragged_files
from pycoded.tui.collector import ShortPauses
from pycoded.tui.early_prompt import EarlyPrompt, is_in_foreground
from pycoded.tui.key_reports import ESC, SEQUENCE, KeyReport, latin_key, read_report
from pycoded.tui.painter import Painter
from pycoded.tui.terminal_input import (
    ALTERNATE_SCREEN,
    KITTY_REQUEST,
    OUTPUT,
    PASTE_END,
    PASTE_START,
    PAUSE,
    read_terminal,
)
from pycoded.tui.theme import PLAIN

_BLANK: Iterable[Segment] = ()
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_TEXTUALS_KITTY_REQUEST = "\x1b[>25u"  # every key as a report, with which some terminals lose composed text
# The focus, the mouse, a mode and the window's size, each short enough for Textual's parser.
_TERMINAL_REPORT = re.compile(
    r"\x1b\[(?:[IO]|<\d{1,3}(?:;-?\d{1,6}){2}[Mm]|\?\d{1,6};\d\$y|48(?:;[1-9]\d{0,4}){2}(?:;\d{1,5}){2}t)"
)
# Without the protocol a terminal sends one byte for both, and fingers have learned that.
_SAME_KEYS = {
    "ctrl+left_square_bracket": "escape",
    "ctrl+m": "enter",
    "ctrl+i": "tab",
    "ctrl+shift+minus": "ctrl+underscore",
    "ctrl+slash": "ctrl+underscore",
}


def _never_skipped(timer: Timer) -> Timer:
    """Textual drops a timer that is late before it has begun. After that of a resize, it would follow no other."""
    timer._skip = False
    return timer


class Painted(Widget):
    """A full-width widget that keeps its rows ready, so that its screen can paint them without the compositor."""

    def __init__(self) -> None:
        super().__init__()
        self.strips: Sequence[Iterable[Segment]] = ()

    def set_strips(self, strips: Sequence[Iterable[Segment]]) -> None:
        """A tuple will do for a row, and is far cheaper to make than a Strip."""
        self.strips = strips
        if isinstance(screen := self._parent, PaintedScreen):
            screen.paint_soon()

    def set_timer(self, *arguments: Any, **options: Any) -> Timer:
        return _never_skipped(super().set_timer(*arguments, **options))

    def render_lines(self, crop: Region) -> list[Strip]:
        """For a screenshot, and for the style under the mouse."""
        strips = [*self.strips[crop.y : crop.bottom], *[_BLANK] * crop.height][: crop.height]
        return [Strip(strip).crop_extend(crop.x, crop.right, PLAIN) for strip in strips]

    def render_line(self, y: int) -> Strip:
        return Strip(self.strips[y] if y < len(self.strips) else _BLANK)


class PaintedScreen(Screen[None], inherit_bindings=False):
    """Textual lays out its `Painted` children, and a `Painter` writes them. Textual would repaint all that scrolls."""

    def __init__(self) -> None:
        super().__init__()
        self._painter: Painter | None = None
        self._is_due = False
        self._pauses = ShortPauses()

    def paint_soon(self) -> None:
        if not self._is_due and self._painter:
            self._is_due = True
            asyncio.get_running_loop().call_soon(lambda: self._is_due and self.call_later(self.paint_now))

    def paint_afresh(self) -> None:
        """Write every row, since the terminal may no longer show what it was sent."""
        if self._painter:
            self._painter.forget()
            self.paint_soon()

    def paint_for_key(self) -> None:
        """Keys that come together, as they do over a slow link, are shown once."""
        waiting = cast(Any, self.app._message_queue).values
        if self.app._batch_count or (waiting and isinstance(waiting[0], Key)):
            self.paint_soon()
        else:
            self.paint_now()

    def paint_now(self) -> None:
        """Textual's own layout waits for a 60 Hz timer."""
        if self.is_current and any(each._layout_required for each in (self, *self._nodes)):
            self._layout_required = False
            self._refresh_layout()
            self.check_idle()  # a layout pauses the timer, for which other work may be waiting
        self._paint()

    def _compositor_refresh(self) -> None:
        self._compositor._dirty_regions.clear()
        self._dirty_widgets.clear()
        self._paint()
        self.app._update_mouse_over(self)

    def _paint(self) -> None:
        self._is_due, app, size = False, self.app, self._compositor.size
        if not (size and app._running and app._driver) or app._closed or app._batch_count:
            return
        rows = [_BLANK] * size.height
        for widget, (region, _) in reversed(self._compositor.visible_widgets.items()):  # the topmost comes last
            if isinstance(widget, Painted):
                top, end = max(region.y, 0), min(region.bottom, size.height)
                strips = widget.strips[top - region.y : end - region.y]
                rows[top:end] = [*strips, *[_BLANK] * (end - top - len(strips))]
        self._painter = self._painter or Painter(
            None if app.no_color else app.console._color_system or ColorSystem.TRUECOLOR
        )
        if output := self._painter.paint(rows, size.width, size.clamp_offset(app.cursor_position)):
            app._driver.write(SYNC_START + output + SYNC_END if app._sync_available else output)
        if not app.is_headless:  # or else the process is another program's
            self._pauses.collect_if_due()


class TerminalApp(App[None], inherit_bindings=False):
    """It keeps a crash for its caller to report: Textual's traceback shows local variables, and so API keys."""

    def __init__(self, early: EarlyPrompt | None) -> None:
        # Without `ansi_color`, NO_COLOR turns each of the terminal's own colours into black.
        super().__init__(driver_class=cast(Any, partial(TerminalDriver, early=early)), ansi_color=True)
        self.crash: Exception | None = None

    def typed_early(self) -> list[Message]:
        """What came before the screen took over. Anything later waits in the queue until the mount has ended."""
        return self._driver.take_early_messages() if isinstance(self._driver, TerminalDriver) else []

    def call_at_once(self, callback: Callable[[], object]) -> None:
        """Like `call_later`, whose way through the message queue costs a tenth of a frame."""
        if not self._running or self._batch_count:
            self.call_later(callback)
            return
        try:
            callback()
        except Exception as error:
            self._handle_exception(error)

    def set_timer(self, *arguments: Any, **options: Any) -> Timer:
        return _never_skipped(super().set_timer(*arguments, **options))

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
    """Turns the terminal's bytes into messages. Textual's parser gets only whole sequences that it knows.

    By itself it types out a long or unknown sequence, raises on some key reports, and finds keys inside a paste.
    """

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._decode = getincrementaldecoder("utf-8")("replace").decode
        self._unfinished = ""  # the start of a sequence, or as much of a paste as may be the start of its end
        self._paste: list[str] | None = None

    def feed(self, data: bytes) -> Iterator[Message]:
        text, self._unfinished = self._unfinished + self._decode(data), ""
        if self._paste is None and _is_unmarked_drop(text):
            yield Paste(text)
            return
        position = 0
        while position < len(text):
            if self._paste is not None:
                if (end := text.find(PASTE_END, position)) < 0:
                    end = max(len(text) - len(PASTE_END), position)
                    self._paste.append(text[position:end])
                    self._unfinished = text[end:]
                    return
                yield Paste("".join([*self._paste, text[position:end]]))
                position, self._paste = end + len(PASTE_END), None
            elif sequence := SEQUENCE.match(text, position):
                position = sequence.end()
                if sequence["unfinished"] is not None:
                    self._unfinished = sequence[0]
                elif sequence[0] == PASTE_START:
                    self._paste = []
                else:
                    yield from self._read_sequence(sequence[0])
            else:
                yield from self._keys(text[position])
                position += 1

    def pause(self) -> Iterator[Message]:
        """Nothing more has come, so an Esc was the key itself. A report that is well begun waits for its end."""
        if self._paste is None and 0 < len(self._unfinished) <= 2:
            sequence, self._unfinished = self._unfinished, ""
            yield from self._read_sequence(sequence)

    def _read_sequence(self, sequence: str) -> Iterable[Message]:
        if (report := read_report(sequence)) is not None:
            if report.place:
                return [Key(report.place, report.text)]
            return [key for each in report.text for key in self._keys(each)] or _pressed(report)
        if sequence == f"{ESC}\r":  # Textual reads Alt+Enter as Enter, which would send the draft
            return self._keys("\n")
        if _TERMINAL_REPORT.fullmatch(sequence):
            return self._parser.feed(sequence)
        if sequence in ANSI_SEQUENCES_KEYS:
            return self._keys(sequence)
        if len(sequence) != 2 or sequence[1] == "[":
            return ()
        return self._keys(sequence[1] if sequence.isascii() else latin_key(sequence[1]), with_alt=True)

    def _keys(self, sequence: str, *, with_alt: bool = False) -> list[Key]:
        return [key for key in self._parser._sequence_to_key_events(sequence, with_alt) if key.key != Keys.Ignore]


def _is_unmarked_drop(text: str) -> bool:
    """Some terminals type a dragged file's path, and do not mark it as a paste. Unlike typing, it comes in one read."""
    return len(text) > 1 and not _CONTROL.search(text) and bool(dragged_files(text))


def _pressed(report: KeyReport) -> list[Key]:
    name = _character_to_key(report.key) if len(report.key) == 1 else FUNCTIONAL_KEYS.get(report.key)
    if not name or name in MODIFIER_FUNCTIONAL_KEYS or name.endswith("_lock"):
        return []
    name = "+".join([*report.modifiers, name])
    return [Key(_SAME_KEYS.get(name, name), None)]


class _Output:
    """Once the terminal has gone, a failed write would end Textual's writer thread and block the exit."""

    def __init__(self) -> None:
        """Not on standard error, as Textual would have it: that may have been sent to a file."""
        self._file = open(OUTPUT, "w", encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class TerminalDriver(LinuxDriver):
    """It takes over from the early prompt. Its input thread sleeps while idle, and reads a paste in bulk."""

    def __init__(self, app: App[Any], early: EarlyPrompt | None, **options: Any) -> None:
        super().__init__(app, **options)
        self._file = cast(Any, _Output())
        self._stop_reader, self._stop_writer = os.pipe()
        self._early = early or EarlyPrompt()
        self._early_messages: list[Message] = []
        self._already_written: tuple[str, ...] = ()
        self._reader = InputReader()
        # Textual's own handlers can run in the middle of a write, and then wait for its lock for good.
        self._loop.add_signal_handler(signal.SIGTSTP, self._sigtstp_application)
        self._loop.add_signal_handler(signal.SIGCONT, self._sigcont_application)

    def start_application_mode(self) -> None:
        """Also called after each suspension."""
        self._reader = InputReader()  # the thread goes on with it, as the reads may end inside a paste or a letter
        self._early_messages += (message for data in self._early.end_reading() for message in self._messages(data))
        # A second switch would clear the screen, and a second request would outlast the one that ends it.
        self._already_written = (ALTERNATE_SCREEN, _TEXTUALS_KITTY_REQUEST) if self._early.is_open else ()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._already_written = ()
        self.attrs_before = self._early.hand_over() or self.attrs_before

    def _sigtstp_application(self, *_: object) -> None:
        if self._is_reading:
            super()._sigtstp_application()
        else:  # an editor has the terminal, or the screen has ended
            os.kill(os.getpid(), signal.SIGSTOP)

    def _sigcont_application(self, *_: object) -> None:
        """Textual starts again at any such signal, and a second reader would hold up the exit for good."""
        if self._must_signal_resume:
            self.resume_application_mode()
        elif self._is_reading and is_in_foreground():  # the stop gave no warning, and a shell may have drawn since
            self.suspend_application_mode()
            self.resume_application_mode()

    @property
    def _is_reading(self) -> bool:
        return bool(self._key_thread and self._key_thread.is_alive())

    def take_early_messages(self) -> list[Message]:
        messages, self._early_messages = self._early_messages, []
        return messages

    def write(self, data: str) -> None:
        if data not in self._already_written:
            super().write(KITTY_REQUEST if data == _TEXTUALS_KITTY_REQUEST else data)

    def disable_input(self) -> None:
        if self._is_reading:
            os.write(self._stop_writer, b".")
        super().disable_input()

    def _run_input_thread(self) -> None:
        try:
            self.run_input_thread()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._app._handle_exception, error)

    def run_input_thread(self) -> None:
        for data in read_terminal(self.fileno, self._stop_reader):
            for message in self._messages(data):
                self.process_message(message)

    def _messages(self, data: bytes) -> Iterator[Message]:
        return self._reader.pause() if data == PAUSE else self._reader.feed(data)
