"""Text that is shown as it is: the user's messages, notices and tool results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style

from pycoded.terminal_text import printable
from pycoded.tui.render.rows import BLOCK_CHARACTERS, Block, Row, Spans, block_end, flow


@dataclass(eq=False)
class Plain(Block):
    text: str
    style: Style
    gutter: Spans
    clean: Callable[[str], str]
    continues: bool

    def render(self, width: int) -> list[Row]:
        lines = self.clean(self.text).removesuffix("\n").split("\n")
        return flow([(Segment(line, self.style),) for line in lines], self.gutter, width, self.continues)


def plain_blocks(text: str, style: Style, gutter: Spans, clean: Callable[[str], str] = printable) -> Iterator[Plain]:
    start = 0
    while start < len(text):
        end = block_end(text, start) if len(text) - start > BLOCK_CHARACTERS else len(text)
        yield Plain(text[start:end], style, gutter, clean, continues=start > 0 and text[start - 1] != "\n")
        start = end
