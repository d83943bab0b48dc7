"""Long pastes, each folded into one character of the draft so that editing stays quick."""

from collections.abc import Collection

from pycoded.terminal_text import TAB_WIDTH

FOLD_ABOVE = 4_000  # characters
MAX_MESSAGE = 8_000_000  # characters
# Lone surrogates stand for the pastes: no keyboard or decoded paste can produce one.
_MARKS = range(0xD800, 0xDFFF)
PASTED_AT = "\udfff"  # an @ that the user did not type


class Pastes:
    def __init__(self) -> None:
        self._labels: dict[int, str] = {ord("\t"): " " * TAB_WIDTH, ord(PASTED_AT): "@"}
        self._texts: dict[int, str] = {}
        self._own_paths: dict[str, Collection[str]] = {}

    def fold(self, text: str, own_paths: Collection[str] = ()) -> str:
        """Return what the draft should hold for this paste. The user did type `own_paths`, which it mentions."""
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) <= FOLD_ABOVE or len(self._texts) == len(_MARKS):
            return text
        mark = _MARKS[len(self._texts)]
        lines = text.count("\n", 0, -1) + 1
        self._texts[mark] = text.replace(PASTED_AT, "@")
        self._own_paths[chr(mark)] = own_paths
        self._labels[mark] = f"[pasted {lines:,} lines]" if lines > 1 else f"[pasted {len(text):,} characters]"
        return chr(mark)

    def unfold(self, draft: str) -> str:
        return draft.translate(self._texts)

    def own_paths(self, draft: str) -> list[str]:
        return [path for mark, paths in self._own_paths.items() if mark in draft for path in paths]

    def label(self, draft: str) -> str:
        """The draft as it is shown."""
        return draft.translate(self._labels)
