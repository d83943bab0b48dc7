"""Completion: a list of what the word in the prompt could become."""

from collections.abc import Sequence

from pycoded.extensions.plugin import LIST_KEYS, Overlay, Plugin


class Completion(Plugin):
    """The list and its keys. A subclass says what matches the draft."""

    during_turn = False

    def matches(self, text: str) -> Sequence[tuple[str, str]]:
        """Each completion, with its description."""
        raise NotImplementedError

    def accept(self, completion: str) -> None:
        draft = self.ui.draft()
        draft.replace(0, len(draft.text), completion)

    def init_state(self) -> None:
        self._text = ""
        self._selected = 0
        self._is_closed = self._is_recalling = False

    def overlay(self) -> Overlay | None:
        if (text := self.ui.draft().text) != self._text:
            # A recalled message opens no list, which would take the keys that go on through history.
            self._text, self._selected, self._is_closed = text, 0, self._is_recalling
        self._is_recalling = False
        if self._is_closed or not (rows := self.matches(text)):
            return None
        return Overlay(
            rows, self._selected % len(rows), hint="Tab completes · Esc closes", during_turn=self.during_turn
        )

    def on_key(self, key: str) -> bool:
        if key not in LIST_KEYS:
            return False
        if (overlay := self.overlay()) is None:
            self._is_recalling = key in ("up", "down")
            return False
        if key == "tab":
            self.accept(overlay.rows[overlay.selected or 0][0])
        elif key == "escape":
            self._is_closed = True
        else:
            self._selected += 1 if key == "down" else -1
        return True


class CommandCompletion(Completion):
    name = "command-completion"

    def matches(self, text: str) -> Sequence[tuple[str, str]]:
        if not text.startswith("/"):
            return ()
        start = text.lower()
        return [(each.name, each.description) for each in self.ui.commands.by_name() if each.key.startswith(start)]
