"""The widget that draws the transcript: which of its rows are in view, and which are selected."""

from dataclasses import dataclass
from itertools import islice, takewhile

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from pycoded import __version__
from pycoded.app.state import Entry, State
from pycoded.tui import theme
from pycoded.tui.render.loading import or_when_loaded
from pycoded.tui.render.rows import Row, Spans, cells_of, copied_text, divide, text_of
from pycoded.tui.textual_private import Painted
from pycoded.tui.transcript.document import Document, Place

_LOGO = (
    "┌─┐┬ ┬┌─┐┌─┐┌┬┐┌─┐┌┬┐",
    "├─┘└┬┘│  │ │ ││├┤  ││",
    "┴   ┴ └─┘└─┘─┴┘└─┘─┴┘",
)
_WELCOME = (
    *((line, theme.ACCENT) for line in _LOGO),
    (f"pycoded {__version__}", theme.MUTED),
    ("", theme.PLAIN),
    ("Ask a question or describe a change.", theme.PLAIN),
    ("/help lists the commands and keys.", theme.MUTED),
)
WHEEL_ROWS = 3
PAGE_OVERLAP = 2
_MARGIN = Segment(" ", theme.PLAIN)
_THUMB = Segment("▐", theme.MUTED)
_BLANK = Row()
_PLACES_PER_LEVEL = 1 << 32


