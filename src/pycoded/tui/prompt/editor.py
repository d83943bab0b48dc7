"""What each key does to the draft, which depends on where its rows wrap and on what was sent before."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from functools import lru_cache

from rich.cells import cell_len

from pycoded.agent.mentions import MENTION, Typed, mentioned_paths
from pycoded.app.cells import wrap
from pycoded.app.draft import Draft
from pycoded.terminal_text import visible
from pycoded.tui.prompt.pastes import PASTED_AT, Pastes

_wrap = lru_cache(maxsize=256)(wrap)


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


class WrappedDraft:
    """`spell` gives the text to draw, and must spell each character the same wherever it stands."""

    def __init__(self, text: str, width: int, spell: Callable[[str], str]) -> None:
        self._text, self._spell = text, spell
        self.rows: list[str] = []
        self._starts: list[int] = []  # of each row, in the spelled text
        start = 0
        for line in spell(text).split("\n"):
            for row in _wrap(line, width):
                self.rows.append(row)
                self._starts.append(start)
                start += len(row)
            start += 1

    def locate(self, position: int) -> tuple[int, int]:
        """The row and the cell of a position in the draft."""
        index = len(self._spell(self._text[:position]))
        row = bisect_right(self._starts, index) - 1
        return row, cell_len(self.rows[row][: index - self._starts[row]])

    def position_at(self, row: int, cell: int) -> int:
        """The last position that is not past that cell."""
        return bisect_left(range(len(self._text) + 1), (row, cell + 1), key=self.locate) - 1


def _by_key(places: dict[str, Callable[[Draft], int]]) -> dict[str, Callable[[Draft], int]]:
    return {key: place for keys, place in places.items() for key in keys.split()}


MOVES = _by_key(
    {
        "left ctrl+b": Draft.left,
        "right ctrl+f": Draft.right,
        "ctrl+left alt+left alt+b": Draft.word_left,
        "ctrl+right alt+right alt+f": Draft.word_right,
        "home ctrl+a": Draft.line_start,
        "end ctrl+e": Draft.line_end,
        "ctrl+home": lambda draft: 0,
        "ctrl+end": lambda draft: len(draft.text),
    }
)
DELETES = _by_key({"backspace shift+backspace ctrl+h": Draft.left, "delete ctrl+d": Draft.right})
CUTS = _by_key(
    {
        "ctrl+w": Draft.token_left,
        "alt+backspace ctrl+backspace": Draft.word_left,
        "alt+d alt+delete ctrl+delete": Draft.word_right,
        "ctrl+u": Draft.line_start,
        "ctrl+k": Draft.line_end_or_next,
    }
)


class Editor:
    def __init__(self, draft: Draft | None = None) -> None:
        self.draft = draft or Draft()
        self.width = 80
        self._history = History()
        self._pastes = Pastes()
        self._cut = ""

    @property
    def message(self) -> str:
        return self._pastes.unfold(self.draft.text.replace(PASTED_AT, "@"))

    def typed(self) -> Typed:
        """The message as it would be sent."""
        draft = self.draft.text  # still folded: searching a long paste would hold up the keys
        return Typed(self.message.strip("\n").rstrip(), [*mentioned_paths(draft), *self._pastes.own_paths(draft)])

    def as_draft(self, text: str, own_paths: Collection[str]) -> str:
        """What the draft should hold for text from elsewhere: as if pasted, but for those paths."""
        marked = MENTION.sub(lambda at: at[0] if (at[1] or at[2]) in own_paths else at[0].replace("@", PASTED_AT), text)
        return self._pastes.fold(marked, own_paths)

    def take_back(self, message: Typed) -> None:
        """Put a message that was not sent before the draft, and leave the cursor where it is typing."""
        draft = self.draft
        text, cursor = self.as_draft(message, message.own_paths) + "\n\n" * bool(draft.text), draft.cursor
        draft.replace(0, 0, text)
        draft.cursor += cursor

    def wrapped(self) -> WrappedDraft:
        return WrappedDraft(self.draft.text, self.width, lambda text: visible(self._pastes.label(text)))

    def press(self, key: str, character: str | None) -> None:
        draft = self.draft
        if key in MOVES:
            draft.cursor = MOVES[key](draft)
        elif key in DELETES:
            draft.delete_to(DELETES[key](draft))
        elif key in CUTS:
            self._cut = draft.delete_to(CUTS[key](draft)) or self._cut
        elif key in ("up", "down"):
            self._move_vertically(-1 if key == "up" else 1)
        elif key in ("ctrl+j", "shift+enter", "alt+enter"):
            draft.insert("\n")
        elif key in ("ctrl+z", "ctrl+underscore", "super+z"):
            draft.undo()
        elif key in ("ctrl+r", "ctrl+shift+z", "shift+super+z"):
            draft.redo()
        elif key == "ctrl+y":
            draft.insert(self._cut)
        elif character and character >= " " and not key.startswith("alt+"):
            draft.insert(character)

    def paste(self, text: str) -> None:
        self.draft.insert(self._pastes.fold(text).replace("@", PASTED_AT))

    def finish(self) -> None:
        """The draft was sent: remember it, and start another."""
        self._history.add(self.draft.text)
        self.draft.reset()

    def _move_vertically(self, direction: int) -> None:
        wrapped = self.wrapped()
        row, cell = wrapped.locate(self.draft.cursor)
        if 0 <= row + direction < len(wrapped.rows):
            position = wrapped.position_at(row + direction, cell)
            # A folded paste can span rows, and has no position inside it.
            self.draft.cursor = position if position != self.draft.cursor else self.draft.right()
        elif (recalled := self._history.step(direction, self.draft.text)) is not None:
            self.draft.set(recalled)
