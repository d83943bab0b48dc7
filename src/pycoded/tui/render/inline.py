"""Emphasis, code spans and links."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from pycoded.text.terminal_text import printable
from pycoded.tui import theme
from pycoded.tui.render.loading import slow_to_load

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKUP = re.compile(r"[*_`\[<&\\~]")
_STYLES = {"strong": theme.STRONG, "em": theme.EMPHASIS, "s": theme.STRUCK, "a": theme.LINK}


@slow_to_load
def inline_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
    parser.parseInline("*a*")  # compiles the rules, which is not safe once two threads share the parser
    return parser


def inline_spans(text: str, style: Style) -> list[Segment]:
    """Line breaks are kept, as newlines."""
    if not _MARKUP.search(text):
        return [Segment(text, style)]
    return list(_spans(inline_parser().parseInline(text)[0].children or [], style))


def _spans(tokens: "list[Token]", style: Style) -> Iterator[Segment]:
    styles, address = [style], ""
    for token in tokens:
        if token.nesting > 0:
            styles.append(styles[-1] + _STYLES[token.tag])
            if token.tag == "a":
                address = "" if token.markup == "autolink" else str(token.attrs["href"])
        elif token.nesting < 0:
            styles.pop()
            if token.tag == "a" and address:
                yield _address(address)
        elif token.type == "image":
            yield Segment(token.content or "image", styles[-1] + theme.LINK)
            yield _address(str(token.attrs["src"]))
        elif token.tag == "br":
            yield Segment("\n")
        elif token.type == "code_inline":
            yield Segment(token.content, styles[-1] + theme.CODE)
        else:
            yield Segment(printable(token.content), styles[-1])  # an entity can spell a control character


def _address(url: str) -> Segment:
    """Spelled out, so that a link cannot pass for another."""
    return Segment(f" ({printable(url)})", theme.MUTED)
