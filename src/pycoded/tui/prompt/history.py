"""What was sent before, for Up and Down to recall."""


class History:
    def __init__(self) -> None:
        self._sent: list[str] = []
        self._edits: dict[int, str] = {}  # what the user left at each place, the unsent draft included
        self._index = 0

    def add(self, text: str) -> None:
        if self._sent[-1:] != [text]:
            self._sent.append(text)
        self._edits.clear()
        self._index = len(self._sent)

    def step(self, direction: int, current: str) -> str | None:
        """Return the older (-1) or newer (1) text, or None at either end."""
        index = self._index + direction
        if not 0 <= index <= len(self._sent):
            return None
        self._edits[self._index], self._index = current, index
        return self._edits[index] if index in self._edits else self._sent[index]
