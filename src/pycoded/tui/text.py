"""Making outside text safe to draw, and fitting it to a width in cells."""

import re

from rich.cells import cell_len, chop_cells, set_cell_size

TAB_WIDTH = 4

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_ACTIVE = re.compile(f"[{_CONTROL}]")
_ACTIVE_OR_UNSEEN = re.compile(rf"[{_CONTROL}\xad\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_WORD = re.compile(r"[^ ]+ *| +")


def printable(text: str) -> str:
    """Drop escape sequences and control characters, keep newlines and expand tabs."""
    return _ACTIVE.sub("", _ESCAPE_SEQUENCE.sub("", text)).expandtabs(TAB_WIDTH)


def visible(text: str) -> str:
    """Like `printable`, but spell out what that would drop: for text that the user is asked to approve."""
    if text.isprintable():
        return text
    return _ACTIVE_OR_UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text).expandtabs(TAB_WIDTH)


def one_line(text: str, width: int) -> str:
    """The printable start of `text` on a single line of at most `width` cells."""
    return truncate(" ".join(word for line in printable(text).split("\n") if (word := line.strip())), width)


def truncate(line: str, width: int) -> str:
    if cell_len(line) <= width:
        return line
    return set_cell_size(line, width - 1) + "…" if width > 0 else ""


def chop(line: str, width: int) -> list[str]:
    """Cut a printable line into rows of at most `width` cells, wherever the edge falls."""
    if line.isascii():
        return [line[start : start + width] for start in range(0, len(line), width)] or [""]
    return [row for row in chop_cells(line, width) if row] or [""]


def wrap(line: str, width: int) -> list[str]:
    """Cut a printable line between words. The rows join up to the line, so trailing spaces may pass `width`."""
    if cell_len(line) <= width:
        return [line]
    rows, row, used = [], "", 0
    for word in _WORD.findall(line):
        bare = word.rstrip(" ")
        if used + cell_len(bare) <= width:
            row, used = row + word, used + cell_len(word)
            continue
        *full, rest = chop(bare, width)
        rows += [row, *full] if row else full
        row = rest + word[len(bare) :]
        used = cell_len(row)
    return [*rows, row]
