"""Catches a comment such as `# ... rest unchanged ...` that a model wrote in the place of the text itself.

The words alone prove nothing, since manuals and tests hold them too. A change is refused only if such a
comment is new, is not part of a quoted example, and stands where lines of the file have gone.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from pycoded.errors import ToolError
from pycoded.patterns import regex
from pycoded.wording import counted
from pycoded.workspace.edit.decoding import decode

_LONGEST_LINE = 200
_REWORDED_LINES = 2  # beside such a comment, up to this many lines may be reworded without counting as lost

# Any placeholder has one of these, so most changes need no closer look.
_HINTS = ("...", "…", "rest", "remain", "change", "same", "exist", "omit", "brevity", "before", "here", "untouched")
_COMMENT = regex(
    r"""(?: ^(?:\*|;+|%+|'|!|rem\s|::|\.\.\s|\"\"\"|\[|\() | (?:^|[\s{(\[,;>])(?:\#+|//+|/\*+|<!--|--|\(\*|\{\#|\{-) )
    (?P<words>.*)""",
    re.VERBOSE,
)
_ELLIPSIS = regex(r"\.{3,}|…")
_WORD = regex(r"\w+|…")
_OTHERS = r"(?:rest|remainder|remaining|existing|other|previous|original|unchanged|everything else)"
_CODE = r"(?:code|file|class|module|contents?|implementation|functions?|methods?|imports|tests|logic|config)"
_AS_IT_WAS = r"(?:unchanged|unmodified|untouched|omitted|(?:stays?|remains?|is|are) (?:the )?same|(?:same )?as before)"
# Matched against a comment's words, with one space between them and … for each ellipsis. Compiled on first use.
_STANDS_FOR_TEXT = "|".join(
    [
        "…",
        rf"… (?:\w+ ){{0,3}}(?:{_OTHERS}|{_AS_IT_WAS}|same|more|etc|so on|snip|truncated)\b.*",
        rf"(?:\w+ ){{0,6}}{_AS_IT_WAS} …",
        rf"(?:(?:the|all|keep|your) ){{0,2}}{_OTHERS} (?:\w+ ){{0,6}}(?:{_AS_IT_WAS}|as is|goes here)(?: …)?",
        rf"(?:(?:the|all|keep|your) ){{0,2}}(?:rest of|remaining|existing|unchanged) (?:\w+ )?{_CODE}"
        r"(?: here)?(?: …)?",
        rf"(?:{_CODE} )?(?:remains? )?(?:unchanged|same as before|no changes(?: below| above| here)?)",
        r"(?:\w+ ){0,6}(?:omitted|truncated|removed|skipped) for brevity(?: …)?",
    ]
)
_QUOTING_MARKS = ("```", "~~~", '"""', "'''")


def check_nothing_elided(path: str, before: bytes, after: bytes, written: bytes) -> None:
    """`written` is the part of `after` that the model wrote."""
    if not any(map(_is_placeholder, _lines(written))):
        return
    old, new = _lines(before), _lines(after)
    counts, kept = Counter(old), set(new)
    places = {line: index for index, line in enumerate(old) if counts[line] == 1}
    # Lines that tie the two versions together, as (index in new, index in old).
    anchors = [(-1, -1), *((i, places[line]) for i, line in enumerate(new) if line in places), (len(new), len(old))]
    lost_before = [0, *accumulate(line not in kept and not _is_placeholder(line) for line in old)]
    grown = Counter(new) - counts
    for index in _unquoted(new):
        if new[index] not in grown or not _is_placeholder(new[index]):
            continue
        following = bisect_left(anchors, (index + 1,))
        (new_start, old_start), (new_end, old_end) = anchors[bisect_left(anchors, (index,)) - 1], anchors[following]
        lost = lost_before[old_end if old_end > old_start else -1] - lost_before[old_start + 1]
        if lost > min(new_end - new_start - 2, _REWORDED_LINES):
            raise ToolError(
                f"{new[index]!r} would take the place of {counted(lost, 'line')} of {path}: "
                "nothing fills a placeholder in. "
                "Write that text out, or edit only what changes. To delete it, leave out the comment."
            )


def _lines(content: bytes) -> list[str]:
    """Those that are not blank, stripped."""
    return [stripped for line in decode(content).splitlines() if (stripped := line.strip())]


def _unquoted(lines: list[str]) -> Iterator[int]:
    """The indexes of the lines outside fenced examples and long strings."""
    open_mark = None
    for index, line in enumerate(lines):
        if open_mark is None:
            yield index
            open_mark = next((mark for mark in _QUOTING_MARKS if line.count(mark) % 2), None)
        elif line.count(open_mark) % 2:
            open_mark = None


def _is_placeholder(line: str) -> bool:
    line = line.lower()
    if len(line) > _LONGEST_LINE or not any(hint in line for hint in _HINTS):
        return False
    if comment := _COMMENT.search(line):
        code, words = line[: comment.start()], comment["words"]
        is_in_a_string = any(code.count(quote) % 2 for quote in "\"'`")
        # Alone in brackets or quotes, a word or an ellipsis is ordinary code: `[...rest]`, `'unchanged',`.
        is_code = comment[0][0] in "[('" and (" " not in words.strip() or line.endswith((",", ";", "'", "{")))
        if is_in_a_string or is_code:
            return False
    elif line.startswith(("... ", "… ")):  # a bare `...` is Python, and `...rest` is JavaScript
        words = line
    else:
        return False
    return bool(re.fullmatch(_STANDS_FOR_TEXT, " ".join(_WORD.findall(_ELLIPSIS.sub("…", words)))))
