"""When an approval may take keys, so that it never takes those meant for the prompt."""

import math
import time
from collections.abc import Callable

TYPING_PAUSE = 1.0  # seconds
MIN_DISPLAY = 0.75  # seconds; longer than a keyboard waits before it repeats a held key
GLANCE = 0.15  # seconds; a key that comes sooner was pressed before the approval could be seen
ANSWERING_SPELL = 5.0  # seconds after an answer in which the next approval is expected
# Seconds for which a letter must stand alone to be an answer, and not the start of a word.
LETTER_PAUSE = 0.3
GRANT_PAUSE = 0.6  # for an answer that also covers later calls


class KeyGate:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._ready_at = -math.inf
        self._answered_at = -math.inf
        self._repeats_until = -math.inf
        self.is_chosen = False  # the user pressed Tab to answer, although the prompt holds a draft

    def opened(self, is_routine: bool = True, is_grave: bool = True) -> None:
        """An approval that comes unexpected starts the pause: the user may be just about to type."""
        if not (is_routine and self.is_answering):
            self.typed()
        self.shown(is_grave)
        self.expect_repeats()

    def shown(self, is_grave: bool) -> None:
        self._ready_at = max(self._ready_at, self._clock() + (MIN_DISPLAY if is_grave else GLANCE))

    def invited(self) -> None:
        """The user opened the panel, so the next key is meant for it."""
        self._ready_at, self.is_chosen = -math.inf, True

    def expect_repeats(self, seconds: float = MIN_DISPLAY) -> None:
        self._repeats_until = max(self._repeats_until, self._clock() + seconds)

    def typed(self) -> None:
        self._ready_at, self._answered_at, self.is_chosen = self._clock() + TYPING_PAUSE, -math.inf, False

    def toggle_chosen(self) -> None:
        self.is_chosen = not self.is_chosen

    def answered(self) -> None:
        self._answered_at = self._clock()

    @property
    def is_answering(self) -> bool:
        """The last thing that the user did was to answer, a moment ago."""
        return self._clock() - self._answered_at <= ANSWERING_SPELL

    @property
    def may_repeat(self) -> bool:
        """The key that ended the last thing may still be held."""
        return self._clock() < self._repeats_until

    @property
    def pause_left(self) -> float:
        return max(0.0, self._ready_at - self._clock())
