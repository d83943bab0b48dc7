"""Tables, drawn a row at a time."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment

from pycoded.tui import theme
from pycoded.tui.render.blocks import margin
from pycoded.tui.render.inline import inline_spans
from pycoded.tui.render.rows import MIN_WIDTH, Block, Row, Spans, cells_of, divide, flow, fold, text_of

COLUMN_GAP = " │ "
_BORDER = re.compile(r"(?<!\\)\|")
_DELIMITER = re.compile(r":?-+:?")
_HIDDEN_MARKUP = re.compile(r"\*\*(.+?)\*\*|`(.+?)`")


def split_cells(line: str) -> list[str]:
    line = line.strip().removeprefix("|")
    cells = _BORDER.split(line) if "\\" in line else line.split("|")
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]


class Table:
    """What the rows of a table share."""

    def __init__(self, delimiters: list[str], indent: str) -> None:
        self.indent = indent
        self.delimiters = delimiters
        self.widths = (1,) * len(delimiters)

    @classmethod
    def starting(cls, header: str, delimiter_row: str, indent: str) -> "Table | None":
        delimiters = split_cells(delimiter_row)
        is_valid = delimiters and all(map(_DELIMITER.fullmatch, delimiters))
        return cls(delimiters, indent) if is_valid and len(split_cells(header)) == len(delimiters) else None

    def add_row(self, line: str, is_header: bool = False) -> "TableRow":
        cells, count = split_cells(line), len(self.widths)
        cells[count - 1 :] = [" | ".join(cells[count - 1 :])]  # surplus cells stay readable, in the last column
        cells += [""] * (count - len(cells))
        self.widths = tuple(map(_widened, self.widths, cells))
        return TableRow(self, cells, is_header)

    def fit(self, width: int) -> list[int] | None:
        """Column widths, taken from the widest columns first; None if there are too many columns."""
        room = width - len(COLUMN_GAP) * (len(self.widths) - 1)
        for index, natural in enumerate(sorted(self.widths)):
            if natural > (share := room // (len(self.widths) - index)):
                return [min(each, share) for each in self.widths] if share >= MIN_WIDTH else None
            room -= natural
        return list(self.widths)


@dataclass(eq=False)
class TableRow(Block):
    table: Table
    cells: list[str]
    is_header: bool

    def revision(self) -> tuple[int, ...]:
        return self.table.widths

    def render(self, width: int) -> list[Row]:
        gutter, gap = margin(self.table.indent, width), Segment(COLUMN_GAP, theme.MUTED)
        cells = [_cell_spans(cell, self.is_header) for cell in self.cells]
        if (widths := self.table.fit(width - cells_of(gutter))) is None:
            return flow([[span for cell in cells for span in (gap, *cell)][1:]], gutter, width)
        rows = []
        for line in zip_longest(*map(fold, cells, widths), fillvalue=()):
            columns = map(_align, line, widths, self.table.delimiters)
            rows.append(Row(gutter, tuple(span for column in columns for span in (gap, *column))[1:]))
        if self.is_header:
            rows.append(Row(gutter, (Segment("─┼─".join("─" * each for each in widths), theme.MUTED),)))
        return rows


def _widened(width: int, cell: str) -> int:
    """A column's width with this cell in it, estimated without parsing the cell."""
    if len(cell.encode()) <= width:  # no text has more cells than bytes, and most need no measuring
        return width
    return max(width, cell_len(_HIDDEN_MARKUP.sub(r"\1\2", cell) if "*" in cell or "`" in cell else cell))


def _cell_spans(cell: str, is_header: bool) -> list[Segment]:
    spans = inline_spans(cell, theme.STRONG if is_header else theme.PLAIN)
    return [Segment(span.text.replace("\n", " "), span.style) for span in spans]


def _align(spans: Spans, width: int, delimiter: str) -> Spans:
    spans = next(divide(spans, [text_of(spans).rstrip(" ")]))
    spare = width - cells_of(spans)
    left = 0 if not delimiter.endswith(":") else spare // 2 if delimiter.startswith(":") else spare
    return (Segment(" " * left, theme.PLAIN), *spans, Segment(" " * (spare - left), theme.PLAIN))
