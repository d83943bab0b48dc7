"""Commands that go on running between calls."""

from collections.abc import Callable


class Background:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None  # from any thread, when one starts or ends

    @property
    def running(self) -> tuple[str, ...]:
        return ()