class Viewport:
    """The rows of the transcript that are in view."""

    def __init__(self, document: Document) -> None:
        self.top: Place | None = None  # None follows the bottom
        self.height = 0
        self.rows: list[tuple[Place, Row]] = []
        self._document = document
        self._distance = 0  # from `rows`, still to be scrolled

    def update(self) -> None:
        """If it is given up halfway, the next one does the same."""
        top = self._scrolled() if self._distance else self.top
        self.top, self.rows = self._view_from(top)
        self._distance = 0

    def _view_from(self, top: Place | None) -> tuple[Place | None, list[tuple[Place, Row]]]:
        if top is not None:
            rows = list(islice(self._document.rows_from(top), self.height + 1))
            if len(rows) > self.height:
                return rows[0][0], rows[:-1]
        return None, list(islice(self._document.rows_before(self._document.end), self.height))[::-1]

    def follow(self) -> None:
        self.top, self._distance = None, 0

    def hold(self) -> None:
        """Keep the first row where it is, even if the bottom then leaves the view."""
        if self.rows:
            self.top = self.rows[0][0]

    def scroll(self, distance: int) -> None:
        self._distance += distance

    def _scrolled(self) -> Place | None:
        distance = self._distance
        if not self.rows or (distance > 0 and self.top is None):
            return self.top
        top = self.rows[0][0]
        passed = self._document.rows_from(top) if distance > 0 else self._document.rows_before(top)
        for place, _ in islice(passed, distance + 1 if distance > 0 else -distance):
            top = place
        return top

    def resize(self, width: int, height: int) -> None:
        """Keep the same text at the top, as its block wraps anew."""
        top, document = self.top, self._document
        old_height = len(document.rows_at(top.entry, top.block)) if top and top < document.end else 0
        document.width, self.height = width, height
        if top and old_height:
            self.top = top._replace(row=top.row * len(document.rows_at(top.entry, top.block)) // old_height)


def welcome_rows(width: int, height: int) -> list[Row]:
    rows = [Row((Segment(" " * ((width - cell_len(text)) // 2) + text, style),)) for text, style in _WELCOME]
    return [*[Row()] * ((height - len(rows)) // 2), *rows] if len(rows) <= height else []


class TranscriptView(Painted, ScrollView, can_focus=False, inherit_bindings=False):
    """It draws its own margins and scroll mark, and takes no CSS border or padding.

    Its virtual size never changes, because Textual lays out the screen whenever one does.
    """

    DEFAULT_CSS = "TranscriptView { height: 1fr; overflow: hidden hidden; }"

    @dataclass
    class QuestionChanged(Message):
        """`text` is the off-screen message whose answer the user has scrolled up into, or None if there is none."""

        text: str | None

    def __init__(self, state: State) -> None:
        super().__init__()
        self._transcript = Document(state)
        self._transcript.sync(0)
        self._viewport = Viewport(self._transcript)
        self._lines: list[tuple[Row, Segment]] = []  # each with its right margin
        self._question: str | None = None

    def sync(self, changed_from: int | None) -> None:
        """Catch up with State, given the result of `take_changes`."""
        if changed_from is not None:
            self._transcript.sync(changed_from)
            self._draw()

    def page_up(self) -> None:
        self._move(-max(self._viewport.height - PAGE_OVERLAP, 1))

    def page_down(self) -> None:
        self._move(max(self._viewport.height - PAGE_OVERLAP, 1))

    def follow(self) -> None:
        self._viewport.follow()
        self._draw()

    def is_expanded(self, entry: Entry) -> bool:
        return self._transcript.is_expanded(entry)

    def toggle_details(self) -> None:
        """Expand or collapse every call and all reasoning."""
        self._transcript.toggle_details()
        self._draw()

    def on_resize(self, event: events.Resize) -> None:
        width = max(event.size.width - 2 * _MARGIN.cell_length, 1)
        if width != self._transcript.width:
            self._lines = []
            if self.text_selection:
                self.screen.clear_selection()
        self._viewport.resize(width, event.size.height)
        self._draw()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop().prevent_default()
        self._move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop().prevent_default()
        self._move(WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # a double click would select everything
        if self.text_selection is None and 0 <= event.y < len(self._viewport.rows):
            place, _ = self._viewport.rows[event.y]
            is_current = place < self._transcript.end  # the rows are those of before, while a drawing is put off
            if is_current and place.block and self._transcript.can_toggle(place.entry):
                self._viewport.hold()
                self._transcript.toggle(place)
                self._draw()

    def selection_updated(self, selection: Selection | None) -> None:
        self._draw()

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        if not (rows := self._viewport.rows):
            return None
        return selected_text(self._transcript, selection, rows[0][0], rows[-1][0]), "\n"

    def render_line(self, y: int) -> Strip:
        """Textual calls this only to find the character under the mouse."""
        if not (rows := self._viewport.rows):
            return Strip.blank(self.size.width)
        place, row = rows[y] if y < len(rows) else (self._transcript.end, _BLANK)
        return with_offsets(row._replace(gutter=(_MARGIN, *row.gutter)), place)

    def _move(self, distance: int) -> None:
        self._viewport.scroll(distance)
        self._draw()

    def _draw(self) -> None:
        if self._viewport.height:
            with or_when_loaded(lambda: self.call_later(self._draw)):
                self._viewport.update()
                self._show_viewport()

    def _show_viewport(self) -> None:
        old, self._lines = self._lines, self._lines_in_view()
        # A cached block hands out the same row objects, which are quicker to look up by identity than by value.
        kept = {(id(row), edge.text): strip for (row, edge), strip in zip(old, self.strips, strict=False)}
        self.set_strips([kept.get((id(row), edge.text)) or self._strip(row, edge) for row, edge in self._lines])
        top = self._viewport.top
        if (question := self._transcript.question_above(top) if top else None) != self._question:
            self._question = question
            self.post_message(self.QuestionChanged(question))

    def _lines_in_view(self) -> list[tuple[Row, Segment]]:
        viewport, selection = self._viewport, self.text_selection
        rows = [with_selection(row, place, selection) if selection else row for place, row in viewport.rows]
        if self._transcript.has_only_notices:
            rows += welcome_rows(self._transcript.width, viewport.height - len(rows))
        rows += [_BLANK] * (viewport.height - len(rows))
        thumb = int(self._transcript.fraction_above(viewport.top) * viewport.height) if viewport.top else None
        return [(row, _THUMB if y == thumb else _MARGIN) for y, row in enumerate(rows)]

    def _strip(self, row: Row, edge: Segment) -> Spans:
        spans = (*row.gutter, *(row.body or ()))
        if edge is _MARGIN and cells_of(spans) <= self._transcript.width:
            return (_MARGIN, *spans)
        return (_MARGIN, *row.strip(self._transcript.width), edge)


def line_number(place: Place) -> int:
    """Textual only compares the line numbers of a selection, so any numbers in the right order will do."""
    return (place.entry * _PLACES_PER_LEVEL + place.block) * _PLACES_PER_LEVEL + place.row


def with_offsets(row: Row, place: Place) -> Strip:
    """The row, marked so that Textual can tell which character is under the mouse. The gutter's are negative."""
    strip = Strip((*row.gutter, *(row.body or ()), Segment("")))
    return strip.apply_offsets(-len(text_of(row.gutter)), line_number(place))


def with_selection(row: Row, place: Place, selection: Selection) -> Row:
    if not row.body or (chosen := _chosen(selection, place)) is None:
        return row
    before, inside, after = _parts(row.body, chosen)
    return row._replace(body=(*before, *(Segment(span.text, theme.SELECTED) for span in inside), *after))


def selected_text(document: Document, selection: Selection, first_seen: Place, last_seen: Place) -> str:
    """A selection that runs out of the view ends at its edge."""
    start = _place(selection.start.y) if selection.start else first_seen
    end = _place(selection.end.y) if selection.end else last_seen
    pieces: list[str] = []
    for place, row in takewhile(lambda found: found[0] <= end, document.rows_from(start)):
        if row.body is not None and (chosen := _chosen(selection, place)):
            pieces += ["\n" if pieces and not row.continues else "", copied_text(_parts(row.body, chosen)[1])]
    return "".join(pieces)


def _parts(body: Spans, chosen: slice) -> list[Spans]:
    """Before, inside and after the selection."""
    text = text_of(body)
    return list(divide(body, [text[: chosen.start], text[chosen], text]))


def _place(number: int) -> Place:
    rest, row = divmod(number, _PLACES_PER_LEVEL)
    return Place(*divmod(rest, _PLACES_PER_LEVEL), row)


def _chosen(selection: Selection, place: Place) -> slice | None:
    number, (start, end) = line_number(place), selection
    if (start and number < start.y) or (end and number > end.y):
        return None
    first = max(start.x, 0) if start and number == start.y else 0
    return slice(first, max(end.x, 0) if end and number == end.y else None)
