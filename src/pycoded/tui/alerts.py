"""Calls a user who is looking elsewhere back to the terminal."""

import time
from collections.abc import Callable

from pycoded.app.state import State

LONG_TURN_SECONDS = 20


class Alerts:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.has_focus = False  # until the terminal reports it, which some never do
        self.clock = time.monotonic
        self._write = write
        self._asked: object = None
        self._busy_since: float | None = None

    def sync(self, state: State) -> None:
        approval, dialog, is_busy = state.approval, state.dialog, state.activity is not None
        asked = approval or (dialog if dialog and dialog.is_unasked else None)
        if asked and asked is not self._asked:
            self._alert("An approval is waiting" if approval else "A question is waiting")
        self._asked = asked
        if is_busy and self._busy_since is None:
            self._busy_since = self.clock()
        elif not is_busy and self._busy_since is not None:
            if not asked and self.clock() - self._busy_since >= LONG_TURN_SECONDS:
                self._alert("The turn has ended")
            self._busy_since = None

    def _alert(self, text: str) -> None:
        if not self.has_focus:
            self._write(f"\x1b]9;pycoded: {text}\x1b\\\a")
