"""Textual's selections, over rows that have places rather than line numbers."""

from itertools import takewhile

from rich.segment import Segment
from textual.selection import Selection
from textual.strip import Strip

from pycoded.tui import theme
from pycoded.tui.render.rows import Row, divide, text_of
from pycoded.tui.transcript.document import Document, Place

_PLACES_PER_LEVEL = 1 << 32


def line_number(place: Place) -> int:
    """Textual only compares the line numbers of a selection, so any numbers in the right order will do."""
    return (place.entry * _PLACES_PER_LEVEL + place.block) * _PLACES_PER_LEVEL + place.row


def with_offsets(row: Row, place: Place) -> Strip:
    """The row, marked so that Textual can tell which character is under the mouse. A gutter comes before 0."""
    strip = Strip((*row.gutter, *(row.body or ()), Segment("")))
    return strip.apply_offsets(-len(text_of(row.gutter)), line_number(place))


def with_selection(row: Row, place: Place, selection: Selection) -> Row:
    if not row.body or (chosen := _chosen(selection, place)) is None:
        return row
    text = text_of(row.body)
    before, inside, after = divide(row.body, [text[: chosen.start], text[chosen], text])
    return row._replace(body=(*before, *(Segment(span.text, theme.SELECTED) for span in inside), *after))


def selected_text(document: Document, selection: Selection, first_seen: Place, last_seen: Place) -> str:
    """A selection that runs out of the view ends at its edge."""
    start = _place(selection.start.y) if selection.start else first_seen
    end = _place(selection.end.y) if selection.end else last_seen
    pieces: list[str] = []
    for place, row in takewhile(lambda found: found[0] <= end, document.rows_from(start)):
        if row.body is not None and (chosen := _chosen(selection, place)):
            pieces += ["\n" if pieces and not row.continues else "", text_of(row.body)[chosen]]
    return "".join(pieces)


def _place(number: int) -> Place:
    rest, row = divmod(number, _PLACES_PER_LEVEL)
    return Place(*divmod(rest, _PLACES_PER_LEVEL), row)


def _chosen(selection: Selection, place: Place) -> slice | None:
    number, (start, end) = line_number(place), selection
    if (start and number < start.y) or (end and number > end.y):
        return None
    first = max(start.x, 0) if start and number == start.y else 0
    return slice(first, max(end.x, 0) if end and number == end.y else None)
