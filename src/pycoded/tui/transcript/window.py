"""Which rows of the transcript are in view."""

from itertools import islice

from pycoded.tui.render.rows import Row
from pycoded.tui.transcript.document import Document, Place


class Window:
    def __init__(self, document: Document) -> None:
        self.top: Place | None = None  # None follows the bottom
        self.height = 0
        self.rows: list[tuple[Place, Row]] = []
        self._document = document

    def update(self) -> None:
        if self.top is not None:
            rows = list(islice(self._document.rows_from(self.top), self.height + 1))
            if len(rows) > self.height:
                self.top, self.rows = rows[0][0], rows[:-1]
                return
        self.top = None
        self.rows = list(islice(self._document.rows_before(self._document.end), self.height))[::-1]

    def hold(self) -> None:
        """Keep the first row where it is, even if the bottom then leaves the view."""
        if self.rows:
            self.top = self.rows[0][0]

    def scroll(self, distance: int) -> None:
        if not self.rows or (distance > 0 and self.top is None):
            return
        self.hold()
        first = self.rows[0][0]
        passed = self._document.rows_from(first) if distance > 0 else self._document.rows_before(first)
        for place, _ in islice(passed, distance + 1 if distance > 0 else -distance):
            self.top = place

    def resize(self, width: int, height: int) -> None:
        """Keep the same text at the top, as its block wraps anew."""
        top, document = self.top, self._document
        old_height = len(document.rows_at(top.entry, top.block)) if top else 0
        document.width, self.height = width, height
        if top and old_height:
            self.top = top._replace(row=top.row * len(document.rows_at(top.entry, top.block)) // old_height)
