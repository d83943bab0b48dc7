"""How prose, code and rules look."""

from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style

from pycoded.tui import theme
from pycoded.tui.render.highlight import highlight
from pycoded.tui.render.inline import inline_spans
from pycoded.tui.render.rows import Block, Row, Spans, cells_of, flow, split_lines

QUOTE_BAR = "▎ "
CODE_BAR = "│ "


def margin(indent: str, width: int) -> Spans:
    """The indentation of lists and quotes, which never takes more than half the width."""
    return (Segment(indent[-(width // 2) :], theme.MUTED),) if indent else ()


@dataclass(eq=False)
class Prose(Block):
    text: str
    style: Style
    indent: str
    marks: str = ""  # list markers; they take the place of the end of the first row's indent
    continues: bool = False

    def render(self, width: int) -> list[Row]:
        gutter = margin(self.indent, width)
        rows = flow(split_lines(inline_spans(self.text, self.style)), gutter, width, self.continues)
        if self.marks:
            lead = (self.indent[: -len(self.marks)] + self.marks)[-cells_of(gutter) :]
            rows[0] = Row((), (Segment(lead, theme.MUTED), *(rows[0].body or ())))
        return rows


@dataclass(eq=False)
class Code(Block):
    """A few lines of a code block."""

    text: str
    language: str
    indent: str
    continues: bool = False

    def render(self, width: int) -> list[Row]:
        lines = split_lines(highlight(self.text, self.language))
        return flow(lines, margin(self.indent + CODE_BAR, width), width, self.continues)


@dataclass(eq=False)
class HorizontalRule(Block):
    indent: str

    def render(self, width: int) -> list[Row]:
        gutter = margin(self.indent, width)
        return [Row((*gutter, Segment("─" * (width - cells_of(gutter)), theme.MUTED)))]


@dataclass(eq=False)
class Edge(Block):
    """The top or bottom of a code block."""

    label: str
    indent: str

    def render(self, width: int) -> list[Row]:
        return [Row((*margin(self.indent, width), Segment(self.label, theme.MUTED)), None)]
