"""Edits to a text file's bytes that keep its line endings, its encoding mark and all that is not edited."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from typing import NamedTuple
from unicodedata import normalize

from pycoded.errors import ToolError
from pycoded.patterns import regex
from pycoded.text.masking import MASK, encodable
from pycoded.workspace.disk import check_size
from pycoded.workspace.edit.decoding import is_utf8
from pycoded.workspace.edit.matching.lines import MAX_LISTED_MATCHES, Lines, Slips
from pycoded.workspace.edit.matching.passages import find_in_line, find_passage, listed, not_found

MAX_REPLACEMENTS = 10_000
_READ_IT = "old_text is not in the file exactly, and you have not read it. Read it with read_file."
_REST_IS_BLANK = regex(rb"[ \t]*$", re.MULTILINE)
_ENDING = regex(rb"\r?\n")
# In Shift-JIS, GBK, GB18030 and Big5, a letter's later bytes may be ones that are ASCII elsewhere.
_MAY_BE_ONE_LETTER = regex(rb"[\x81-\xfe][0-9@-~]")


class Replacement(NamedTuple):
    content: bytes
    replacements: int
    note: str  # for the model, if the edit was not plainly what it gave


def encode(text: str) -> bytes:
    """The bytes of text that is to go into a file."""
    if MASK in text:
        raise ToolError(f"The text holds {MASK}, which stands for a hidden credential. Edit around that value.")
    if "\0" in text or encodable(text) != text:
        raise ToolError("The text holds a NUL or an unpaired surrogate, which a text file cannot.")
    return text.encode()


def append(content: bytes, new: bytes) -> bytes:
    check_encoding(content, new)
    return content + (_with_endings(new, b"", _usual_ending(content)) if b"\n" in content else _with_cr(new, content))


def rewrite(content: bytes, new: bytes) -> bytes:
    """`new` with the line endings and the encoding mark of the file that it replaces."""
    if not is_utf8(content):
        raise ToolError(
            "The file is not UTF-8, so replacing it would lose the characters that you could not read. "
            "Edit around them, or convert it with a command such as iconv."
        )
    new = _with_endings(new, content, _usual_ending(content)) if b"\n" in content else _with_cr(new, content)
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if content.startswith(BOM_UTF8) else new


def replace(
    content: bytes, old_text: str, new_text: str, *, replace_all: bool = False, was_read: bool = True
) -> Replacement:
    """Replace literal text, or else the one passage that differs from it only by slips. Line endings match each other.

    Unless the file `was_read`, the text must be exact, and an error shows nothing that the caller did not quote.
    """
    old, new = (_with_cr(each, content) for each in (_plain(encodable(old_text).encode()), encode(new_text)))
    slips = Slips.NONE
    if not old.isascii() and old not in (plain := _plain(content)) and _decomposed(old) in plain:
        old, new, slips = _decomposed(old), _decomposed(new), Slips.LOOKALIKE_CHARACTERS
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    if mark and old.startswith(mark):
        old, new = old.removeprefix(mark), new.removeprefix(mark)
    if new and not old and content == mark:
        return Replacement(mark + new, 1, "")
    if not old:
        raise ToolError("old_text is empty. Give the text to replace.")
    if old == _plain(new):
        raise ToolError("old_text and new_text are the same, line endings aside.")
    check_encoding(content, old + new)
    body = content.removeprefix(mark)
    starts = _find(plain := _plain(body), old, replace_all)
    _check_splits_no_letter(plain, starts)
    if not starts or (len(starts) == 1 and _lacks_indentation(plain, starts[0], old, new)):
        start, old, new, slips = _with_slips(plain, old, _plain(new), starts, was_read)
        starts = [start]
    check_size("The result", len(starts) * len(new))
    # Where each CRLF falls once its CR is dropped, to map offsets back to the file.
    shifts = [match.start() - count for count, match in enumerate(re.finditer(b"\r\n", body))]
    usual, pieces, position = _usual_ending(body), [mark], 0
    for plain_start in starts:
        start, end = (offset + bisect_left(shifts, offset) for offset in (plain_start, plain_start + len(old)))
        pieces += body[position:start], _with_endings(new, body[start:end], usual)
        position = end
    note = _note(plain, starts[0], slips) if slips else ""
    return Replacement(b"".join([*pieces, body[position:]]), len(starts), note)


def _lacks_indentation(content: bytes, start: int, old: bytes, new: bytes) -> bool:
    """Whether a literal match is a line with too little indentation, so that a literal edit would misplace lines."""
    line, _, rest = old.partition(b"\n")
    left_out = content[content.rfind(b"\n", 0, start) + 1 : start]
    if rest or not line.strip() or not left_out.isspace():
        return False
    if not new or line[:1].isspace():
        return b"\n" in (new.rstrip(b"\n") if new else old)
    # It is usual to quote a line from its first word, and to indent the lines after that in full.
    first, second, *_ = [*new.split(b"\n"), b""]
    fits = re.match(left_out + (rb"\s" if first.rstrip().endswith((b":", b"{")) else b""), second)
    return bool(second.strip() and not fits and _REST_IS_BLANK.match(content, start + len(line)))


def _with_slips(
    content: bytes, old: bytes, new: bytes, starts: list[int], was_read: bool
) -> tuple[int, bytes, bytes, Slips]:
    """Where the passage starts, the passage, and its replacement."""
    ending = "\n" if b"\n" in content or b"\r" not in content else "\r"
    whole, wanted, written = (
        each.decode(errors="surrogateescape").replace(ending, "\n") for each in (content, old, new)
    )
    lines = Lines(whole.split("\n"))
    try:
        if starts:
            passage = find_in_line(lines, content.count(b"\n", 0, starts[0]), wanted, written)
        else:
            passage = find_passage(lines, wanted, written)
    except ToolError as error:
        raise error if was_read else ToolError(_READ_IT) from None
    if passage is None:
        raise ToolError(not_found(lines, wanted) if was_read else _READ_IT)
    if passage.slips & ~Slips.LINE_NUMBERS and not (was_read or starts):
        raise ToolError(_READ_IT)
    if passage.old == passage.new:
        raise ToolError(f"Line {passage.line + 1} already reads as new_text does, but for {passage.slips}.")
    before = "\n".join([*lines.lines[: passage.line], ""])
    skipped, old, new = (
        each.replace("\n", ending).encode(errors="surrogateescape") for each in (before, passage.old, passage.new)
    )
    return len(skipped) - passage.has_ending_before, old, new, passage.slips


def _note(content: bytes, start: int, slips: Slips) -> str:
    line = content.count(b"\n", 0, start + 1) + 1
    outcome = "They were left out." if slips is Slips.LINE_NUMBERS else "The new text follows the file."
    return f"old_text matched at line {line} but for {slips}. {outcome}"


def split_lines(body: bytes) -> tuple[list[str], list[str]]:
    """The lines, and the ending of each. A last line that has none is given the usual one."""
    only_cr = b"\n" not in body and b"\r" in body
    *pieces, rest = re.split("(\r)" if only_cr else "(\r?\n)", body.decode(errors="surrogateescape"))
    pieces += [rest, "\r" if only_cr else _usual_ending(body).decode()] if rest else []
    return pieces[::2], pieces[1::2]


def _plain(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _decomposed(text: bytes) -> bytes:
    return normalize("NFD", text.decode()).encode()


def _with_cr(text: bytes, content: bytes) -> bytes:
    """CR alone ends a line only in a file that has no other ending."""
    return _plain(text).replace(b"\n", b"\r") if b"\n" not in content and b"\r" in content else text


def _usual_ending(content: bytes) -> bytes:
    return b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"


def _with_endings(new: bytes, replaced: bytes, usual: bytes) -> bytes:
    """Give `new` the endings of what it replaces. Where those are mixed, a line that stays keeps its own."""
    crlf = replaced.count(b"\r\n")
    ending = _usual_ending(replaced) if b"\n" in replaced else usual
    if crlf in (0, replaced.count(b"\n")):
        return _plain(new).replace(b"\n", ending)
    kept: dict[bytes, list[bytes]] = {}
    for line, own in reversed(list(zip(_ENDING.split(replaced), _ENDING.findall(replaced), strict=False))):
        kept.setdefault(line, []).append(own)
    *lines, last = _ENDING.split(new)
    return b"".join(line + (kept[line].pop() if kept.get(line) else ending) for line in lines) + last


def check_encoding(content: bytes, text: bytes) -> None:
    if not text.isascii() and not is_utf8(content):
        raise ToolError(
            "The file is not UTF-8, so only ASCII can be matched or written in it. Edit around other characters."
        )


def _check_splits_no_letter(content: bytes, starts: list[int]) -> None:
    doubtful = next((start for start in starts if start and _MAY_BE_ONE_LETTER.match(content, start - 1)), None)
    if doubtful is not None and not is_utf8(content):
        line = content.count(b"\n", 0, doubtful) + 1
        raise ToolError(
            f"The file is not UTF-8, and the match at line {line} may begin inside a letter of several bytes. "
            "Match text that does not directly follow a non-ASCII character, or use a command that knows the encoding."
        )


def _find(content: bytes, old: bytes, replace_all: bool) -> list[int]:
    starts: list[int] = []
    # A match that overlaps another is ambiguous too.
    step, limit = (len(old), MAX_REPLACEMENTS) if replace_all else (1, MAX_LISTED_MATCHES)
    start = content.find(old)
    while start >= 0 and len(starts) <= limit:
        starts.append(start)
        start = content.find(old, start + step)
    if len(starts) > 1 and not replace_all:
        lines = listed([content.count(b"\n", 0, start) + 1 for start in starts])
        raise ToolError(
            f"old_text matches more than once, at lines {lines}. Add surrounding text to pick one, or replace all."
        )
    if len(starts) > limit:
        raise ToolError(f"old_text matches over {MAX_REPLACEMENTS:,} times. Use a command.")
    return starts
