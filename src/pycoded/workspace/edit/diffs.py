"""The lines in which two texts differ."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pycoded.workspace.edit.decoding import is_binary

CONTEXT_LINES = 3
WINDOW_LINES = 8192  # aligning is quadratic, so longer files go a window at a time


class DiffLine(NamedTuple):
    sign: Literal[" ", "-", "+"]
    number: int  # 1-based; in the old file for "-", else in the new
    content: bytes  # with its line ending, if it has one


class Hunk(NamedTuple):
    old: range  # 0-based lines, context included
    new: range
    lines: tuple[DiffLine, ...]


def diff_hunks(before: bytes, after: bytes) -> tuple[Hunk, ...]:
    if is_binary(before) or is_binary(after):
        return ()
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    hunks = []
    for group in _Matcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                lines += [DiffLine("-", n + 1, old[n]) for n in range(old_start, old_end)]
            lines += [DiffLine(" " if tag == "equal" else "+", n + 1, new[n]) for n in range(new_start, new_end)]
        hunks.append(Hunk(range(group[0][1], group[-1][2]), range(group[0][3], group[-1][4]), tuple(lines)))
    return tuple(hunks)


def apply_hunks(before: bytes, hunks: Iterable[Hunk]) -> bytes:
    """`hunks` are some of those of one diff from `before`, in order."""
    old, done = before.splitlines(keepends=True), 0
    lines: list[bytes] = []
    for hunk in hunks:
        lines += old[done : hunk.old.start]
        lines += [line.content for line in hunk.lines if line.sign != "-"]
        done = hunk.old.stop
    return b"".join(lines + old[done:])


class _Matcher(difflib.SequenceMatcher[bytes]):
    """difflib's grouping over a faster alignment: its own takes minutes on repeated lines."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks, old_next, new_next = [[0, 0, 0]], 0, 0
        for old_index, new_index in _kept_lines(self._old, self._new):
            if old_index == old_next and new_index == new_next:
                blocks[-1][2] += 1
            else:
                blocks.append([old_index, new_index, 1])
            old_next, new_next = old_index + 1, new_index + 1
        return [difflib.Match(*block) for block in [*blocks, [len(self._old), len(self._new), 0]]]


def _kept_lines(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int]]:
    # A line found on one side only can match nothing, and would push the windows apart.
    in_new = set(new)
    codes = {line: code for code, line in enumerate(old) if line in in_new}
    old_indexes, new_indexes = ([n for n, line in enumerate(lines) if line in codes] for lines in (old, new))
    old_codes, new_codes = [codes[old[n]] for n in old_indexes], [codes[new[n]] for n in new_indexes]
    if old_codes == new_codes:  # the usual edit, which needs no aligning
        return zip(old_indexes, new_indexes, strict=True)
    return ((old_indexes[left], new_indexes[right]) for left, right in _align(old_codes, new_codes))


def _align(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Indel

    left = right = 0
    while left < len(old) and right < len(new):
        blocks = Indel.editops(old[left : left + WINDOW_LINES], new[right : right + WINDOW_LINES]).as_matching_blocks()
        pairs = [(left + block.a + n, right + block.b + n) for block in blocks for n in range(block.size)]
        if max(len(old) - left, len(new) - right) <= WINDOW_LINES:
            yield from pairs
            return
        # Matches near a window's end may be wrong for want of what follows, so they are made again.
        del pairs[WINDOW_LINES // 2 :]
        yield from pairs
        reached = left + right
        if pairs:
            left, right = pairs[-1][0] + 1, pairs[-1][1] + 1
        if left + right - reached >= WINDOW_LINES // 2:
            continue
        # Too little matched to move on by: skip ahead on the side with more left.
        if len(old) - left > len(new) - right:
            left += WINDOW_LINES // 2
        else:
            right += WINDOW_LINES // 2
