"""Separates the reasoning that some models write at the start of their text, between think tags."""

from pycoded.messages import ReasoningDelta, TextDelta

OPEN, CLOSE = "<think>", "</think>"
LONGEST_LEAD = 64  # blank characters that may come before the opening tag

Piece = TextDelta | ReasoningDelta


class ThinkTags:
    def __init__(self) -> None:
        self._state = self._start
        self._held = ""  # may yet turn out to be part of a tag

    def feed(self, text: str) -> list[Piece]:
        text, self._held = self._held + text, ""
        return self._state(text)

    def flush(self) -> list[Piece]:
        kind = ReasoningDelta if self._state == self._thinking else TextDelta
        return [kind(self._held)] if self._held else []

    def _start(self, text: str) -> list[Piece]:
        start = text.lstrip()
        if len(text) - len(start) <= LONGEST_LEAD:
            if start.startswith(OPEN):
                self._state = self._thinking
                return self._thinking(start.removeprefix(OPEN))
            if OPEN.startswith(start):
                self._held = text
                return []
        self._state = self._answering
        return self._answering(text)

    def _thinking(self, text: str) -> list[Piece]:
        thought, closed, rest = text.partition(CLOSE)
        if closed:
            self._state = self._after_thinking
        elif (start := text.rfind("<")) >= 0 and CLOSE.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        pieces: list[Piece] = [ReasoningDelta(thought)] if thought else []
        return pieces + self._after_thinking(rest)

    def _after_thinking(self, text: str) -> list[Piece]:
        if not (text := text.lstrip()):
            return []
        self._state = self._answering
        return self._answering(text)

    def _answering(self, text: str) -> list[Piece]:
        return [TextDelta(text)]
