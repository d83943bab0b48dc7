"""Keeps the garbage collector's pauses too short to hold up a key.

A full collection stops every thread while it visits every object, and a large project's checkpoint has a great many.
"""

import gc
import time

SLOW_SECONDS = 0.01
MAX_FREEZES = 64  # then all is visited again, since a frozen cycle that has become garbage is never freed
# In collections of the middle generation since the last full one, which tell how many objects are new.
DUE_AFTER = 5
TOO_MANY = 8  # to visit in one pause, as after a large import
UNATTENDED = 500  # then Python collects by itself, since nothing is being painted


def put_off_pythons_own() -> None:
    """Its full collections come at any moment, however many objects there are."""
    gc.set_threshold(*gc.get_threshold()[:2], UNATTENDED)


class ShortPauses:
    """What has survived a slow collection is left out of the next ones, and so is what would make one slow."""

    def __init__(self, slow_seconds: float = SLOW_SECONDS) -> None:
        self._slow_seconds = slow_seconds
        self._freezes = 0

    def collect_if_due(self) -> None:
        """Call this often. It is not in `gc.callbacks`, where it would let threads switch in the middle of C code."""
        if (count := gc.get_count()[2]) < DUE_AFTER:
            return
        is_too_much = count >= TOO_MANY
        if self._freezes == MAX_FREEZES:
            self._freezes, is_too_much = 0, False
            gc.unfreeze()
        began = time.thread_time()
        gc.collect(1 if is_too_much else 2)
        if is_too_much or time.thread_time() - began >= self._slow_seconds:
            self._freezes += 1
            gc.freeze()
