import io
import random
from codecs import BOM_UTF8
from hashlib import sha256
from threading import Event
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.errors import ToolError
from pycoded.workspace.edit import diffs, paging
from pycoded.workspace.edit.text import replace


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map(b"".join)


marks = st.sampled_from([b"", BOM_UTF8])
surroundings = joined(b"a", b"\n", b"\r\n", b"\r", b"\xe9", "漢".encode())


@given(marks, surroundings, joined(b"x", b"\n", b"\r\n"), surroundings, joined(b"y", b"\\0", b"\n"))
def test_bytes_outside_an_edit_never_change(mark, before, inside, after, new):
    old = inside.replace(b"\r\n", b"\n").decode()
    edited = replace(mark + before + b"<" + inside + b">" + after, f"<{old}>", f"[{new.decode()}]").content
    start, _, rest = edited.partition(b"[")
    middle, _, end = rest.partition(b"]")
    ending = b"\r\n" if b"\n" in before + inside + after else b"\r"
    assert (start, middle.replace(ending, b"\n"), end) == (mark + before, new, after)


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb\n", "\n", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nx", b"a\nx\n"),
        (b"a\r\nb\nc\n", "a\nb\nc", "a\nb\nx", b"a\r\nb\nx\n"),
        (BOM_UTF8 + b"a", "\ufeffa", "b", BOM_UTF8 + b"b"),
        (b"a\r\na\r\n", "a", "bb", b"bb\r\nbb\r\n"),
    ],
)
def test_an_edit_follows_the_files_conventions(content, old, new, expected):
    assert replace(content, old, new, replace_all=True).content == expected


def test_utf8_is_not_mixed_into_another_encoding():
    with pytest.raises(ToolError, match="not UTF-8"):
        replace(b"x # caf\xe9", "x", "é")


@given(marks, surroundings, st.integers(1, 5), st.integers(3, 40), st.integers(1, 20))
def test_pages_give_every_line_once_within_the_budget(mark, content, max_lines, max_bytes, chunk_bytes):
    lines = [line.decode(errors="replace") for line in io.BytesIO(content)]
    first = 1
    while first <= len(lines):
        with mock.patch.object(paging, "CHUNK_BYTES", chunk_bytes):
            page = paging.read_page("a", io.BytesIO(mark + content), first, max_lines, max_bytes, Event(), str)
        assert (page.total_lines, page.sha256) == (len(lines), sha256(mark + content).hexdigest())
        assert len(page.text.encode()) <= max_bytes
        assert page.is_cut == (len(lines[first - 1].encode()) > max_bytes)
        if not page.is_cut:
            assert 0 < len(page.lines) <= max_lines
            assert page.text == "".join(lines[number - 1] for number in page.lines)
        first += len(page.lines) or 1


@given(marks, joined(b"a", b'"', b"\xe9", b"\xf0\x9f", "漢🙂".encode()), st.integers(12, 40), st.integers(1, 20))
def test_the_pieces_of_a_long_line_add_up_to_it(mark, line, max_bytes, chunk_bytes):
    content, pages = mark + line + b"\nnext", []
    while not pages or pages[-1].is_cut:
        start = pages[-1].next_byte if pages else 0
        with mock.patch.object(paging, "CHUNK_BYTES", chunk_bytes):
            pages.append(paging.read_page("a", io.BytesIO(content), 1, 1, max_bytes, Event(), str, start))
    assert "".join(page.text for page in pages) == line.decode(errors="replace") + "\n"
    assert all(len(page.text.encode()) <= max_bytes for page in pages)
    assert {page.is_utf8 for page in pages} == {"\ufffd" not in line.decode(errors="replace")}
    with pytest.raises(ToolError, match="has no byte"):
        paging.read_page("a", io.BytesIO(content), 1, 1, max_bytes, Event(), str, len(mark + line) + 1)


def patched(before, hunks):
    lines = before.splitlines(keepends=True)
    for hunk in reversed(hunks):
        assert lines[hunk.old.start : hunk.old.stop] == [line.content for line in hunk.lines if line.sign != "+"]
        lines[hunk.old.start : hunk.old.stop] = [line.content for line in hunk.lines if line.sign != "-"]
    return b"".join(lines)


texts = joined(b"a\n", b"b\n", b"c\r\n", b"\n", b"d")


@given(texts, texts, st.sampled_from([2, 6, 100]))
def test_hunks_turn_the_old_file_into_the_new(before, after, window):
    with mock.patch.object(diffs, "WINDOW_LINES", window):
        hunks = diffs.diff_hunks(before, after)
    assert patched(before, hunks) == after
    assert bool(hunks) == (before != after)


def test_small_changes_among_many_repeated_lines_give_a_small_diff():
    old = random.Random(1).choices([b"%d\n" % number for number in range(200)], k=50_000)
    new = [b"first\n", *old[:20_000], *old[20_010:], b"last\n"]
    hunks = diffs.diff_hunks(b"".join(old), b"".join(new))
    assert sum(line.sign != " " for hunk in hunks for line in hunk.lines) == 12
