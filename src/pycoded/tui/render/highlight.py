"""Syntax colours for code."""

import threading
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from posixpath import basename, splitext
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from pycoded.tui import theme
from pycoded.tui.render.loading import slow_to_load

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_STYLES: dict[tuple[str, ...], Style] = {
    ("Comment",): theme.COMMENT,
    ("Comment", "Preproc"): theme.KEYWORD,
    ("Keyword",): theme.KEYWORD,
    ("Keyword", "Constant"): theme.NUMBER,
    ("Keyword", "Type"): theme.CODE,
    ("Operator", "Word"): theme.KEYWORD,
    ("Literal", "String"): theme.STRING,
    ("Literal", "Number"): theme.NUMBER,
    ("Name", "Attribute"): theme.CODE,
    ("Name", "Builtin"): theme.CODE,
    ("Name", "Class"): theme.DEFINITION,
    ("Name", "Decorator"): theme.NUMBER,
    ("Name", "Function"): theme.DEFINITION,
    ("Name", "Tag"): theme.CODE,
    ("Generic", "Deleted"): theme.REMOVED,
    ("Generic", "Inserted"): theme.ADDED,
    ("Generic", "Heading"): theme.STRONG,
    ("Generic", "Subheading"): theme.ACCENT,
    ("Generic", "Prompt"): theme.MUTED,
}
_EMBEDDED = "<style>a {}</style><script>a</script>\n"  # a page's lexer loads those of its parts when it meets them
_building_lexer = threading.Lock()  # pygments compiles a lexer's rules into its class, unguarded


def highlight(code: str, language: str) -> list[Segment]:
    """The spans spell `code` exactly."""
    return list(lazy_spans(code, language))


def lazy_spans(code: str, language: str) -> Iterator[Segment]:
    """The lexer is got at once, so that reading the spans never has to wait for it."""
    return _spans(code, _lexer(language.lower()) if language and language.lower() in _names() else None)


def _spans(code: str, lexer: "Lexer | None") -> Iterator[Segment]:
    start = 0
    if lexer:
        for style, tokens in groupby(lexer.get_tokens_unprocessed(code + "\n"), lambda token: _style(token[1])):
            end = start + sum(len(token[2]) for token in tokens)
            yield Segment(code[start:end], style)
            start = end
    yield Segment(code[start:], theme.PLAIN)


def language_of(path: str) -> str:
    """By the file's name. Empty if it is not known."""
    languages = _languages()
    return languages.get(basename(path)) or languages.get(f"*{splitext(path)[1].lower()}", "")


@cache
def _languages() -> dict[str, str]:
    """By pattern. Asking pygments for a file's lexer would compile every pattern, and search for plugins."""
    from pygments.lexers import get_all_lexers

    languages: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns if aliases else ():
            if pattern not in languages or pattern.removeprefix("*.") in aliases:
                languages[pattern] = aliases[0]
    return languages | {"*.m": "objective-c", "*.r": "r"}  # rarer languages claim these too


@cache
def _style(kind: tuple[str, ...]) -> Style:
    return _STYLES.get(kind[:2]) or _STYLES.get(kind[:1], theme.PLAIN)


@cache
def _names() -> frozenset[str]:
    """Asking pygments for an unknown name would search every installed package for plugins."""
    from pygments.lexers import get_all_lexers

    return frozenset(name for _, aliases, _, _ in get_all_lexers(plugins=False) for name in aliases)


@slow_to_load
def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    with _building_lexer:
        # Markdown's would otherwise load a lexer for each language that the text names, while it is drawn.
        lexer = get_lexer_by_name(language, handlecodeblocks=False)
        list(lexer.get_tokens_unprocessed(_EMBEDDED))
    return lexer
