"""The transcript as rows that can be walked from any place, in either direction.

A place names an entry, a block and a row, not a line number. So nothing outside the view has to be measured,
and no place moves when something above it changes height.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pycoded.tui.entries import CallEntry, Entry, NoticeEntry, ReasoningEntry, UserEntry
from pycoded.tui.render.rows import Row
from pycoded.tui.state import State
from pycoded.tui.transcript.sections import Section

_BLANK = (Row(),)


class Place(NamedTuple):
    entry: int
    block: int = 0  # 0 is the gap above the entry
    row: int = 0


class Document:
    def __init__(self, state: State) -> None:
        self.width = 0
        self._state = state
        self._entries: list[Entry] = []
        self._questions: list[int] = []
        self._sections: dict[int, Section] = {}  # only those that have been seen
        self._shows_details = False

    @property
    def end(self) -> Place:
        return Place(len(self._entries))

    @property
    def has_only_notices(self) -> bool:
        return all(isinstance(entry, NoticeEntry) for entry in self._entries)

    def sync(self, changed_from: int) -> None:
        known = len(self._entries)
        start = min(changed_from, known)
        with self._state.lock:
            start = min(start, len(self._state.entries))
            self._entries[start:] = self._state.entries[start:]
        self._questions[bisect_left(self._questions, start) :] = [
            index for index in range(start, len(self._entries)) if isinstance(self._entries[index], UserEntry)
        ]
        for index in range(start, known):
            if (section := self._sections.get(index)) is not None:
                section.is_stale = True
                if index >= len(self._entries) or section.entry is not self._entries[index]:
                    del self._sections[index]

    def toggle(self, index: int) -> None:
        section = self._section(index)
        section.is_expanded, section.is_stale = not section.is_expanded, True

    def can_toggle(self, index: int) -> bool:
        return isinstance(self._entries[index], CallEntry | ReasoningEntry)

    def toggle_details(self) -> None:
        self._shows_details = not self._shows_details
        for section in self._sections.values():
            section.is_expanded, section.is_stale = self._shows_details, True

    def question_above(self, place: Place) -> str | None:
        """The message that `place` answers, unless `place` is part of a message itself."""
        count = bisect_right(self._questions, place.entry)
        if not count or (index := self._questions[count - 1]) == place.entry:
            return None
        question = self._entries[index]
        return question.text if isinstance(question, UserEntry) else None

    def fraction_above(self, place: Place) -> float:
        """An estimate, in which all entries count as equally tall, as do all blocks of an entry."""
        in_block = place.row / max(len(self.rows_at(place.entry, place.block)), 1)
        in_entry = max(place.block - 1 + in_block, 0) / max(len(self._section(place.entry)), 1)
        return (place.entry + in_entry) / len(self._entries)

    def rows_from(self, start: Place) -> Iterator[tuple[Place, Row]]:
        first_block, first_row = start.block, start.row
        for entry in range(start.entry, len(self._entries)):
            for block in range(first_block, len(self._section(entry)) + 1):
                rows = self.rows_at(entry, block)
                for row in range(first_row, len(rows)):
                    yield Place(entry, block, row), rows[row]
                first_row = 0
            first_block = first_row = 0

    def rows_before(self, end: Place) -> Iterator[tuple[Place, Row]]:
        """Nearest first."""
        for entry in reversed(range(min(end.entry + 1, len(self._entries)))):
            last_block = end.block if entry == end.entry else len(self._section(entry))
            for block in range(last_block, -1, -1):
                rows = self.rows_at(entry, block)
                for row in reversed(range(min(end.row, len(rows)) if (entry, block) == end[:2] else len(rows))):
                    yield Place(entry, block, row), rows[row]

    def rows_at(self, entry: int, block: int) -> Sequence[Row]:
        section = self._section(entry)
        if block:
            return section[block - 1].rows(self.width) if block <= len(section) else ()
        return _BLANK if len(section) and not self._follows_call_closely(entry) else ()

    def _follows_call_closely(self, index: int) -> bool:
        """Calls in a row have no gaps between them."""
        if not isinstance(self._entries[index], CallEntry):
            return False
        shown_above = (self._entries[above] for above in reversed(range(index)) if len(self._section(above)))
        return isinstance(next(shown_above, None), CallEntry)

    def _section(self, index: int) -> Section:
        if (section := self._sections.get(index)) is None:
            section = self._sections[index] = Section(self._entries[index], self._shows_details)
        if section.is_stale:
            section.update(self._state)
        return section
