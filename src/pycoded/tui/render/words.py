"""Which words of a changed line differ from the line that it replaces."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from rich.segment import Segment
from rich.style import Style

from pycoded.tui import theme

MAX_COMPARED_CHARACTERS = 400  # comparing takes quadratic time
MIN_LIKENESS = 0.5  # below this, a line was rewritten and marking its words is noise
MAX_GAP = 3  # characters; two marks this close are joined

_WORD = re.compile(r"\w+| +|.")


def mark_words(text: str, siblings: Sequence[str], opposites: Sequence[str], style: Style) -> list[Segment]:
    """Mark `text` against the opposite line most like it, unless one of its siblings is a better match for that."""
    other = max(opposites, key=lambda each: _likeness(text, each), default="")
    likeness = _likeness(text, other)
    if likeness < MIN_LIKENESS or any(_likeness(each, other) > likeness for each in siblings):
        return [Segment(text, style)]
    words = _WORD.findall(text)
    spans: list[Segment] = []
    for tag, start, end, _, _ in SequenceMatcher(None, words, _WORD.findall(other), autojunk=False).get_opcodes():
        if part := "".join(words[start:end]):
            is_gap = start > 0 and end < len(words) and len(part) <= MAX_GAP
            spans.append(Segment(part, style if tag == "equal" and not is_gap else style + theme.CHANGED_WORD))
    return list(Segment.simplify(spans))


def _likeness(one: str, other: str) -> float:
    """The share of the two lines' distinct words, by length, that both have."""
    first, second = (set(_WORD.findall(text.replace(" ", "\n"))) for text in (one, other))
    return 2 * sum(map(len, first & second)) / max(sum(map(len, [*first, *second])), 1)
